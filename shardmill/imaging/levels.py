"""What a file's header says of its grey levels, where Pillow would leave them to a guess."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

_BITS, _PHOTOMETRIC, _MAX, _COLOUR_MAP = 258, 262, 281, 320
_FORMAT, _SIGNED_MIN, _SIGNED_MAX = 339, 340, 341
_SIGNED, _FLOAT = 2, 3
_GAP = rb"(?:\s|#[^\r\n]*)+"
_NETPBM_MAX = re.compile(rb"P[2356]%b\d+%b\d+%b(\d+)" % (_GAP, _GAP, _GAP))
_JPEG2000_DEPTH = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Levels:
    """How to read an image that Pillow has decoded.

    Attributes:
        range: The values of black and white in deep grey, if the file states them.
        inverted: Whether the larger of them is black.
        unsigned: Whether 32-bit values that Pillow takes for negative are large.
        gain: What Pillow has multiplied the file's own values by.
    """

    range: tuple[float, float] | None = None
    inverted: bool = False
    unsigned: bool = False
    gain: float = 1


UNSTATED = Levels()


def with_black_as_zero(tiff: bytes) -> bytes | None:
    """Returns a deep or signed white-is-zero TIFF marked the other way; None for any other.

    Pillow inverts up to 8 unsigned bits itself. The rest it refuses, or reads as their negative.
    """
    order, is_big = "<" if tiff[:1] == b"I" else ">", b"+" in tiff[2:4]
    offset, counter, entry = ("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s")
    shorts, size = {}, struct.calcsize(order + entry)
    with suppress(struct.error, OverflowError):
        (start,) = struct.unpack_from(order + offset, tiff, 8 if is_big else 4)
        (entries,) = struct.unpack_from(order + counter, tiff, start)
        for number in range(min(entries, 1000)):
            at = start + struct.calcsize(counter) + number * size
            tag, kind, length, value = struct.unpack_from(order + entry, tiff, at)
            if kind == 3 and length == 1:
                shorts[tag] = struct.unpack_from(order + "H", value)[0], at + size - len(value)
    bits, form = (shorts.get(tag, (1, 0))[0] for tag in (_BITS, _FORMAT))
    sense, at = shorts.get(_PHOTOMETRIC, (1, 0))
    if sense or (bits <= 8 and form != _SIGNED):
        return None
    return tiff[:at] + struct.pack(order + "H", 1) + tiff[at + 2 :]


def stated_levels(image: Image.Image, data: bytes, *, inverted: bool) -> Levels:
    """A depth of 16 bits states nothing, since sensors of any depth write such files."""
    if image.format == "TIFF":
        return _tiff_levels(image, inverted)
    is_deep = image.mode[0] == "I"
    if image.format == "PPM" and (match := _NETPBM_MAX.match(data)):
        gain = (65535 if is_deep else 255) / int(match[1])
        return Levels((0, 65535) if is_deep and gain > 1 else None, gain=gain)
    if image.format == "JPEG2000" and is_deep and (match := _JPEG2000_DEPTH.search(data)):
        # Pillow moves the bits to the top, and signed values up by half the range.
        bits = (match[1][0] & 0x7F) + 1
        gain = 1 << max(16 - bits, 0)
        return Levels((0, 65536 - gain) if match[1][0] != 15 else None, gain=gain)
    if image.format == "PNG" and is_deep and (at := data.find(b"\0\0\0\1sBIT", 0, 4096)) > 0:
        return Levels((0, 65535) if data[at + 8] < 16 else None)  # they were scaled up to 16
    return UNSTATED


def _tiff_levels(image: Image.Image, inverted: bool) -> Levels:
    tags = image.getexif()

    def first(tag: int) -> float | None:
        value = tags.get(tag)
        value = value[0] if isinstance(value, tuple) and value else value
        return value if isinstance(value, int | float) and np.isfinite(value) else None

    bits, form = int(first(_BITS) or 1), first(_FORMAT)
    colours = tags.get(_COLOUR_MAP)
    if image.mode in ("P", "PA") and isinstance(colours, tuple) and 0 < max(colours) < 256:
        # The standard has 16-bit entries. Some writers give 8, and libtiff accepts them.
        image.putpalette(np.array(colours, np.uint8).reshape(3, -1).T.tobytes())
    if image.mode == "L" and form == _SIGNED:
        image.paste(image.point(lambda value: value ^ (0x7F if inverted else 0x80)))
    if image.mode[0] not in "IF":
        return Levels(gain=255 / (2**bits - 1)) if image.mode == "L" and bits < 8 else UNSTATED
    low, high = first(_SIGNED_MIN) or 0, first(_SIGNED_MAX) or first(_MAX)
    if high in (None, 65535) and not low:
        high = 2**bits - 1 if bits < 16 else None
    stated = (low, high) if high is not None and high > low else None
    return Levels(stated, inverted, unsigned=bits == 32 and form not in (_SIGNED, _FLOAT))
