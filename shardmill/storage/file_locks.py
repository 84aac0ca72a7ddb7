"""The kernel's locks on files and folders, which end with the process that took them."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_descriptors: set[int] = set()
_no_fork = threading.RLock()  # between opening a descriptor and listing it, and the reverse


@contextmanager
def locked(path: str, flags: int) -> Iterator[int]:
    """Opens `path` and gives its descriptor. Raises `BlockingIOError` if it is locked already."""
    with _no_fork:
        descriptor = os.open(path, flags, 0o666)
        _descriptors.add(descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield descriptor
        finally:
            # Closing would not do after a fork by native code, which runs no hook of Python's.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        with _no_fork:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _let_go() -> None:
    """A forked child shares its parent's locks. It must neither keep them alive nor end them."""
    _no_fork.release()
    for descriptor in _descriptors:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)


os.register_at_fork(
    before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_let_go
)
