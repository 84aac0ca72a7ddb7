"""The main loop of a pool's process."""

from __future__ import annotations

import gc
import importlib
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from shardmill.model.errors import ShardmillError
from shardmill.processes.allocation import tune_allocation
from shardmill.processes.channel import Channel
from shardmill.processes.workers import on_progress

_SECONDS_BETWEEN_HEARTBEATS = 0.5


class Reply(NamedTuple):
    """What a process says: that it is still `busy`, or how a call ended. `rows` are newly done."""

    state: Literal["busy", "returned", "raised"]
    rows: int
    value: Any = None


class _Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._busy, self._rows = False, 0

    def advance(self, rows: int) -> None:
        with self._lock:
            self._rows += rows

    def beat(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_HEARTBEATS)
            with self._lock:
                if self._busy:
                    self._channel.send(Reply("busy", self._rows))
                    self._rows = 0

    def answer(self, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        self._busy = True
        try:
            reply = Reply("returned", 0, function(*arguments))
        except (ShardmillError, OSError) as error:
            # Where tblib is installed these are pickled too, and may be of a class of the user's.
            error.__context__ = error.__cause__ = None
            reply = Reply("raised", 0, error)
        except Exception:  # noqa: BLE001 - a bug; the parent raises it, and it stops the job
            bug = RuntimeError(f"in a worker process:\n{traceback.format_exc()}")
            reply = Reply("raised", 0, bug)
        with self._lock:
            self._channel.send(reply._replace(rows=self._rows))
            self._busy, self._rows = False, 0


def serve(descriptor: int, module: str) -> None:
    """Imports `module`, says so, and then answers each (function, arguments) it receives."""
    tune_allocation()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even if the parent ignores it
    channel = Channel(socket.socket(fileno=descriptor))
    server = _Server(channel)
    on_progress.set(server.advance)
    for task in (_end_with_parent, server.beat):
        threading.Thread(target=task, daemon=True).start()
    server.answer(_import, (module,))
    while True:
        server.answer(*channel.receive())


def _import(module: str) -> None:
    gc.disable()  # what imports make lives for good, so searching it for garbage is wasted
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _end_with_parent() -> None:
    # The parent never writes to this pipe, which closes when it ends, even by kill -9, unless a
    # process that it forked still holds it.
    parent = os.getppid()
    while os.getppid() == parent:
        if select.select([sys.stdin], [], [], _SECONDS_BETWEEN_HEARTBEATS)[0]:
            break
    os._exit(0)
