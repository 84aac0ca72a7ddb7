"""The wall time, CPU time and peak memory of a command, with every process that it starts."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

_INTERVAL = 0.1  # seconds between readings of memory
_RESCAN = 3  # readings between searches for new processes, which cost far more


@dataclass(frozen=True)
class Measurement:
    """One run of a command.

    Attributes:
        wall: Seconds from start to exit.
        cpu: Seconds of user and system time in all its processes.
        peak_memory: The largest sum of their resident bytes at one moment. Pages that processes
            share count once for each.
        stdout: What it printed.
        stderr: Its messages.
    """

    wall: float
    cpu: float
    peak_memory: int
    stdout: str
    stderr: str


class CommandFailed(Exception):
    """The command exited with an error. The text ends with its last messages."""


def new_processes() -> ProcessPoolExecutor:
    """Runs each task in a new process which, like a build's, has one thread for NumPy's products.

    OpenBLAS's other threads spin while they wait, which doubles the CPU time on two cores.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


class _Watcher(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.done = threading.Event()
        self.peak_memory = 0
        self.cpu: dict[psutil.Process, float] = {}
        self._root = psutil.Process(pid)
        self.alive = {self._root}

    def run(self) -> None:
        readings = 0
        while not self.done.is_set():
            if readings % _RESCAN == 0:
                with suppress(psutil.Error):
                    self.alive.update(self._root.children(recursive=True))
            self.peak_memory = max(self.peak_memory, sum(map(self._read, list(self.alive))))
            readings += 1
            self.done.wait(_INTERVAL)

    def _read(self, process: psutil.Process) -> int:
        try:
            times = process.cpu_times()
            self.cpu[process] = times.user + times.system
            return process.memory_info().rss
        except psutil.Error:
            self.alive.discard(process)
            return 0


def measure(
    command: Sequence[str | os.PathLike[str]], env: Mapping[str, str] | None = None
) -> Measurement:
    """Runs a command to its end, with `env` added to this process's environment.

    Raises `CommandFailed` unless it exits with 0.
    """
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        watcher = _Watcher(process.pid)
        watcher.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            watcher.done.set()
            watcher.join()
            # What an interrupted or failed command leaves running would slow the next one.
            for left in watcher.alive if process.returncode != 0 else ():
                with suppress(psutil.Error):
                    left.kill()
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise CommandFailed(
                f"{' '.join(map(str, command))} exited with {process.returncode}:\n"
                + (stdout.read()[-1000:] + stderr.read()[-3000:]).decode(errors="replace")
            )
        # The kernel's total is exact, but leaves out processes that nobody waited for.
        cpu = max(usage.ru_utime + usage.ru_stime, sum(watcher.cpu.values()))
        printed = (file.read().decode(errors="replace") for file in (stdout, stderr))
        return Measurement(wall, cpu, watcher.peak_memory, *printed)
