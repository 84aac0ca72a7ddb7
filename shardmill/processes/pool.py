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
from contextlib import closing
from functools import partial
from queue import LifoQueue
from typing import Any, TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.processes.channel import Channel

T = TypeVar("T")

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
                start_new_session=True,  # or Ctrl-C would reach it, and look like a crash
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        try:
            if not self._ready:
                self._ready, _ = self._channel.receive()
            self._channel.send((function, arguments))
            succeeded, outcome = self._channel.receive()
        except (EOFError, OSError):
            died = ProcessDied(self._process.wait(), self._last_words())
            if self._ready:
                raise died from None
            raise EnvironmentFailure(
                f"A worker process could not start ({died}). Check that there is free memory, and "
                "that Shardmill's dependencies are installed."
            ) from None
        if not succeeded:
            raise outcome
        result: T = outcome
        return result

    def _last_words(self) -> str:
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 1000))
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with self._process, closing(self._channel), self._log:
            self._process.kill()


class Pool:
    """Up to `size` processes that import `module`, started when first needed.

    They open no port, print nothing, and end with this process. One that dies fails only the call
    that it was in, with `ProcessDied`, and is replaced.
    """

    def __init__(self, size: int, module: str, environment: Mapping[str, str]) -> None:
        self.size = size
        self._start = partial(_Process, module, environment)
        self._threads = ThreadPoolExecutor(size)
        self._idle: LifoQueue[_Process | None] = LifoQueue()
        for _ in range(size):
            self._idle.put(None)
        self._processes: set[_Process] = set()
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Calls a module-level function in a process. After `close`, raises `CancelledError`."""
        with self._lock:
            if self._closed:
                raise CancelledError
            return self._threads.submit(self._call, function, arguments)

    def warm_up(self) -> None:
        """Starts a process now, so that its imports overlap with other work."""
        self.submit(int)

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        process = self._idle.get()
        try:
            if process is None or not process.alive:
                process = self._replace(process)
            return process.call(function, arguments)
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

    def close(self) -> None:
        """Ends every process at once. Calls that were under way raise `CancelledError`."""
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        with self._lock:
            while self._processes:
                self._processes.pop().close()
