"""How many of a runner's workers are busy on this machine, and so share its cores.

Each binds a name in Linux's abstract socket namespace while it works. Nothing listens there. Unlike
a file, the name ends with its process, and containers on the host's network see each other's.
"""

from __future__ import annotations

import math
import os
import socket
import sys
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shardmill.processes.cores import usable_cores

_PREFIX = "shardmill-worker-"
_SECONDS_BETWEEN_COUNTS = 1.0
_COUNTS_REMEMBERED = 5  # so that a neighbour's pause between two bundles starts no processes

_tokens: dict[int, str] = {}  # by process id, so that a forked child has its own


def _token() -> str:
    return _tokens.setdefault(os.getpid(), uuid.uuid4().hex)


@contextmanager
def at_work() -> Iterator[None]:
    """Counts this process as a worker, once however many of its threads are in the block."""
    with socket.socket(socket.AF_UNIX) as mark:
        if sys.platform == "linux":
            with suppress(OSError):  # A sandbox may forbid it.
                mark.bind(f"\0{_PREFIX}{_token()}-{uuid.uuid4().hex}")
        yield


def _workers_here() -> int:
    try:
        names = Path("/proc/net/unix").read_text(errors="replace").split(f"@{_PREFIX}")[1:]
    except OSError:
        return 1
    return len({_token(), *(name.partition("-")[0] for name in names)})


class CoreShare:
    """This worker's share of the machine's cores, which follows as others come and go."""

    def __init__(self) -> None:
        self._own = usable_cores()
        self._counts: deque[int] = deque(maxlen=_COUNTS_REMEMBERED)
        self._counted = -math.inf

    def cores(self) -> int:
        if time.monotonic() - self._counted >= _SECONDS_BETWEEN_COUNTS:
            self._counted = time.monotonic()
            self._counts.append(_workers_here())
        # A container with a quota of its own has its share already.
        return min(self._own, math.ceil((os.cpu_count() or 1) / max(self._counts)))
