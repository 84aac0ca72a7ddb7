"""Carries the class of each colour within a painted mask, so that only a decoder need open it.

The legend is a private chunk after the PNG's header. It is thus part of the mask's fingerprint,
and a change to it rebuilds the mask. No image library is imported.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Mapping

_KIND = b"clId"
_AFTER_HEADER = 33
_ENTRY = struct.Struct(">IB")


def with_legend(png: bytes, ids: Mapping[int, int]) -> bytes:
    """Returns the PNG with the class id of each colour, given as red << 16 | green << 8 | blue."""
    if not png.startswith(b"\x89PNG"):
        return png
    entries = b"".join(_ENTRY.pack(*entry) for entry in sorted(ids.items()))
    checksum = zlib.crc32(_KIND + entries)
    chunk = len(entries).to_bytes(4) + _KIND + entries + checksum.to_bytes(4)
    return png[:_AFTER_HEADER] + chunk + png[_AFTER_HEADER:]


def legend_of(data: bytes) -> dict[int, int]:
    """Returns what `with_legend` put into a file. Empty for any other."""
    start = _AFTER_HEADER + 8
    if data[start - 4 : start] != _KIND:
        return {}
    entries = data[start : start + int.from_bytes(data[_AFTER_HEADER : start - 4])]
    return {} if len(entries) % _ENTRY.size else dict(_ENTRY.iter_unpack(entries))
