"""The process pools that serve a build on one machine, and how a DoFn finds them."""

from __future__ import annotations

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from shardmill.model.progress import Progress
from shardmill.processes.allocation import release_memory
from shardmill.processes.cores import usable_cores
from shardmill.processes.pool import Pool, ProcessDied

T = TypeVar("T")

# A runner's worker keeps its processes this long after its last bundle, for the next one.
_LINGER_SECONDS = 15
_WORTH_RESTARTING = 110 << 20  # bytes; a new process has 70 MB
# One process is one core: NumPy's own threads would only compete.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
# Arrow's own allocator would keep what it has freed, where no image or array can use it.
_GENERAL = {**_ONE_THREAD, "ARROW_DEFAULT_MEMORY_POOL": "system"}


class _Shared(Generic[T]):
    """Values by name, each made for its first user and closed after its last."""

    def __init__(self, close: Callable[[T], None]) -> None:
        self._close = close
        self._lock = threading.Lock()
        self._values: dict[str, T] = {}
        self._users: Counter[str] = Counter()

    @contextmanager
    def use(self, name: str, make: Callable[[], T]) -> Iterator[T]:
        with self._lock:
            if name not in self._values:
                self._values[name] = make()
            self._users[name] += 1
            value = self._values[name]
        try:
            yield value
        finally:
            with self._lock:
                self._users[name] -= 1
                if last := not self._users[name]:
                    del self._values[name], self._users[name]
            if last:
                self._close(value)


_validators = _Shared[Pool](Pool.close)


@contextmanager
def validator() -> Iterator[Pool]:
    """Gives the process that runs TensorFlow. Users that overlap in time share one.

    It is apart from the caller, so that its import overlaps with decoding, its logs stay out of the
    terminal, and the caller's own TensorFlow is left as it was.
    """
    # It must not take the memory of a GPU on which somebody is training. Batches are validated side
    # by side, so sharing one operation among threads would only cost time.
    environment = {"CUDA_VISIBLE_DEVICES": "-1", "TF_NUM_INTRAOP_THREADS": "1", **_ONE_THREAD}
    # TensorFlow imports Keras, which is not used here and so need not load a framework.
    environment["KERAS_BACKEND"] = "numpy"
    with _validators.use("", lambda: Pool(1, "shardmill.validation.shard", environment)) as pool:
        yield pool


def _share_of_machine(each: int) -> Callable[[], int]:
    from shardmill.processes.neighbours import CoreShare

    share = CoreShare()
    return lambda: each * share.cores()


class Pools:
    """One machine's pools, each started when it is first needed.

    Attributes:
        in_driver: Whether this is the process that started the build.
        progress: Is told of rows done, where somebody is watching.

    Args:
        settings: The driver's, which the processes get in their environment.
    """

    def __init__(
        self, workers: int | None, *, in_driver: bool, settings: Mapping[str, str] | None = None
    ) -> None:
        self.in_driver = in_driver
        self.progress: Progress = lambda title, rows: None
        self._workers, self._cores = workers, usable_cores()
        self._environment = {**_GENERAL, **(settings or {})}
        self._lock = threading.Lock()
        self._stopped = False
        self._pools: dict[int, Pool] = {}
        self._validation = ExitStack()
        self._validator: Pool | None = None

    def general(self, *, remote: bool = False) -> Pool:
        """Returns the pool that plans and decodes.

        Images in an object store get two processes to a core: one decodes while one waits. A
        runner's workers on one machine divide its cores, unless the user has given a number.
        """
        each = 2 if remote else 1
        size = self._workers or self._cores * each
        with self._lock:
            self.check_running()
            if size not in self._pools:
                share = None if self.in_driver or self._workers else _share_of_machine(each)
                self._pools[size] = Pool(size, "shardmill.writing.chunk", self._environment, share)
            return self._pools[size]

    def warm_up_general(self) -> None:
        """Starts those processes now, unless they would hold up TensorFlow's import and Beam's."""
        if self._cores > 2:
            self.general().warm_up()

    def expect_many_rows(self) -> None:
        """Starts them now. If TensorFlow's has started, it takes the moments in which they wait."""
        self.general().warm_up()
        if validating := self._validator:
            validating.give_way()

    def leave_core_to(self, task: Future[Any]) -> None:
        """Decodes in one process fewer until the `task` is done, if they would take every core."""
        if (pool := self.general()).size >= self._cores:
            pool.spare_one(task)

    def free_general(self, *, must_end: bool) -> None:
        """Frees the memory that those processes have kept. Those that keep much are ended."""
        for size, pool in list(self._pools.items()):
            with suppress(ProcessDied):
                if not must_end and max([0, *pool.call_each(release_memory)]) <= _WORTH_RESTARTING:
                    continue
            with self._lock:
                self._pools.pop(size).close()

    def validator(self) -> Pool:
        with self._lock:
            self.check_running()
            self._validator = self._validator or self._validation.enter_context(validator())
            return self._validator

    def end_validator(self) -> None:
        """Frees TensorFlow's memory."""
        with self._lock:
            self._validator = None
            self._validation.close()

    def check_running(self) -> None:
        if self._stopped:
            raise CancelledError

    def stop(self) -> None:
        """Ends the processes. Whoever is using them gets `CancelledError`."""
        with self._lock:
            self._stopped = True
            for pool in self._pools.values():
                pool.close()
        self.end_validator()


_pools = _Shared(Pools.stop)


@dataclass(frozen=True)
class PoolsKey:
    """Stands for the pools of one build or transform, in any process. `workers` is their size."""

    workers: int | None = None
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextmanager
    def own(self) -> Iterator[Pools]:
        """Gives the driver its pools, which end with the block."""
        with _pools.use(self.name, lambda: Pools(self.workers, in_driver=True)) as pools:
            try:
                yield pools
            finally:
                pools.stop()

    @contextmanager
    def join(self, settings: Mapping[str, str] | None = None) -> Iterator[Pools]:
        """Gives a DoFn the driver's pools or, in any other process, ones shared with its like."""
        held = ExitStack()
        pools = held.enter_context(
            _pools.use(self.name, lambda: Pools(self.workers, in_driver=False, settings=settings))
        )
        try:
            yield pools
        finally:
            if pools.in_driver:
                held.close()
            else:
                timer = threading.Timer(_LINGER_SECONDS, held.close)
                timer.daemon = True
                timer.start()
