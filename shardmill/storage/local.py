"""Locations on a mounted file system."""

from __future__ import annotations

import errno
import logging
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import BinaryIO, TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.text import printable
from shardmill.storage.file_locks import locked
from shardmill.storage.location import Child, FileInfo, Lease, Location
from shardmill.storage.mounts import UNSUPPORTED, unfit_mount
from shardmill.storage.retry import with_retries

T = TypeVar("T")

_log = logging.getLogger(__name__)

# Faults of the mount or the machine. Any other error is the fault of the one file.
_TRANSIENT = {
    errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ETIMEDOUT, errno.ENOTCONN,
    errno.ECONNRESET, errno.ECONNABORTED, errno.ECONNREFUSED, errno.EHOSTDOWN, errno.EHOSTUNREACH,
    errno.ENETDOWN, errno.ENETUNREACH, errno.ENODEV, errno.ENOMEM, errno.EMFILE, errno.ENFILE,
}  # fmt: skip


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _TRANSIENT


def sync(path: str) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot sync folders
            raise
    finally:
        os.close(descriptor)


def is_temporary(path: str) -> bool:
    """Whether `writing` made this file, and has not finished it: it was killed, or ran twice."""
    return re.fullmatch(r"\.[0-9a-f]{32}\.tmp", path.rpartition("/")[2]) is not None


def _warn_of_unlisted(error: OSError) -> None:
    if error.errno not in (errno.ENOENT, errno.ENOTDIR):
        _log.warning("Skipping %s: %s.", printable(error.filename), error.strerror)


def _info(status: os.stat_result) -> FileInfo:
    size = status.st_size
    return FileInfo(size, f"{size}:{status.st_mtime_ns}@{status.st_ino:x}.{status.st_ctime_ns:x}")


def quick_info(path: str) -> FileInfo | None:
    """Returns that of an ordinary file, in the fewest calls; None for any trouble."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return _info(status) if stat.S_ISREG(status.st_mode) else None


def read_as_listed(path: str, size: int) -> bytes | None:
    """Returns a local file that still has this size, in the fewest calls; None for any trouble."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None
    return data if len(data) == size else None


class LocalLocation(Location):
    """An absolute path on this machine."""

    is_local = True

    def _retried(self, action: Callable[[], T]) -> T:
        if "\0" in self.path:  # Python would raise ValueError
            raise FileNotFoundError(errno.ENOENT, "No file can have this name", self.path)
        return with_retries(action, _is_transient, self.path)

    def _status(self) -> os.stat_result | None:
        try:
            return os.stat(self.path)
        except (OSError, ValueError) as error:
            if not _is_transient(error):
                return None
        try:
            return self._retried(lambda: os.stat(self.path))
        except OSError:
            return None

    def info(self) -> FileInfo | None:
        status = self._status()
        return _info(status) if status and stat.S_ISREG(status.st_mode) else None

    def is_dir(self) -> bool:
        status = self._status()
        return status is not None and stat.S_ISDIR(status.st_mode)

    def children(self) -> Iterator[Child]:
        try:
            entries = self._retried(lambda: os.scandir(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return
        with entries:
            for entry in entries:
                # Unlike the entry's own test, isdir does not raise on a link that loops.
                is_dir = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
                yield Child(entry.name, is_dir)

    def walk(self) -> Iterator[tuple[str, FileInfo]]:
        for folder, _, names in os.walk(self.path, onerror=_warn_of_unlisted):
            for name in names:
                path = os.path.join(folder, name)
                try:
                    status = os.lstat(path)
                except FileNotFoundError:  # gone since the folder was listed
                    continue
                yield os.path.relpath(path, self.path), _info(status)

    def open(self) -> BinaryIO:
        return self._retried(lambda: open(self.path, "rb"))

    def read_bytes(self, limit: int | None = None) -> bytes:
        def read() -> bytes:
            # O_NONBLOCK, or a named pipe would wait for a writer for ever.
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    raise OSError(errno.EINVAL, "Not an ordinary file", self.path)
                if limit is not None and status.st_size > limit:
                    raise OSError(errno.EFBIG, f"{status.st_size:,} bytes", self.path)
                data = os.read(descriptor, status.st_size + 1)
                if len(data) == status.st_size:
                    return data
                # It is changing, larger than one read, or on a mount that does not know its size.
                with open(descriptor, "rb", buffering=0, closefd=False) as file:
                    return data + file.readall()
            finally:
                os.close(descriptor)

        return self._retried(read)

    def read_range(self, start: int, length: int) -> bytes:
        def read() -> bytes:
            with open(self.path, "rb", buffering=0) as file:
                return os.pread(file.fileno(), length, start)

        return self._retried(read)

    def uncache(self, start: int, stop: int) -> None:
        if sys.platform == "linux":
            with suppress(OSError), open(self.path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)

    def local_copy(self) -> AbstractContextManager[str]:
        return nullcontext(self.path)

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[str]:
        os.makedirs(self.parent.path, exist_ok=True)
        temporary = self.parent / f".{uuid.uuid4().hex}.tmp"
        try:
            yield temporary.path
            if durable:
                sync(temporary.path)
            os.replace(temporary.path, self.path)
        finally:
            temporary.delete()

    def create(self, data: bytes) -> None:
        # Not one atomic step, which only hard links would give and not every mount has. The lock
        # on OUTPUT keeps other builds out.
        if os.path.lexists(self.path):
            raise FileExistsError(errno.EEXIST, "File exists", self.path)
        self.write_bytes(data)

    def copy_to(self, target: Location, *, link: bool = False) -> None:
        with target.writing() as temporary:
            if link:
                with suppress(OSError):  # not every file system has hard links
                    os.link(self.path, temporary)
                    return
            shutil.copyfile(self.path, temporary)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)

    def delete_tree(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path)

    @contextmanager
    def lease(self, holder: str) -> Iterator[Lease]:
        os.makedirs(self.parent.path, exist_ok=True)
        # The file stays: if it were removed, two builds could each lock a file of this name.
        with ExitStack() as held:
            try:
                descriptor = held.enter_context(locked(self.path, os.O_RDWR | os.O_CREAT))
            except BlockingIOError:
                other = self.read_bytes().decode(errors="replace") or "just starting"
                raise EnvironmentFailure(
                    f"Another build holds the lock {self.path}: {other}. "
                    "Wait for it, or stop it. The lock ends with its process."
                ) from None
            except OSError as error:
                if error.errno not in UNSUPPORTED:
                    raise
                raise unfit_mount(self.parent.path, "lock a file", error) from None
            os.ftruncate(descriptor, 0)
            os.write(descriptor, holder.encode(errors="replace"))
            yield Lease()
