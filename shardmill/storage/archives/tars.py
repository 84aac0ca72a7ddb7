"""One pass over a tar, compressed or not, which notices where it is cut short."""

from __future__ import annotations

import bz2
import gzip
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, BinaryIO, Self

from shardmill.model.errors import UsageError
from shardmill.storage.archives.members import Held, Member, NamedMember, check_expansion, damaged
from shardmill.storage.location import Location

_CHUNK = 1 << 20
_LONGEST_READ = 16 << 20


def _zstandard(stream: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


_UNPACKERS = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstandard,
}


class _Onward:
    """A stream as `tarfile` needs it. It never goes back, and never gives more than is allowed."""

    def __init__(self, stream: Any, file: Location, size: int) -> None:
        self._stream, self._file, self._size, self._position = stream, file, size, 0

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise damaged(self._file, "a header points backwards")
        while position > self._position and self.read(min(position - self._position, _CHUNK)):
            pass

    def read(self, length: int) -> bytes:
        if not 0 <= length <= _LONGEST_READ:  # Members are read in chunks, and headers whole.
            raise damaged(self._file, f"a header claims {length:,} bytes")
        try:
            data: bytes = self._stream.read(length)
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # The storage failed, not the data.
                raise
            raise damaged(self._file, error) from None
        self._position += len(data)
        check_expansion(self._file, self._size, self._position)
        return data


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a broken header, or none, for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        was_ended, archive.is_ended = getattr(archive, "is_ended", False), False
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            archive.is_ended = isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
            is_empty = isinstance(error, tarfile.EmptyHeaderError)  # type: ignore[attr-defined]
            if archive.is_ended or (was_ended and is_empty):
                raise
            how = "it has no end mark" if is_empty else f"{error} at byte {archive.offset:,}"
            raise tarfile.ReadError(how) from None


class TarStream:
    """The entries of a tar in order. Each one's content can be read until the next is asked for.

    Attributes:
        is_plain: Whether the offsets of the entries are those of the file.
    """

    def __init__(self, file: Location, stream: BinaryIO) -> None:
        self._file, info = file, file.info()
        self._size, self._unpacked = info.size if info else 0, 0
        head = stream.read(512)
        stream.seek(0)
        known = (unpack for start, unpack in _UNPACKERS.items() if head.startswith(start))
        unpack: Any = None if head[257:262] == b"ustar" else next(known, None)
        # An object store's client may have unpacked it already.
        self.is_plain = unpack is None and not isinstance(stream, gzip.GzipFile)
        onward: Any = _Onward(unpack(stream) if unpack else stream, file, self._size)
        with self._explained():
            # With `ignore_zeros` it reads tars that were joined, and on to the last checksum.
            self._tar: Any = tarfile.TarFile(
                fileobj=onward, tarinfo=_StrictHeader, ignore_zeros=True, encoding="utf-8"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            raise damaged(self._file, error) from None

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        with self._explained():
            while (header := self._tar.next()) is not None:
                self._tar.members.clear()  # It would keep them all.
                if header.size < 0:
                    raise damaged(self._file, f"a header claims {header.size:,} bytes")
                self._unpacked += header.size  # which for a sparse file is more than it takes
                check_expansion(self._file, self._size, self._unpacked)
                yield header

    def chunks(self, header: tarfile.TarInfo) -> Iterator[bytes]:
        with self._explained():
            content = self._tar.extractfile(header)
            while data := content.read(min(_CHUNK, header.size)):
                yield data


def _link_target(header: tarfile.TarInfo) -> str | None:
    """Returns what a link stands for, from the top of its archive."""
    if header.issym():
        return posixpath.join(posixpath.dirname(header.name), header.linkname)
    return header.linkname.lstrip("/") if header.islnk() else None


def list_tar(file: Location, copy: IO[bytes]) -> Iterator[NamedMember]:
    """Streams the entries, and adds to `copy` the content that cannot be read where it lies.

    A tar has no checksums of content, and its times are often all alike. So each member is read.
    """
    with file.open() as stream:
        tar = TarStream(file, stream)
        for header in tar:
            if not header.isreg():
                held = Held.FOLDER if header.isdir() else Held.NOWHERE
                link = _link_target(header)
                yield NamedMember(header.name, Member(held), link, is_hard_link=header.islnk())
                continue
            in_place, crc = tar.is_plain and not header.issparse(), 0
            place = (Held.TAR, header.offset_data) if in_place else (Held.COPY, copy.tell())
            for data in tar.chunks(header):
                crc = zlib.crc32(data, crc)
                if not in_place:
                    copy.write(data)
            yield NamedMember(header.name, Member(*place, header.size, crc))
