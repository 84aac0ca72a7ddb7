"""What a stage is run by. Plain code is handed `Workers`, and need not know where they are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, TypeVar, get_type_hints

from shardmill.model.summaries import merged

Part = TypeVar("Part")
S = TypeVar("S")
T = TypeVar("T")

_ROWS_BETWEEN_REPORTS = 1000

# Told of rows done by the stage function that runs in this thread.
on_progress: ContextVar[Callable[[int], None]] = ContextVar("on_progress", default=lambda _: None)


def report_progress(rows: int) -> None:
    """Says, from within a stage function, that it has done so many more rows."""
    on_progress.get()(rows)


def with_progress(rows: Iterable[T]) -> Iterator[T]:
    """Yields the rows, and reports them as it goes."""
    done = 0
    for done, row in enumerate(rows, 1):
        yield row
        if not done % _ROWS_BETWEEN_REPORTS:
            report_progress(_ROWS_BETWEEN_REPORTS)
    report_progress(done % _ROWS_BETWEEN_REPORTS)


class Workers:
    """Runs each stage in this process. A build has a subclass that runs it as a Beam pipeline.

    Attributes:
        count: How many parts can be worked on at once.
        machines: How many workers a runner is known to have.
        fewest_rows: Less than this is not worth a part of its own.
    """

    count = machines = 1
    fewest_rows = 15_000

    @property
    def are_on_this_machine(self) -> bool:
        return True

    def parts_for(self, rows: int, most_rows: int) -> int:
        """Returns how many parts keep every worker busy, with at most `most_rows` in each."""
        needed = math.ceil(rows / most_rows)
        return max(1, needed, min(2 * self.count, rows // self.fewest_rows))

    def map(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        """Returns the merged summaries that `function` gives for the parts.

        Args:
            title: What the progress is shown as.
            function: A module's function, or a `partial` of one. Its annotated return type is a
                `Summary`, or a list, dict or number. It may be run twice for a part, even at once,
                so what it writes must depend on the part alone.
            parts: Small descriptors. They and `function` are pickled.
            rows: What `report_progress` will add up to, if that is known. One part of few rows is
                done in this process.
        """
        return self.here(title, function, parts, rows)

    def map_light(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int
    ) -> S:
        """Like `map`, for a few microseconds' work on each entry of an index."""
        return self.map(title, function, parts, rows)

    def here(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        """Like `map`, but always in this process, for parts that cannot leave it."""
        return reduce(merged, map(function, parts), summary_type(function)())


def dealt(items: Sequence[T], parts: int) -> list[list[T]]:
    """Shares the items, in turn, among at most so many parts."""
    return [list(items[start::parts]) for start in range(min(parts, len(items)))]


def stage_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the module's function behind a `partial`."""
    return function.func if isinstance(function, partial) else function


def summary_type(function: Callable[..., S]) -> type[S]:
    kind: type[S] = get_type_hints(stage_function(function))["return"]
    return kind
