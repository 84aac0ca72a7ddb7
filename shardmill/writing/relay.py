"""Starting the next shard while the last is still being finished, so that no decoder waits."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")


class Baton:
    """What passes between a relay and one of its jobs."""

    def __init__(self) -> None:
        self.handed_over = threading.Event()
        self.dropped = False

    def hand_over(self) -> None:
        """Lets the next job start."""
        self.handed_over.set()

    def check(self) -> None:
        """Raises `CancelledError` if nobody wants the job's result any more."""
        if self.dropped:
            raise CancelledError


class Relay(Generic[T]):
    """Runs jobs in turn. A job may hand over before its end, and the next then runs beside it."""

    def __init__(self) -> None:
        self._running: deque[tuple[Future[T], Baton]] = deque()

    def start(self, job: Callable[[Baton], T]) -> Iterator[T]:
        """Starts `job`, yields the result of the job before, and waits for the next one's turn."""
        future, baton = Future[T](), Baton()

        def run() -> None:
            try:
                future.set_result(job(baton))
            except BaseException as error:  # noqa: BLE001 - raised by whoever takes the result
                future.set_exception(error)
            baton.hand_over()

        self._running.append((future, baton))
        # A daemon, or an interrupted command would wait at its exit for a store that has stalled.
        threading.Thread(target=run, daemon=True).start()
        if len(self._running) > 1:
            yield self._oldest()
        baton.handed_over.wait()
        if future.done():  # so that no job starts after one has failed
            yield self._oldest()

    def finish(self) -> Iterator[T]:
        """Yields the result that `start` has not."""
        while self._running:
            yield self._oldest()

    def abandon(self) -> None:
        """Tells the jobs to stop, and waits until they have."""
        for _, baton in self._running:
            baton.dropped = True
        wait([future for future, _ in self._running])

    def _oldest(self) -> T:
        oldest, _ = self._running.popleft()
        if oldest.exception() is not None:
            self.abandon()  # nothing may still be writing when the failure is reported
        return oldest.result()
