"""A file or folder, on a disk or in an object store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, NamedTuple, Self


class FileInfo(NamedTuple):
    """`fingerprint` changes whenever the file does: its size, and its time or version tag."""

    size: int
    fingerprint: str


class Child(NamedTuple):
    """An entry of a folder. `info` is there where the listing gave it for free."""

    name: str
    is_dir: bool
    info: FileInfo | None = None


class Lease:
    """The right to write to an OUTPUT. On a disk it holds for as long as its process lives."""

    def confirm(self) -> None:
        """Raises `EnvironmentFailure` if another build may have taken over."""


@dataclass(frozen=True)
class Location(ABC):
    """A path. Made by `locate`; cheap, hashable and picklable.

    A fault of one file raises `FileNotFoundError`, `PermissionError` or another `OSError`, wherever
    it lies. Storage that stays down after retries, bad credentials and a missing bucket raise
    `EnvironmentFailure`, so that they never pass for a bad image.
    """

    path: str
    is_local: ClassVar[bool] = False

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> Self:
        """The folder above. A root is its own parent."""
        above = self.path.rstrip("/").rpartition("/")[0]
        return self if above.endswith(":/") else type(self)(above or "/")

    @abstractmethod
    def info(self) -> FileInfo | None:
        """Returns None unless this is a file."""

    def is_file(self) -> bool:
        return self.info() is not None

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def children(self) -> Iterator[Child]:
        """Streams a folder's entries, in no order. A folder that does not exist has none."""

    @abstractmethod
    def walk(self) -> Iterator[tuple[str, FileInfo]]:
        """Streams every file below a folder, by relative path. Follows no link to a folder."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """Opens the file for buffered, seekable reading."""

    @abstractmethod
    def read_bytes(self, limit: int | None = None) -> bytes:
        """Returns the file. One larger than `limit` raises `OSError(errno.EFBIG)` unread."""

    @abstractmethod
    def read_range(self, start: int, length: int) -> bytes:
        """Returns these bytes of the file and reads no others. At its end they may be fewer."""

    def uncache(self, start: int, stop: int) -> None:  # noqa: B027 - only a disk has a cache
        """Says that these bytes will not be read again soon, so that their memory can be reused."""

    @abstractmethod
    def local_copy(self) -> AbstractContextManager[str]:
        """Gives a local path with this file's bytes, for libraries that read nothing else."""

    @abstractmethod
    def writing(self, *, durable: bool = True) -> AbstractContextManager[str]:
        """Gives a local path to write to. On success it becomes this file, whole.

        Folders are made as needed. Two writers at once leave one's file, never a mixture. A file
        that no later build reads need not be `durable`, which spares the wait for the disk.
        """

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as temporary, open(temporary, "wb") as file:
            file.write(data)

    @abstractmethod
    def create(self, data: bytes) -> None:
        """Like `write_bytes`, but raises `FileExistsError` rather than replace a file."""

    @abstractmethod
    def copy_to(self, target: Location, *, link: bool = False) -> None:
        """Copies the file. With `link`, the two may share their storage."""

    @abstractmethod
    def delete(self) -> None:
        """Removes the file, if it exists."""

    @abstractmethod
    def delete_tree(self) -> None:
        """Removes the folder and everything in it, if it exists."""

    @abstractmethod
    def lease(self, holder: str) -> AbstractContextManager[Lease]:
        """Holds this file as a lock, which ends by itself if the process dies.

        Raises `EnvironmentFailure`, naming the other `holder`, if it is held already.
        """
