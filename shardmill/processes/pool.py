"""Supervised child processes.

The pools of `multiprocessing`, and the libraries built on them, do not fit: they import the user's
main script again (and TensorFlow with it), cannot start inside Dask's daemonic workers, outlive a
parent that is killed, and fail every task when one process dies.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from queue import LifoQueue
from typing import Any, NamedTuple, TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Advance
from shardmill.processes.channel import Channel
from shardmill.processes.child import Reply
from shardmill.processes.workers import stage_function

T = TypeVar("T")

_SECONDS_TO_START = 60
_SECONDS_OF_SILENCE = 120
_NICER = 10
_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[3]); "
    "from shardmill.processes.child import serve; serve(int(sys.argv[1]), sys.argv[2])"
)


class ProcessDied(Exception):
    """A process ended during a call. `status` is its exit code, or minus the signal."""

    def __init__(self, status: int, last_words: str) -> None:
        ending = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        super().__init__(f"{ending}: {last_words}" if last_words else ending)
        self.status = status


def result_of(call: Future[T], function: Callable[..., T]) -> T:
    """Waits for a part of a stage, whose process should not have died."""
    try:
        return call.result()
    except ProcessDied as died:
        raise EnvironmentFailure(
            f"A worker process ended in {stage_function(function).__name__} ({died}). Memory may "
            "have run out: run the same command again, with fewer --workers if it recurs."
        ) from None


class _Silent(Exception):
    """A process lives but says nothing, as one that was stopped or frozen."""


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    patience: float
    advance: Advance


def _cannot_start(cause: object) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"A worker process could not start ({cause}). Check that there is free memory, and that "
        "Shardmill's dependencies are installed."
    )


class _Process:
    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self._ready = False
        search_path = json.dumps([os.path.abspath(entry) for entry in sys.path])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, str(theirs.fileno()), module, search_path],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **environment},
                process_group=0,  # or Ctrl-C would reach it, and look like a crash
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, call: _Call) -> Any:
        """Raises `_Silent` if the process, which says twice a second that it is busy, does not."""
        try:
            if not self._ready:
                self._channel.patience = _SECONDS_TO_START
                if (start := self._reply(call)).state == "raised":
                    raise _cannot_start(str(start.value).strip().rpartition("\n")[2])
                self._ready = True
            self._channel.patience = call.patience
            self._channel.send((call.function, call.arguments))
            reply = self._reply(call)
        except TimeoutError:
            raise _Silent from None
        except (EOFError, OSError):
            died = ProcessDied(self._process.wait(), self._last_words())
            raise died if self._ready else _cannot_start(died) from None
        if reply.state == "raised":
            raise reply.value
        return reply.value

    def _reply(self, call: _Call) -> Reply:
        while True:
            reply: Reply = self._channel.receive()
            if reply.rows:
                call.advance(reply.rows)
            if reply.state != "busy":
                return reply

    def _last_words(self) -> str:
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 1000))
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def give_way(self) -> None:
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICER
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)

    def end(self, grace: float = 0) -> None:
        """Kills the process, after a Ctrl-C and some seconds of `grace` to act on it."""
        if grace:
            self._process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with self._process, closing(self._channel), self._log:
            self._process.kill()


class Pool:
    """Up to `size` processes that import `module`, started when first needed.

    They open no port, print nothing, and end with this process. One that dies fails only the call
    that it was in, with `ProcessDied`, and is replaced. So is one that falls silent, whose call is
    made again. While `share` gives fewer than `size`, the other processes end or never start.
    """

    def __init__(
        self,
        size: int,
        module: str,
        environment: Mapping[str, str],
        share: Callable[[], int] | None = None,
    ) -> None:
        self.size = self._places = size
        self._share = share or (lambda: size)
        self._start = partial(_Process, module, environment)
        self._threads = ThreadPoolExecutor(size)
        self._idle: LifoQueue[_Process | None] = LifoQueue()
        for _ in range(size):
            self._idle.put(None)
        self._processes: set[_Process] = set()
        self._lock = threading.Lock()
        self._closed = False

    def submit(
        self,
        function: Callable[..., T],
        *arguments: Any,
        patience: float = _SECONDS_OF_SILENCE,
        advance: Advance = lambda rows: None,
    ) -> Future[T]:
        """Calls a module-level function in a process. After `close`, raises `CancelledError`.

        Args:
            patience: The seconds for which the function may hold the interpreter's lock.
            advance: Is told what the function gives to `report_progress`.
        """
        with self._lock:
            if self._closed:
                raise CancelledError
            return self._threads.submit(self._call, _Call(function, arguments, patience, advance))

    def warm_up(self) -> None:
        """Starts the processes now, so that their imports overlap with other work."""
        for _ in range(self.size - len(self._processes)):
            self.submit(int)

    def give_way(self) -> None:
        """Lowers the priority of the present processes, for good."""
        with self._lock:
            for process in self._processes:
                process.give_way()

    def call_each(self, function: Callable[[], T]) -> list[T]:
        """Calls a function once for each process that has started, side by side."""
        return [call.result() for call in [self.submit(function) for _ in list(self._processes)]]

    def spare_one(self, until: Future[Any]) -> None:
        """Leaves one of several processes idle until the future is done."""
        if self.size > 1:
            process = self._idle.get()
            until.add_done_callback(lambda _: self._idle.put(process))

    def _take_place(self) -> _Process | None:
        while True:
            process = self._idle.get()
            with self._lock:
                allowed = self._share()
                if self._closed or self._places <= allowed:
                    for _ in range(self._places, allowed):
                        self._places += 1
                        self._idle.put(None)
                    return process
                self._places -= 1
                if process is not None:
                    process.close()
                    self._processes.discard(process)

    def _call(self, call: _Call) -> Any:
        process = self._take_place()
        try:
            for _ in range(2):
                if process is None or not process.alive:
                    process = self._replace(process)
                with suppress(_Silent):
                    return process.call(call)
                process.end()
            raise EnvironmentFailure(
                f"Two worker processes in turn did not answer for {call.patience:g} seconds. Check "
                "that nothing suspends them and that the machine is not swapping, and run the "
                "same command again."
            )
        except (ProcessDied, EnvironmentFailure):
            if self._closed:
                raise CancelledError from None
            raise
        finally:
            self._idle.put(process)

    def _replace(self, dead: _Process | None) -> _Process:
        with self._lock:
            if self._closed:
                raise CancelledError
            if dead is not None:
                dead.close()
                self._processes.discard(dead)
            process = self._start()
            self._processes.add(process)
            return process

    def close(self, grace: float = 0) -> None:
        """Ends every process. Calls that were under way raise `CancelledError`."""
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.end(grace)
        self._threads.shutdown(cancel_futures=True)
        with self._lock:
            while self._processes:
                self._processes.pop().close()
