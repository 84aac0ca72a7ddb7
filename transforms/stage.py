"""What the DoFns share: processes to work in, several elements under way, and Beam's metrics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from shardmill.imaging.recipe import heif_setting
from shardmill.processes.neighbours import at_work
from shardmill.processes.pools import PoolsKey
from shardmill.processes.remote_progress import progress_to
from shardmill.storage import Location
from shardmill.storage.access import access_settings, adopt_access_settings
from shardmill.transforms.failures import marked_failures
from shardmill.writing.fitness import require_paths


def count_rows(counts: Mapping[str, int]) -> None:
    """Adds to Beam's counters. They are for watching: a retry inflates them, and Dask has none."""
    for name, rows in counts.items():
        Metrics.counter("shardmill", name).inc(rows)


@dataclass(frozen=True)
class Stage:
    """What ties the DoFns of one pipeline to their build. A transform on its own has the defaults.

    Attributes:
        title: What the progress is shown as.
        progress: The folder in which other processes than the driver keep theirs.
        paths: What each worker must be able to see.
        settings: Variables of the environment that make a worker do as the driver would.
    """

    pools: PoolsKey = field(default_factory=PoolsKey)
    title: str = ""
    progress: Location | None = None
    paths: dict[str, Location] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=lambda: access_settings() | heif_setting())


class PooledDoFn(beam.DoFn):
    """Has its elements worked on in supervised processes, and passes the results on.

    The embedded engine puts every element into one bundle, so `at_once` of them are under way
    there. A cluster runs many small bundles side by side, whose DoFns share the machine's pools.
    """

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def at_once(self) -> int:
        return 1

    def start(self, element: Any) -> Future[Any]:
        raise NotImplementedError

    def outputs(self, element: Any, future: Future[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def next_to_pass_on(self, futures: list[Future[Any]]) -> int:
        return 0

    def abandon(self, futures: list[Future[Any]]) -> None:
        for future in futures:
            future.cancel()

    def setup(self) -> None:
        self._pending: list[tuple[Any, Future[Any]]] = []
        self._held, self._bundle = ExitStack(), ExitStack()
        self._held.enter_context(self._bundle)
        self.pools = self._held.enter_context(self.stage.pools.join(self.stage.settings))

    def start_bundle(self) -> None:
        if self.pools.in_driver:
            return
        self._bundle.enter_context(at_work())
        adopt_access_settings(self.stage.settings)
        if self.stage.progress is not None:
            with marked_failures():
                require_paths(self.stage.paths)
            self.pools.progress = progress_to(self.stage.progress)

    def process(self, element: Any, windowed: Any = beam.DoFn.WindowedValueParam) -> Iterator[Any]:
        with self._failures():
            self._pending.append((windowed, self.start(element)))
            while self._pending and (
                len(self._pending) >= self.at_once() or self._pending[0][1].done()
            ):
                yield from self._pass_on()

    def finish_bundle(self) -> Iterator[Any]:
        with self._failures():
            while self._pending:
                yield from self._pass_on()
        self.pools.progress(self.stage.title, 0)
        self._bundle.close()

    def _pass_on(self) -> Iterator[Any]:
        """Gives the outputs of one element, in its window."""
        place = self.next_to_pass_on([future for _, future in self._pending])
        windowed, future = self._pending.pop(place)
        return map(windowed.with_value, self.outputs(windowed.value, future))

    def teardown(self) -> None:
        if hasattr(self, "_held"):
            self.abandon([future for _, future in self._pending])
            self._held.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            with marked_failures():
                yield
        except BaseException:
            self.teardown()  # nothing may still be at work when the failure is reported
            raise
