"""Reading the TFRecord container without Beam or TensorFlow, with the place of any damage."""

from __future__ import annotations

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import google_crc32c

from shardmill.storage import Location

OVERHEAD = 16  # the length and its checksum before a record, and its own checksum after it
_HEADER = struct.Struct("<QI")
_MAX_RECORD = 2**31  # protobuf's own limit


class DamagedRecord(Exception):
    """A record cannot be read. Its offset counts uncompressed bytes.

    `length` is that of its content, where the next record can still be found.
    """

    def __init__(self, offset: int, cause: str, length: int | None = None) -> None:
        super().__init__(offset, cause, length)
        self.length = length
        self.offset = offset
        self.cause = cause

    def __str__(self) -> str:
        return f"at byte {self.offset:,}: {self.cause}"


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def starts_a_record(head: bytes) -> bool:
    """Whether `head` begins with a record's length and that length's checksum."""
    return len(head) >= _HEADER.size and _HEADER.unpack_from(head)[1] == _masked_crc(head[:8])


def read_record(file: BinaryIO, offset: int, most: int = _MAX_RECORD) -> bytes | None:
    """Returns the checked record at `offset`, where `file` must stand; None at the end."""
    try:
        header = file.read(_HEADER.size)
        if not header:
            return None
        if len(header) < _HEADER.size:
            raise DamagedRecord(offset, "the file ends inside a record")
        length = _HEADER.unpack(header)[0]
        if not starts_a_record(header) or length > _MAX_RECORD:
            raise DamagedRecord(offset, "the record's length fails its checksum")
        if length > most:
            raise DamagedRecord(offset, f"the record has {length:,} bytes; the limit is {most:,}")
        record, checksum = file.read(length), file.read(4)
    except EOFError:
        raise DamagedRecord(offset, "the compressed file ends early") from None
    except (zlib.error, gzip.BadGzipFile) as error:
        raise DamagedRecord(offset, f"the compressed data is damaged ({error})") from None
    if len(checksum) < 4:
        raise DamagedRecord(offset, "the file ends inside a record")
    if int.from_bytes(checksum, "little") != _masked_crc(record):
        raise DamagedRecord(offset, "the record fails its checksum", length)
    return record


def unframed(framed: bytes, offset: int) -> bytes:
    """Returns the checked record within `framed`, which is all of it and was read at `offset`."""
    record = read_record(io.BytesIO(framed), offset)
    if record is None:
        raise DamagedRecord(offset, "the file ends before this record")
    if len(record) + OVERHEAD != len(framed):
        raise DamagedRecord(offset, "the record has another length than the index says")
    return record


def read_records(file: BinaryIO, most: int = _MAX_RECORD) -> Iterator[tuple[int, bytes]]:
    """Yields each record after its offset. Raises `DamagedRecord` at the first bad one."""
    offset = 0
    while (record := read_record(file, offset, most)) is not None:
        yield offset, record
        offset += len(record) + OVERHEAD


@contextmanager
def open_shard(shard: Location, compression: str) -> Iterator[BinaryIO]:
    """Opens a shard as its uncompressed bytes. `compression` is `none` or `gzip`."""
    with shard.open() as file:
        if compression == "none":
            yield file
        else:
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield cast(BinaryIO, unpacked)


def frame(record: bytes) -> bytes:
    """Returns a record as a file holds it."""
    length = len(record).to_bytes(8, "little")
    header = _HEADER.pack(len(record), _masked_crc(length))
    return b"".join([header, record, _masked_crc(record).to_bytes(4, "little")])
