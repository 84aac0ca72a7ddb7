"""Local folders for files on their way to or from a store, tidied even after a kill."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PREFIX = "shardmill-transfer-"


def _lock(folder: str) -> int | None:
    """Returns a descriptor that holds the folder, or None if it is held already or gone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.stat(folder)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError | FileNotFoundError):
            return None
        raise
    return descriptor


def _sweep() -> None:
    """Removes the folders of this user's dead processes, whose locks the kernel has let go."""
    with os.scandir(tempfile.gettempdir()) as entries:
        ours = [entry.path for entry in entries if entry.name.startswith(_PREFIX)]
    for folder in ours:
        with suppress(OSError):
            if os.lstat(folder).st_uid == os.getuid() and (held := _lock(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(held)


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Gives an empty folder under TMPDIR. If the process is killed, the next caller removes it."""
    _sweep()
    held = None
    while held is None:  # Another process may sweep the folder between these two lines.
        folder = tempfile.mkdtemp(prefix=_PREFIX)
        held = _lock(folder)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(held)
