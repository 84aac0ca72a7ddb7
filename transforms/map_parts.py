"""`MapParts`: a stage's plain function, applied to each of its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

import apache_beam as beam

from shardmill.model.errors import UsageError
from shardmill.model.summaries import Summary
from shardmill.processes.pool import result_of
from shardmill.processes.workers import stage_function
from shardmill.transforms.stage import PooledDoFn, Stage, count_rows


class MapParts(beam.PTransform):
    """Like `beam.Map`, with each call made in a supervised process: on a laptop, one for each core.

    The function must be importable. Its name gives the label: `plan_rows` runs as `PlanRows`.
    """

    def __init__(self, function: Callable[[Any], Any], *, stage: Stage | None = None) -> None:
        plain = stage_function(function)
        if plain.__module__ == "__main__" or "<" in plain.__qualname__:
            raise UsageError(
                f"MapParts calls {plain.__qualname__} in other processes, which cannot import it. "
                "Define it at the top level of a module other than the main script."
            )
        super().__init__(plain.__name__.title().replace("_", ""))
        self._call = _CallInPool(function, stage or Stage())

    def expand(self, parts: Any) -> Any:
        return parts | "Call" >> beam.ParDo(self._call)


class _CallInPool(PooledDoFn):
    def __init__(self, function: Callable[[Any], Any], stage: Stage) -> None:
        super().__init__(stage)
        self._function = function

    def at_once(self) -> int:
        return 2 * self.pools.general().size

    def start(self, element: Any) -> Future[Any]:
        advance = partial(self.pools.progress, self.stage.title)
        return self.pools.general().submit(self._function, element, advance=advance)

    def outputs(self, element: Any, future: Future[Any]) -> Iterator[Any]:
        result = result_of(future, self._function)
        count_rows(result.metrics() if isinstance(result, Summary) else {})
        yield result
