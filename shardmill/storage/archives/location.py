"""Locations within an archive."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NoReturn, Self, cast

from shardmill.model.errors import UsageError
from shardmill.storage import locate
from shardmill.storage.archives.members import Held, Member
from shardmill.storage.archives.opened import Archive, open_archive
from shardmill.storage.archives.paths import MARK, archive_stem, split_inside
from shardmill.storage.location import Child, FileInfo, Location


def _info(member: Member) -> FileInfo | None:
    """The fingerprint is of the content, so it outlasts packing again, in any format."""
    is_file = member.held > Held.NOWHERE
    return FileInfo(member.size, f"{member.size}:crc{member.crc:08x}") if is_file else None


def inside(archive: Location, path: str = "") -> Location:
    """Returns a path within an archive. `..` leads out of it, as it does out of a folder."""
    path = posixpath.normpath(f"./{path}")
    if path.partition("/")[0] == "..":
        return locate((archive.parent / path[3:]).path)
    kind = LocalArchiveLocation if archive.is_local else ArchiveLocation
    return kind(archive.path + MARK + ("" if path == "." else f"/{path}"))


class ArchiveLocation(Location):
    """`photos.zip!` is the folder that unpacking gives, and `photos.zip!/cat/1.jpg` is in it."""

    def _split(self) -> tuple[str, str]:
        archive, path = split_inside(self.path) or ("", "")
        if "/." in f"/{path}" or "//" in path or path.endswith("/"):
            path = posixpath.normpath(f"/{path}").lstrip("/")
        return archive, path

    def _find(self) -> Member | None:
        archive, path = self._split()
        try:
            return open_archive(archive).index.find(path)
        except FileNotFoundError:
            return None

    def _file(self) -> tuple[Archive, Member]:
        name, path = self._split()
        archive = open_archive(name)
        member = archive.index.find(path)
        if member is None or member.held == Held.NOWHERE:
            raise FileNotFoundError(errno.ENOENT, "No such file in the archive", self.path)
        if member.held == Held.FOLDER:
            raise IsADirectoryError(errno.EISDIR, "Not an ordinary file", self.path)
        return archive, member

    @property
    def name(self) -> str:
        name = super().name
        return name if self._split()[1] else archive_stem(name.removesuffix(MARK)) or name

    @property
    def parent(self) -> Self:
        archive, path = self._split()
        return super().parent if path else cast(Self, locate(archive).parent)

    def info(self) -> FileInfo | None:
        return _info(member) if (member := self._find()) else None

    def is_dir(self) -> bool:
        return (member := self._find()) is not None and member.held == Held.FOLDER

    def children(self) -> Iterator[Child]:
        if self.is_dir():
            archive, path = self._split()
            for name, member in open_archive(archive).index.children(path):
                yield Child(name, member.held == Held.FOLDER, _info(member))

    def walk(self) -> Iterator[tuple[str, FileInfo]]:
        for name, is_dir, info in self.children():
            if is_dir:
                yield from ((f"{name}/{path}", own) for path, own in (self / name).walk())
            elif info:
                yield name, info

    def open(self) -> BinaryIO:
        archive, member = self._file()
        return archive.open(member)

    def read_bytes(self, limit: int | None = None) -> bytes:
        archive, member = self._file()
        if limit is not None and member.size > limit:
            raise OSError(errno.EFBIG, f"{member.size:,} bytes", self.path)
        return b"".join(archive.chunks(member))

    def read_range(self, start: int, length: int) -> bytes:
        archive, member = self._file()
        file, first = archive.place(member)
        length = min(length, member.size - start)
        return file.read_range(first + start, length) if length > 0 else b""

    def local_copy(self) -> AbstractContextManager[str]:
        archive, member = self._file()
        return nullcontext(archive.unpacked(member).path)

    def copy_to(self, target: Location, *, link: bool = False) -> None:
        archive, member = self._file()
        with target.writing() as path, open(path, "wb") as file:
            file.writelines(archive.chunks(member))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise UsageError(f"{self} lies in an archive, which is never written to. Give a folder.")

    writing = create = delete = delete_tree = lease = _refuse


class LocalArchiveLocation(ArchiveLocation):
    """Of an archive on a disk, which is looked through as freely as a folder there."""

    is_local = True
