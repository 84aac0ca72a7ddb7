"""The processes that serve a build on one machine, and how a DoFn finds them."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar

from shardmill.model.progress import Advance
from shardmill.processes.cores import usable_cores
from shardmill.processes.pool import Pool

T = TypeVar("T")

# A runner's worker keeps its processes this long after its last bundle, for the next one.
_LINGER_SECONDS = 15

# One decoder is one core: NumPy's own threads would only compete.
_DECODER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}
# Validation must not take the memory of a GPU on which somebody is training.
_CHECKER_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "-1", "OPENBLAS_NUM_THREADS": "1"}


class _Shared(Generic[T]):
    """Values by name, each made for its first user and closed after its last."""

    def __init__(self, close: Callable[[T], None]) -> None:
        self._close = close
        self._lock = threading.Lock()
        self._values: dict[str, T] = {}
        self._users: dict[str, int] = {}

    @contextmanager
    def use(self, name: str, make: Callable[[], T]) -> Iterator[T]:
        with self._lock:
            if name not in self._values:
                self._values[name], self._users[name] = make(), 0
            self._users[name] += 1
            value = self._values[name]
        try:
            yield value
        finally:
            with self._lock:
                self._users[name] -= 1
                last = not self._users[name]
                if last:
                    del self._values[name], self._users[name]
            if last:
                self._close(value)


_checkers = _Shared(Pool.close)


@contextmanager
def checker() -> Iterator[Pool]:
    """Gives the process that runs TensorFlow. Users that overlap in time share one.

    It is apart from the caller, so that its import overlaps with decoding, its logs stay out of the
    terminal, and the caller's own TensorFlow is left as it was.
    """
    with _checkers.use(
        "", lambda: Pool(1, "shardmill.validation.shard", _CHECKER_ENVIRONMENT)
    ) as pool:
        yield pool


class Crew:
    """Decoders and the checker. `advance` is told of rows done, where somebody is watching."""

    def __init__(self, name: str, workers: int | None, *, in_driver: bool) -> None:
        self.name = name
        self.in_driver = in_driver
        self.advance: Advance = lambda rows: None
        self._stopped = False
        self._workers = workers
        self._lock = threading.Lock()
        self._decoders: Pool | None = None
        self._resources = ExitStack()
        self.checker = self._resources.enter_context(checker())

    def decoders(self, *, remote: bool) -> Pool:
        """Returns the pool. Images in a store get two to a core: one decodes while one waits."""
        with self._lock:
            self.check_running()
            if self._decoders is None:
                size = self._workers or usable_cores() * (2 if remote else 1)
                self._decoders = Pool(size, "shardmill.writing.chunk", _DECODER_ENVIRONMENT)
                self._resources.callback(self._decoders.close)
            return self._decoders

    @property
    def size(self) -> int:
        """How many decoders there are, or 0 before the first is needed."""
        return self._decoders.size if self._decoders else 0

    def check_running(self) -> None:
        if self._stopped:
            raise CancelledError

    def stop(self) -> None:
        """Ends the processes. Whoever is using them gets `CancelledError`."""
        with self._lock:
            self._stopped = True
            self._resources.close()


_crews = _Shared(Crew.stop)


@contextmanager
def new_crew(workers: int | None) -> Iterator[Crew]:
    """Gives the driver its crew, which DoFns in the same process find by its name."""
    name = uuid.uuid4().hex
    with _crews.use(name, lambda: Crew(name, workers, in_driver=True)) as crew:
        try:
            yield crew
        finally:
            crew.stop()


@contextmanager
def join_crew(name: str, workers: int | None) -> Iterator[Crew]:
    """Gives a DoFn the driver's crew or, in any other process, one shared with its like."""
    membership = ExitStack()
    crew = membership.enter_context(_crews.use(name, lambda: Crew(name, workers, in_driver=False)))
    try:
        yield crew
    finally:
        if crew.in_driver:
            membership.close()
        else:
            timer = threading.Timer(_LINGER_SECONDS, membership.close)
            timer.daemon = True
            timer.start()
