"""Temporary local folders, such as for files on their way to an object store."""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shardmill.model.errors import EnvironmentFailure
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


@contextmanager
def common_folder(name: str) -> Iterator[str]:
    """Gives this user's processes one folder under TMPDIR. The last to leave it removes it."""
    _sweep()
    folder = os.path.join(tempfile.gettempdir(), f"{_PREFIX}{os.getuid()}-{name}")
    with ExitStack() as held:
        while True:  # Another process may remove the folder before it is locked.
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            with suppress(FileNotFoundError):
                status = os.lstat(folder)
                if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
                    raise EnvironmentFailure(
                        f"{folder} is not this user's own folder. Remove it, or set TMPDIR."
                    )
                descriptor = os.open(folder, _FOLDER)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(descriptor), os.lstat(folder)):
                    break
        try:
            yield folder
        finally:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def in_turn(folder: str) -> Iterator[None]:
    """Waits until no other thread or process is in this block for the folder."""
    with open(os.path.join(folder, "turn"), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
