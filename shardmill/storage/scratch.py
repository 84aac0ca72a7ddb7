"""Temporary local folders, such as for files on their way to an object store."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shardmill.storage.file_locks import locked

_PREFIX = "shardmill-transfer-"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _sweep() -> None:
    """Removes the folders of this user's dead processes, whose locks the kernel has let go."""
    with os.scandir(tempfile.gettempdir()) as entries:
        ours = [entry.path for entry in entries if entry.name.startswith(_PREFIX)]
    for folder in ours:
        with suppress(OSError):
            if os.lstat(folder).st_uid == os.getuid():
                with locked(folder, _FOLDER):
                    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Gives an empty folder under TMPDIR. If the process is killed, the next caller removes it."""
    _sweep()
    with ExitStack() as held:
        while True:  # Another process may sweep the folder before it is locked.
            folder = tempfile.mkdtemp(prefix=_PREFIX)
            with suppress(BlockingIOError, FileNotFoundError):
                held.enter_context(locked(folder, _FOLDER))
                os.stat(folder)
                break
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
