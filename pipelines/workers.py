"""Running each stage of a build as a Beam pipeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import count as numbers
from typing import Any

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Reporter
from shardmill.model.summaries import Summary, merged
from shardmill.model.text import count
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.runners.submission import Submission
from shardmill.processes.pool import Pool, result_of
from shardmill.processes.pools import Pools, PoolsKey
from shardmill.processes.shuffle import PART_ROWS
from shardmill.processes.workers import Part, S, Workers, on_progress, summary_type
from shardmill.storage import Location

# Takes the parts as a PCollection, and the `Stage`. Returns a PCollection of summaries.
Graph = Callable[[Any, Any], Any]


@dataclass
class BeamWorkers(Workers):
    """Runs stages on a `runner`. Their files lie in `scratch`, which every worker sees.

    Attributes:
        apart: The process in which pipelines are made and run, if this one cannot.
        paths: What a worker must see beside `scratch`.
        counts: For Beam's counters, of the stages that were too small for a pipeline.
        spares_beam: Whether stages of few rows give their parts straight to this machine's
            processes. Importing Beam would be a third of a rebuild that finds no change.
    """

    runner: Runner
    key: PoolsKey
    pools: Pools
    apart: Pool | None
    scratch: Location
    reporter: Reporter
    paths: dict[str, Location] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    spares_beam: bool = False
    _stages: Iterator[int] = field(default_factory=numbers)

    def __post_init__(self) -> None:
        embedded = self.runner.is_embedded
        self.count = self.pools.general().size if embedded else self.runner.threads
        self.machines = self.runner.workers

    @property
    def are_on_this_machine(self) -> bool:
        return self.runner.is_embedded

    @property
    def in_driver(self) -> bool:
        """Whether DoFns run in this process, and so use its pools."""
        return self.runner.is_embedded and self.apart is None

    def here(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        with self.reporter.progress(rows) as progress:
            context = Context()
            context.run(on_progress.set, partial(progress, title))
            return self._counted(context.run(super().here, title, function, parts, rows))

    def map(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        # Even on the embedded engine, a pipeline would take longer than so few rows do.
        if not parts or (len(parts) == 1 and rows is not None and rows < self.fewest_rows):
            return self.here(title, function, parts, rows)
        if self.spares_beam and (rows or 0) < PART_ROWS:
            return self._in_pool(title, function, parts, rows)
        if self.in_driver:
            self.pools.expect_many_rows()
            if rows and rows > PART_ROWS:  # its large parts can use TensorFlow's memory
                self.pools.end_validator()
        return self.run(title, partial(_mapped, function), parts, rows, summary_type(function))

    def _in_pool(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        with self.reporter.progress(rows) as progress:
            pool, advance = self.pools.general(), partial(progress, title)
            calls = [pool.submit(function, part, advance=advance) for part in parts]
            results = (result_of(call, function) for call in calls)
            return self._counted(reduce(merged, results, summary_type(function)()))

    def _counted(self, summary: S) -> S:
        self.counts.update(summary.metrics() if isinstance(summary, Summary) else {})
        return summary

    def map_light(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int
    ) -> S:
        # Another process would first have to import much that this one has.
        is_light = rows < PART_ROWS and self.runner.is_embedded
        return (self.here if is_light else self.map)(title, function, parts, rows)

    def run(
        self,
        title: str,
        graph: Graph,
        parts: Sequence[Any],
        rows: int | None,
        kind: type[S],
        *,
        writes: bool = False,
    ) -> S:
        """Returns the merged summaries of a graph: one for each part, unless it `writes` shards."""
        from shardmill.processes.remote_progress import progress_from
        from shardmill.storage.plain_data import read_json

        folder = self.scratch / f"stage-{next(self._stages):02d}"
        job = _Job(title, graph, parts, kind, folder, self.key, {}, self.counts, self.in_driver)
        self.counts = Counter()
        with self.reporter.progress(rows, always=writes) as progress, ExitStack() as stack:
            progress(title, 0)
            self.pools.progress = progress
            if not self.in_driver:
                (self.scratch / "started").write_bytes(b"")
                job.paths = {"OUTPUT": self.scratch, **self.paths}
                stack.enter_context(progress_from(folder / "progress", progress))
            runner = self.runner.for_stage(Submission(title, len(parts), self.reporter.say))
            if self.apart is None:
                runner.import_beam()
                runner.run(job.expand, self.pools.stop)
            else:
                runner.run_apart(job.expand, self.apart)
        result = read_json(job.summary_file, tuple[int, set[str], kind])  # type: ignore[valid-type]
        if result is None or not (writes or result[0] == len(parts)):
            raise EnvironmentFailure(
                f"The runner finished, but has not left its result in {folder}. Check that every "
                "worker sees the same OUTPUT, and run the same command again."
            )
        if not self.runner.is_embedded:
            shared = f"{count(len(parts), 'part')} on {count(len(result[1]), 'worker')}"
            self.reporter.say(f"{title}: {shared}")
        summary: S = result[2]
        return summary


@dataclass
class _Job:
    title: str
    graph: Graph
    parts: Sequence[Any]
    kind: Any
    folder: Location
    key: PoolsKey
    paths: dict[str, Location]
    counts: Counter[str]
    in_driver: bool

    @property
    def summary_file(self) -> Location:
        return self.folder / "summary.json"

    def expand(self, pipeline: Any) -> Any:
        import apache_beam as beam

        from shardmill.transforms.collect import Collect
        from shardmill.transforms.stage import Stage

        stage = Stage(self.key, self.title, self.folder / "progress", self.paths)
        parts = pipeline | "Parts" >> beam.Create(self.parts, reshuffle=not self.in_driver)
        return self.graph(parts, stage) | Collect(self.kind, self.summary_file, self.counts)


def _mapped(function: Callable[[Any], Any], parts: Any, stage: Any) -> Any:
    from shardmill.transforms import MapParts

    return parts | MapParts(function, stage=stage)


@contextmanager
def beam_workers(
    runner: Runner, key: PoolsKey, scratch: Location, reporter: Reporter
) -> Iterator[BeamWorkers]:
    """Gives workers whose processes end with the block."""
    apart = Pool(1, "shardmill.transforms", {})
    with key.own() as pools, closing(apart):
        yield BeamWorkers(
            runner, key, pools, apart if runner.needs_own_process else None, scratch, reporter
        )
