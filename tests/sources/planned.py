"""Runs a build's command up to its plan, in this process: everything but the images' pixels."""

import argparse
import io
import re
import shlex
import tempfile
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardmill.cli.build import add_arguments, option_names
from shardmill.imaging.geometry import fit_geometry
from shardmill.imaging.masks import prepare_mask
from shardmill.model.errors import UsageError
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.pipelines.reading import open_for
from shardmill.planning.decisions import decide, report_decisions
from shardmill.planning.plan import make_plan
from shardmill.planning.read import read_source
from shardmill.planning.reuse import EarlierWork
from shardmill.processes.workers import Workers
from shardmill.records.columns import to_rows
from shardmill.storage import locate
from shardmill.storage.sorted_runs import KeyRange, read_range
from shardmill.versions.output import Output

_PARSER = argparse.ArgumentParser()
add_arguments(_PARSER)


@dataclass
class Planned:
    task: str
    format: str
    classes: list
    rows: list
    rejected: list
    warnings: str
    spec: object

    def row(self, ending):
        (row,) = [
            r for r in self.rows if (r.image if type(r.image) is str else r.id).endswith(ending)
        ]
        return row

    @property
    def splits(self):
        """The number of records in train, validation and test."""
        assert {row.split for row in self.rows} <= {"train", "validation", "test"}
        return tuple(sum(r.split == s for r in self.rows) for s in ("train", "validation", "test"))

    def labels(self, ending):
        return " ".join(self.row(ending).labels)

    def boxes(self, ending):
        """Each box as its class and xmin, ymin, xmax, ymax, in pixels."""
        row = self.row(ending)
        with Image.open(row.image) as image:
            scales = [image.size * 2 if box.relative else (1,) * 4 for box in row.objects.boxes]
        corners = [(box.xmin, box.ymin, box.xmax, box.ymax) for box in row.objects.boxes]
        pixels = np.round(np.multiply(corners, scales), 3).tolist()
        return [(box.label, *own) for box, own in zip(row.objects.boxes, pixels, strict=True)]

    def mask(self, ending):
        row = self.row(ending)
        data = locate(row.mask).read_bytes() if isinstance(row.mask, str) else row.mask
        with Image.open(row.image) as image:
            stored = prepare_mask(data, fit_geometry(image.size, None, "pad"), 1, self.spec.image)
        return np.asarray(Image.open(io.BytesIO(stored)))

    def values(self, ending):
        return set(np.unique(self.mask(ending)).tolist())

    def column(self, ending, name):
        values = self.row(ending).columns.get(name, [])
        return [value.decode() if isinstance(value, bytes) else value for value in values]


def plan(command):
    """Takes a whole command, as a refusal prints it, or the words after `shardmill build`."""
    args = _PARSER.parse_args(shlex.split(command.removeprefix("shardmill build ")))
    options = BuildOptions.from_flat({k: v for k, v in vars(args).items() if k in option_names()})
    return plan_build(args.source, args.output, options)


def plan_build(given, output, options):
    workers, reporter = Workers(), Reporter(quiet=True)
    source = open_for(given, Output(locate(output)), options)
    with tempfile.TemporaryDirectory() as name:
        folder = locate(name)
        survey = read_source(source, options, workers, folder)
        decided = decide(source, survey, options, None, workers, folder, reporter)
        made = make_plan(survey, decided, EarlierWork(), workers, folder / "planned")
        report_decisions(source, survey, decided, made.varying_columns, workers, folder, reporter)
        rows = [row for run in made.all_runs for row in to_rows(read_range([run], KeyRange()))]
        rejected = [(line.id, line.reason) for line in made.ledger.rejected_rows()]
    spec = decided.spec(made.varying_columns)
    classes, warnings = list(decided.classes.label_map.ids), " ".join(reporter.warnings)
    return Planned(source.task, source.format, classes, rows, rejected, warnings, spec)


def refusal(command):
    """Returns the message, and the commands that it offers."""
    try:
        planned = plan(command)
    except UsageError as error:
        return str(error), re.findall(r"^    (.*shardmill build .*)$", str(error), re.MULTILINE)
    raise AssertionError(f"{command} was read as {planned.format}")
