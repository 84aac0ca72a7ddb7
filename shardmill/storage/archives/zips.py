"""A zip's directory as a stream, and its members by their offsets.

`zipfile` holds the whole directory, at over 400 bytes for an entry, in each process that opens it.
The layout is that of PKWARE's APPNOTE, section 4.3.
"""

from __future__ import annotations

import bz2
import errno
import lzma
import posixpath
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from shardmill.storage.archives.members import (
    Held,
    Member,
    NamedMember,
    check_expansion,
    damaged,
    unusable,
)
from shardmill.storage.location import Location

STORED, _DEFLATE, _BZIP2, _LZMA = 0, 8, 12, 14
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_END, _END64 = struct.Struct("<4sH6xLL2x"), struct.Struct("<4s12xL20xQQ")
_ENTRY, _LOCAL = struct.Struct("<4sxB2xHH4xLLLHHH4xLL"), struct.Struct("<4s22xHH")
_LOCATOR = 20  # the bytes between the two ends
_LONGEST_TAIL = _END64.size + _LOCATOR + _END.size + 0xFFFF
_IN_ZIP64, _ZIP64, _UNICODE_NAME = 0xFFFFFFFF, 0x0001, 0x7075
_UNIX, _ENCRYPTED, _UTF8 = 3, 0x1, 0x800
_USUAL_HEADER, _CHUNK, _LONGEST_LINK = 512, 1 << 20, 4096


def list_zip(file: Location, size: int) -> Iterator[NamedMember]:
    """Streams the entries. Raises `UsageError` unless all of them can be unpacked."""
    unpacked = 0
    with file.open() as stream:
        start, stop, shift = _directory(file, stream, size)
        while start < stop:
            head = stream.read(_ENTRY.size)
            if len(head) < _ENTRY.size or not head.startswith(b"PK\1\2"):
                raise damaged(file, "its list of files is broken")
            _, system, flags, method, crc, packed, whole, *sizes, mode, at = _ENTRY.unpack(head)
            raw, extra, _ = map(stream.read, sizes)
            start += _ENTRY.size + sum(sizes)
            fields = dict(_fields(extra)) if extra else {}
            if _IN_ZIP64 in (whole, packed, at):
                whole, packed, at = _widened(file, [whole, packed, at], fields.get(_ZIP64, b""))
            name = _name(raw, flags, fields.get(_UNICODE_NAME, b""))
            name = name if system == _UNIX else name.replace("\\", "/")
            if name.endswith("/"):
                yield NamedMember(name, Member(Held.FOLDER))
                continue
            _check_method(file, name, flags, method)
            check_expansion(file, size, unpacked := unpacked + whole)
            if at + shift + packed > size:
                raise damaged(file, f"{name} lies past its end")
            member = Member(Held.ZIP, at + shift, whole, crc, packed, method)
            if system == _UNIX and stat.S_ISLNK(mode >> 16):
                yield NamedMember(name, Member(Held.NOWHERE), _link(file, name, member))
            else:
                is_guessed = not name.isascii() and name == raw.decode("cp437").replace("\\", "/")
                yield NamedMember(name, member, is_guessed=is_guessed)


def _directory(file: Location, stream: BinaryIO, size: int) -> tuple[int, int, int]:
    """Seeks the directory. Returns its start and stop, and the bytes that precede the zip."""
    before = stream.seek(max(size - _LONGEST_TAIL, 0))
    tail = stream.read()
    at = tail.rfind(b"PK\5\6", 0, max(len(tail) - _END.size + 4, 0))
    if at < 0:
        raise damaged(file, "the list of files at its end is missing")
    _, disk, length, stated = _END.unpack_from(tail, at)
    if (wide := at - _LOCATOR - _END64.size) >= 0 and tail.startswith(b"PK\6\6", wide):
        (_, disk, length, stated), at = _END64.unpack_from(tail, wide), wide
    if disk:
        remedy = "Join them with `zip -s 0 FIRST.zip --out WHOLE.zip`."
        raise unusable(file, "is the last part of a zip in several files", remedy)
    start = before + at - length
    if start < stated:
        raise damaged(file, "bytes are missing before its list of files")
    stream.seek(start)
    return start, start + length, start - stated


def _fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        yield kind, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _widened(file: Location, numbers: list[int], field: bytes) -> list[int]:
    wide = list(struct.unpack_from(f"<{len(field) // 8}Q", field))
    if len(wide) < numbers.count(_IN_ZIP64):
        raise damaged(file, "its list of files lacks a size")
    return [wide.pop(0) if number == _IN_ZIP64 else number for number in numbers]


def _name(raw: bytes, flags: int, field: bytes) -> str:
    if field[1:5] == zlib.crc32(raw).to_bytes(4, "little"):
        return field[5:].decode(errors="surrogateescape")
    try:
        return raw.decode()  # macOS writes UTF-8 without saying so
    except UnicodeDecodeError:
        return raw.decode(errors="surrogateescape") if flags & _UTF8 else raw.decode("cp437")


def _check_method(file: Location, name: str, flags: int, method: int) -> None:
    if flags & _ENCRYPTED:
        remedy = "Unpack it with its password, and give the folder."
        raise unusable(file, f"is encrypted, or at least {name} in it", remedy)
    if method not in (STORED, _DEFLATE, _BZIP2, _LZMA):
        by = _OTHER_METHODS.get(method, f"method {method}")
        remedy = "Unpack it, as `7z x` can, and give the folder."
        raise unusable(file, f"has {name} compressed by {by}, which cannot be read", remedy)


def _link(file: Location, name: str, member: Member) -> str | None:
    if member.size > _LONGEST_LINK:
        return None
    target = b"".join(unzipped(file, member)).decode(errors="surrogateescape")
    return posixpath.join(posixpath.dirname(name), target)


def content_start(file: Location, member: Member) -> int:
    return member.offset + _header_length(file, file.read_range(member.offset, _LOCAL.size))


def _header_length(file: Location, head: bytes) -> int:
    if len(head) < _LOCAL.size or not head.startswith(b"PK\3\4"):
        raise OSError(errno.EINVAL, "Damaged in its archive", file.path)
    _, name, extra = _LOCAL.unpack_from(head)
    return int(_LOCAL.size + name + extra)


def _packed(file: Location, member: Member) -> Iterator[bytes]:
    """A small member takes one read, with its header."""
    head = file.read_range(member.offset, _USUAL_HEADER + min(member.packed, 16 * _CHUNK))
    skipped = _header_length(file, head)
    yield (first := head[skipped : skipped + member.packed])
    start = member.offset + skipped
    for done in range(len(first), member.packed, 16 * _CHUNK):
        yield file.read_range(start + done, min(16 * _CHUNK, member.packed - done))


def unzipped(file: Location, member: Member) -> Iterator[bytes]:
    """Streams a member, unchecked. It stops soon after the size that the directory states."""
    chunks = _packed(file, member)
    try:
        if member.method == STORED:
            yield from chunks
        elif member.method == _DEFLATE:
            yield from _inflated(chunks, member.size)
        elif member.method == _BZIP2:
            yield bz2.BZ2Decompressor().decompress(b"".join(chunks), member.size + 1)
        else:  # A .lzma file has the same properties, and then its size.
            data = b"".join(chunks)
            alone = data[4:9] + b"\xff" * 8 + data[9:]
            yield lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(alone, member.size)
    except (zlib.error, lzma.LZMAError) as error:
        raise OSError(errno.EINVAL, f"Damaged in its archive ({error})", file.path) from None


def _inflated(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for chunk in chunks:
        while size >= 0 and not inflater.eof and (data := inflater.decompress(chunk, 16 * _CHUNK)):
            yield data
            chunk, size = inflater.unconsumed_tail, size - len(data)
