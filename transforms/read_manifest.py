"""`ReadManifest`: a source's rows, with their classes and splits decided."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardmill.model.progress import Reporter
from shardmill.model.rejections import Rejection
from shardmill.options import BuildOptions, SourceOptions, SplitOptions
from shardmill.planning.decisions import decide, report_decisions
from shardmill.planning.plan import make_plan
from shardmill.planning.read import read_source
from shardmill.planning.reuse import EarlierWork
from shardmill.processes.workers import Workers
from shardmill.sources import open_source
from shardmill.storage import locate
from shardmill.storage.scratch import scratch_folder
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import Sample, options_for, samples_of
from shardmill.transforms.stage import count_rows

_LOG = logging.getLogger("shardmill")
_OPTIONS = {*SourceOptions.declarations(), *SplitOptions.declarations(), "rename"}


class ReadManifest(beam.PTransform):
    """Reads a folder, manifest, DataFrame or arrays into a `Sample` or `Rejection` for each row.

    Takes the source, label, split and `rename` options of `shardmill.build`, and gives the same
    class ids and splits as a first build. No image is read. Use absolute paths or URLs where the
    runner's workers have another working directory.
    """

    def __init__(self, source: object, **options: Any) -> None:
        super().__init__()
        self._options = options_for("ReadManifest", options, _OPTIONS)
        # A generator cannot be sent to a worker; anything else is opened now, to fail early.
        self._source = list(source) if isinstance(source, Iterator) else source
        open_source(self._source, self._options.source)

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | "Start" >> beam.Create([None])
            | "Plan" >> beam.ParDo(_ReadAndPlan(self._source, self._options))
            | "Spread" >> beam.Reshuffle()
        )


class _ReadAndPlan(beam.DoFn):
    def __init__(self, source: object, options: BuildOptions) -> None:
        self._source = source
        self._options = options

    def process(self, _: None) -> Iterator[Sample | Rejection]:
        """Runs a build's first stages here, as a pipeline has no folder that its workers share."""
        options, workers, reporter = self._options, Workers(), Reporter(quiet=True)
        with marked_failures(), scratch_folder() as name:
            source, folder = open_source(self._source, options.source), locate(name)
            survey = read_source(source, options, workers, folder)
            decided = decide(source, survey, options, None, workers, folder, reporter)
            plan = make_plan(survey, decided, EarlierWork(), workers, folder / "planned")
            report_decisions(
                source, survey, decided, plan.varying_columns, workers, folder, reporter
            )
            count_rows({"rows_read": plan.rows, "rows_rejected": plan.ledger.rejected})
            for fault, times in plan.ledger.problems.items():
                _LOG.warning("%d annotations were left out or mended: %s", times, fault)
            yield from plan.ledger.rejected_rows()
            spec = decided.spec(plan.varying_columns)
            for shard in plan.shards(dict.fromkeys(plan.sizes, 1), "none"):
                yield from samples_of(shard.tables(), spec, plan.sizes[shard.split])
