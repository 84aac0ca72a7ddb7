"""The main loop of a pool's process."""

from __future__ import annotations

import gc
import importlib
import os
import socket
import sys
import threading
import traceback

from shardmill.model.errors import ShardmillError
from shardmill.processes.allocation import tune_allocation
from shardmill.processes.channel import Channel


def serve(descriptor: int, module: str) -> None:
    """Imports `module`, says so, and then answers each (function, arguments) it receives."""
    tune_allocation()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    channel = Channel(socket.socket(fileno=descriptor))
    # TensorFlow imports these if it can, which costs over a second. No worker uses them.
    for unused in ("keras", "googleapiclient", "h5py", "jax", "scipy"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    gc.disable()  # what imports make lives for good, so searching it for garbage is wasted
    importlib.import_module(module)
    gc.freeze()
    gc.enable()
    channel.send((True, None))
    while True:
        function, arguments = channel.receive()
        try:
            reply = (True, function(*arguments))
        except (ShardmillError, OSError) as error:
            reply = (False, error)
        except Exception:  # noqa: BLE001 - a bug; the parent raises it, and it stops the job
            reply = (False, RuntimeError(f"in a worker process:\n{traceback.format_exc()}"))
        channel.send(reply)


def _end_with_parent() -> None:
    # The parent never writes here, so the read returns when the parent ends, even by kill -9.
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
