"""Which images of a new shard were decoded when an earlier version was validated.

Writing leaves a scratch file with a mark for each record, in order. Validation decodes every image
that does not have its record's mark.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import BinaryIO

_MARK = struct.Struct("<32sqq")


def image_mark(sha256: bytes, height: int, width: int) -> bytes:
    return _MARK.pack(sha256, height, width)


def write_marks(file: BinaryIO, records: int, marks: Mapping[int, bytes]) -> None:
    """Appends those of some records, of which the ones that are not in `marks` get zeros."""
    none = bytes(_MARK.size)
    file.write(b"".join([marks.get(place, none) for place in range(records)]))


def read_marks(file: BinaryIO, records: int) -> dict[int, bytes]:
    """Returns the marks of the next so many records, by their place among those."""
    marks = enumerate(_MARK.iter_unpack(file.read(records * _MARK.size)))
    return {place: image_mark(*mark) for place, mark in marks if mark[1]}
