"""Progress that reaches the driver through files, one for each of a runner's workers."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.progress import Progress
from shardmill.storage import Location
from shardmill.storage.plain_data import read_json, to_json

_SECONDS_BETWEEN_FILES = 2


def worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@lru_cache(maxsize=4)
def progress_to(folder: Location) -> Progress:
    """Returns what keeps this process's counts in `folder`. No rows at all saves them now."""
    done, lock, written = Counter[str](), threading.Lock(), 0.0

    def progress(title: str, rows: int) -> None:
        nonlocal written
        with lock, suppress(OSError, EnvironmentFailure):  # the work itself will report it
            done[title] += rows
            if not rows or time.monotonic() - written > _SECONDS_BETWEEN_FILES:
                written = time.monotonic()
                (folder / worker_name()).write_bytes(to_json(done, Counter[str]))

    return progress


@contextmanager
def progress_from(folder: Location, progress: Progress) -> Iterator[None]:
    """Passes on the counts that workers keep in `folder`."""
    over, seen = threading.Event(), Counter[str]()

    def look() -> None:
        with suppress(OSError, EnvironmentFailure):
            files = (read_json(folder / child.name, Counter[str]) for child in folder.children())
            for title, rows in (sum(filter(None, files), Counter()) - seen).items():
                seen[title] += rows
                progress(title, rows)

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_FILES):
            look()

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
    watcher.join()
    look()
