"""Carries the class of each colour within a painted mask, so that only a decoder need open it.

The legend is put among the mask's own bytes. It is thus part of the mask's fingerprint, and a
change to it rebuilds the mask. No image library is imported.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Mapping

_KIND = b"clId"
_PNG_HEADER = 33
_ENTRY = struct.Struct(">IB")


def with_legend(mask: bytes, ids: Mapping[int, int]) -> bytes:
    """Returns the file with the class id of each colour, given as red << 16 | green << 8 | blue."""
    entries = b"".join(_ENTRY.pack(*entry) for entry in sorted(ids.items()))
    chunk = len(entries).to_bytes(4) + _KIND + entries + zlib.crc32(_KIND + entries).to_bytes(4)
    at = _place(mask)
    return mask[:at] + chunk + mask[at:]


def without_legend(data: bytes) -> tuple[bytes, dict[int, int]]:
    """Returns what `with_legend` was given. Any other file has an empty legend."""
    at = _place(data)
    length = int.from_bytes(data[at : at + 4])
    if data[at + 4 : at + 8] != _KIND or length % _ENTRY.size or length > len(data) - at - 12:
        return data, {}
    entries = data[at + 8 : at + 8 + length]
    return data[:at] + data[at + 12 + len(entries) :], dict(_ENTRY.iter_unpack(entries))


def _place(mask: bytes) -> int:
    """In a PNG it is a private chunk, where the fingerprints of earlier builds have it."""
    return _PNG_HEADER if mask.startswith(b"\x89PNG") else 0
