"""The archives that this process has open, each with its index and any unpacked copy.

Those lie in a folder under TMPDIR, which the first process of a machine fills and the last one
removes. The workers of a cluster are spared even that: the driver shares its own.
"""

from __future__ import annotations

import errno
import hashlib
import io
import json
import os
import threading
import time
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import BinaryIO

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import locate
from shardmill.storage.access import SHARED_ARCHIVES
from shardmill.storage.archives.index import Index, write_index
from shardmill.storage.archives.members import Held, Member, unusable
from shardmill.storage.archives.tars import list_tar
from shardmill.storage.archives.window import Window
from shardmill.storage.archives.zips import STORED, content_start, list_zip, unzipped
from shardmill.storage.location import FileInfo, Location
from shardmill.storage.scratch import common_folder, in_turn

_INDEX, _COPY = "index", "copy"
_BELIEVED_SECONDS = 10  # how long the file is taken to be the same, since a worker may live long
_MOST_IN_MEMORY = _CHUNK = 16 << 20

_open: dict[str, Archive] = {}
_opening = threading.RLock()  # an archive may lie in another


def open_archive(path: str, *, anew: bool = False) -> Archive:
    """Raises `UsageError` for an archive that cannot be read. With `anew`, looks for a change."""
    archive = _open.get(path)
    if archive and not anew and time.monotonic() < archive.believed_until:
        return archive
    with _opening:
        file = locate(path)
        if (info := file.info()) is None:
            raise FileNotFoundError(errno.ENOENT, "No such archive", path)
        version = (path, info.fingerprint, _shared_folders().get(f"{path} {info.fingerprint}"))
        if (archive := _open.get(path)) is None or archive.version != version:
            archive = _open[path] = Archive(file, info, version)
        archive.believed_until = time.monotonic() + _BELIEVED_SECONDS
        return archive


def close_archives() -> None:
    """Frees the temporary files, as soon as nothing reads them."""
    _open.clear()
    os.environ.pop(SHARED_ARCHIVES, None)


def _shared_folders() -> dict[str, str]:
    folders: dict[str, str] = json.loads(os.environ.get(SHARED_ARCHIVES) or "{}")
    return folders


class Archive:
    """An archive as it was when it was opened.

    `version` is its path, its fingerprint, and the folder in which a driver shares it, if any.
    """

    def __init__(self, file: Location, info: FileInfo, version: tuple[str, str, str | None]):
        self.file, self.version, self.believed_until = file, version, 0.0
        path, fingerprint, shared = version
        self._shared_as = f"{path} {fingerprint}"
        with ExitStack() as stack:
            name = hashlib.sha256(ascii(version).encode()).hexdigest()[:32]
            self._folder = locate(stack.enter_context(common_folder(name)))
            self._copy = (locate(shared) if shared else self._folder) / _COPY
            with in_turn(self._folder.path):
                if shared and not (self._folder / _INDEX).is_file():
                    (locate(shared) / _INDEX).copy_to(self._folder / _INDEX, link=True)
                elif not (self._folder / _INDEX).is_file():
                    self._list(info.size)
            self.index = Index((self._folder / _INDEX).path)
            stack.callback(self.index.close)
            weakref.finalize(self, stack.pop_all().close)

    def _list(self, size: int) -> None:
        file = self.file
        try:
            with file.open() as stream:
                head = stream.read(512)
            is_tar = head[257:262] == b"ustar"
            is_zip = head.startswith(b"PK") or file.name.lower().endswith(".zip")
            if not head or head.lstrip().startswith((b"<", b"version https://git-lfs")):
                what = "a web page or a pointer, and no archive" if head else "empty"
                raise unusable(file, f"is {what}", "Download it again.")
            with (
                (self._folder / _INDEX).writing(durable=False) as index,
                open(self._copy.path, "wb") as copy,
            ):
                entries = list_zip(file, size) if is_zip and not is_tar else list_tar(file, copy)
                write_index(index, file, entries)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise EnvironmentFailure(
                    f"There is no room to unpack {file} in {self._folder.parent}. Free some "
                    "space, or set TMPDIR to a folder that has more."
                ) from None
            cause = f"cannot be read: {error.strerror or error}"
            raise unusable(file, cause, "Make it readable, or copy it again.") from None

    def share(self, folder: Location) -> None:
        """Puts the index and the unpacked copy where a cluster's workers will look for them."""
        if self._shared_as not in (shared := _shared_folders()):
            folder /= self._folder.name
            self._copy.copy_to(folder / _COPY, link=True)
            (self._folder / _INDEX).copy_to(folder / _INDEX, link=True)
            os.environ[SHARED_ARCHIVES] = json.dumps(shared | {self._shared_as: folder.path})

    def chunks(self, member: Member) -> Iterator[bytes]:
        """Streams a member, and raises `OSError` at its end unless it was as the index says."""
        size = crc = 0
        for data in unzipped(self.file, member) if member.held == Held.ZIP else self._plain(member):
            size, crc = size + len(data), zlib.crc32(data, crc)
            yield data
        if (size, crc) != (member.size, member.crc):
            raise OSError(errno.EINVAL, "Damaged in its archive (wrong checksum)", self.file.path)

    def _plain(self, member: Member) -> Iterator[bytes]:
        file, start = self.place(member)
        for done in range(0, member.size, _CHUNK):
            yield file.read_range(start + done, min(_CHUNK, member.size - done))

    def place(self, member: Member) -> tuple[Location, int]:
        """Returns a file that has the member's plain bytes, and where they start."""
        if member.held != Held.ZIP:
            return self._copy if member.held == Held.COPY else self.file, member.offset
        if member.method == STORED:
            return self.file, content_start(self.file, member)
        return self.unpacked(member), 0

    def unpacked(self, member: Member) -> Location:
        """Returns a local file with a member's content, which lasts as long as the index."""
        target = self._folder / f"member-{member.held:d}-{member.offset}-{member.size}"
        with nullcontext() if target.is_file() else in_turn(self._folder.path):
            if not target.is_file():
                with target.writing(durable=False) as path, open(path, "wb") as file:
                    file.writelines(self.chunks(member))
        return target

    def open(self, member: Member) -> BinaryIO:
        """Raises `OSError` if a zip's member fails its checksum, whichever part is then read."""
        if member.size <= _MOST_IN_MEMORY:
            return io.BufferedReader(io.BytesIO(b"".join(self.chunks(member))))
        sound = self._folder / f"sound-{member.offset}"
        if member.held == Held.ZIP and member.method == STORED and not sound.is_file():
            deque(self.chunks(member), maxlen=0)  # the others are checked as they are unpacked
            sound.write_bytes(b"")
        file, start = self.place(member)
        return io.BufferedReader(Window(file.open(), start, member.size))
