"""`ReadManifest`: a source's rows, with their classes and splits decided."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import apache_beam as beam

from shardmill.model.progress import Reporter
from shardmill.model.rejections import Reason, Rejection
from shardmill.options import BuildOptions, SourceOptions, SplitOptions
from shardmill.planning.plan import make_plan
from shardmill.planning.shard_count import SplitSize
from shardmill.sources import open_source
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import Sample, options_for
from shardmill.versions.tasks import Job, ShardPlan
from shardmill.writing.fitness import check_worker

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
            | "Plan" >> beam.ParDo(_PlanRows(self._source, self._options))
            | "Spread" >> beam.Reshuffle()
        )


class _PlanRows(beam.DoFn):
    def __init__(self, source: object, options: BuildOptions) -> None:
        self._source = source
        self._options = options

    def process(self, _: None) -> Iterator[Sample | Rejection]:
        source = open_source(self._source, self._options.source)
        with closing(make_plan(source, self._options, None, Reporter(quiet=True))) as plan:
            for fault, times in plan.ledger.problems.items():
                _LOG.warning("%d annotations were left out or mended: %s", times, fault)
            for line in plan.ledger.rejection_lines():
                yield Rejection(line["id"], line["row"], Reason(line["reason"]), line["detail"])
            for key, row in plan:
                yield Sample(row, plan.spec, key, plan.sizes[row.split])


class ReadPlan(beam.PTransform):
    """`ReadManifest` for a build, whose driver has planned the rows already."""

    def __init__(
        self, job: Job, shards: Sequence[ShardPlan], sizes: Mapping[str, SplitSize]
    ) -> None:
        super().__init__()
        self._job, self._shards, self._sizes = job, shards, sizes

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | "Shards" >> beam.Create(self._shards)
            | "Rows" >> beam.FlatMap(_samples, self._job, self._sizes)
        )


def _samples(plan: ShardPlan, job: Job, sizes: Mapping[str, SplitSize]) -> Iterator[Sample]:
    with marked_failures():
        check_worker(plan, job)
        for task in job.tasks(plan):
            yield Sample(task.row, job.spec, b"", sizes[plan.split])
