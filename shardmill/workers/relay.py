"""Starting the next shard while the last is still being finished, so that no decoder waits."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class Relay(Generic[T]):
    """Runs jobs in turn. A job may hand over before its end, and the next then runs beside it."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2)
        self._running: deque[Future[T]] = deque()

    def start(self, job: Callable[[Callable[[], None]], T]) -> Iterator[T]:
        """Starts `job(hand_over)`, yields the result of the job before, and waits for the turn."""
        handed_over = threading.Event()
        self._running.append(self._threads.submit(job, handed_over.set))
        self._running[-1].add_done_callback(lambda _: handed_over.set())
        if len(self._running) > 1:
            yield self._oldest()
        handed_over.wait()
        if self._running[-1].done():  # so that no job starts after one has failed
            yield self._oldest()

    def finish(self) -> Iterator[T]:
        """Yields the result that `start` has not."""
        while self._running:
            yield self._oldest()
        self.close()

    def close(self) -> None:
        """Waits until no job is running."""
        self._threads.shutdown()

    def _oldest(self) -> T:
        oldest = self._running.popleft()
        if oldest.exception() is not None:
            self.close()  # nothing may still be writing when the failure is reported
        return oldest.result()
