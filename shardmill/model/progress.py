"""Telling the user, on standard error, what a build is doing."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from shardmill.model.text import printable

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LINES = 10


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
    def progress(self, title: str, total: int | None = None) -> Iterator[Advance]:
        """Gives a function that counts rows done: on a bar at a terminal, else in plain lines."""
        if self._quiet or not sys.stderr.isatty():
            yield self._lines(title, total)
            return
        from rich import progress
        from rich.console import Console

        tally = _Tally(total)
        columns = ("{task.description}", progress.BarColumn(24), "{task.fields[tally]}")
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        ) as bar:
            task = bar.add_task(title, total=total, tally=tally)
            yield lambda rows: bar.update(task, completed=tally.add(rows))

    def _lines(self, title: str, total: int | None) -> Advance:
        tally, shown = _Tally(total), time.monotonic()

        def advance(rows: int) -> None:
            nonlocal shown
            finished = tally.add(rows) == total and rows > 0
            if finished or time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
                shown = time.monotonic()
                self.say(f"{title}: {tally}")

        return advance


class _Tally:
    """Rows done, shown with their rate and the time left."""

    def __init__(self, total: int | None) -> None:
        self._total = total
        self._done = 0
        self._started = time.monotonic()

    def add(self, rows: int) -> int:
        self._done += rows
        return self._done

    def __str__(self) -> str:
        rate = self._done / max(time.monotonic() - self._started, 1e-6)
        if self._total is None:
            return f"{self._done:,}, {rate:,.0f}/s"
        text = f"{self._done:,} of {self._total:,}"
        if self._done:
            text += f", {rate:,.{0 if rate >= 10 else 1}f}/s"
        if 0 < self._done < self._total:
            text += f", {timedelta(seconds=round((self._total - self._done) / rate))} left"
        return text
