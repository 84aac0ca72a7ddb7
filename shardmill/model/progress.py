"""Telling the user, on standard error, what a build is doing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from shardmill.model.text import printable

Advance = Callable[[int], None]
# Is told the title of a step, and how many more rows that has done.
Progress = Callable[[str, int], None]

_SECONDS_BETWEEN_LINES = 10
_SECONDS_UNNOTICED = 2


class Reporter:
    """Prints notes and progress unless `quiet`, and prints and keeps warnings always."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self.warnings: list[str] = []

    def say(self, message: str) -> None:
        if not self._quiet:
            print(printable(message), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            print(printable(f"Warning: {message}"), file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, total: int | None, *, always: bool = False) -> Iterator[Progress]:
        """Counts the rows of some steps: on bars at a terminal, else in plain lines.

        Steps that are over at once are not shown, unless `always`.
        """
        steps: dict[str, _Step] = {}
        started, lock = time.monotonic(), threading.Lock()
        show: Callable[[_Step], None] | None = None

        def advance(title: str, rows: int) -> None:
            nonlocal show
            with lock:
                step = steps.get(title) or steps.setdefault(title, _Step(title, total, started))
                step.done += rows
                if show is None and (always or time.monotonic() - started > _SECONDS_UNNOTICED):
                    show = display.enter_context(self._bars() if bars else self._lines())
                if show is not None:
                    show(step)

        bars = not self._quiet and sys.stderr.isatty()
        with ExitStack() as display:
            yield advance

    @contextmanager
    def _bars(self) -> Iterator[Callable[[_Step], None]]:
        from rich import progress
        from rich.console import Console

        columns = ("{task.description}", progress.BarColumn(24), "{task.fields[step]}")
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        ) as bars:
            task = cache(lambda step: bars.add_task(step.title, total=step.total, step=step))
            yield lambda step: bars.update(task(step), completed=step.done)

    @contextmanager
    def _lines(self) -> Iterator[Callable[[_Step], None]]:
        unsaid: dict[_Step, None] = {}
        said: dict[_Step, float] = {}
        said_whole: set[_Step] = set()

        def show(step: _Step) -> None:
            if step in said_whole and step.done == step.total:
                return
            unsaid[step] = None
            if time.monotonic() - said.get(step, step.started) >= _SECONDS_BETWEEN_LINES:
                for behind in unsaid:  # or a step that is over would be told after a later one
                    said[behind] = time.monotonic()
                    self.say(f"{behind.title}: {behind}")
                said_whole.update(behind for behind in unsaid if behind.done == behind.total)
                unsaid.clear()

        yield show
        for step in unsaid:
            step.total = step.done  # which may have been an estimate
            self.say(f"{step.title}: {step}")


@dataclass(eq=False)
class _Step:
    """Rows done, shown with their rate and the time left."""

    title: str
    total: int | None
    started: float
    done: int = 0

    def __str__(self) -> str:
        done = min(self.done, self.total or self.done)  # a part that is tried again counts twice
        rate = done / max(time.monotonic() - self.started, 1e-6)
        text = f"{done:,}" if self.total is None else f"{done:,} of {self.total:,}"
        if done:
            text += f", {rate:,.{0 if rate >= 10 else 1}f}/s"
        if self.total and 0 < done < self.total:
            text += f", {timedelta(seconds=round((self.total - done) / rate))} left"
        return text
