"""The fast path for JPEG: a scaled, strict decode straight into an array."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass, field

import numpy as np
import simplejpeg

from shardmill.imaging import native
from shardmill.imaging.geometry import Size, turned
from shardmill.imaging.picture import RESIZES_FOUR_CHANNELS, Picture, Pixels
from shardmill.imaging.profiles import srgb_conversion
from shardmill.imaging.recipe import check_size
from shardmill.imaging.resample import reduction_for
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.image import ImageOptions

JPEG_START = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_APP1, _APP2, _PROGRESSIVE, _START_OF_SCAN = 0xE1, 0xE2, 0xC2, 0xDA
# Baseline, extended and progressive, all with Huffman coding: the frames that every decoder reads.
_COMMON_FRAMES = frozenset((0xC0, 0xC1, _PROGRESSIVE))
_FRAME = struct.Struct(">BHHB")
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')
_ORIENTATION_TAG = 0x0112
# Up to so many pixels, a fourth channel costs less than the copies that it saves.
_CACHED_PIXELS = 16_000_000 if native.IS_COMPILED else 500_000


@dataclass(slots=True)
class _Header:
    size: Size = (0, 0)
    components: int = 0
    orientation: int = 0
    profile: list[bytes] = field(default_factory=list)
    more_pictures: bool = False
    progressive: bool = False
    strays: list[slice] = field(default_factory=list)


def decode_jpeg(data: bytes, options: ImageOptions) -> Picture | None:
    """Returns the picture, no larger than `options` need, or None to leave the file to Pillow.

    Raises `Rejected` where pixels are missing or damaged, which Pillow would paint over.
    """
    header = _read_header(data)
    if header is None:
        return None
    orientation = header.orientation or 1
    size = turned(header.size, orientation)
    geometry = check_size(size, options)
    if header.strays:
        # The strict decoder stops at the first flaw, and would never reach one that matters.
        mended = bytearray(data)
        for stray in header.strays:
            mended[stray] = b"\xff" * (stray.stop - stray.start)
        data = bytes(mended)
    if header.components == 4:
        _decode(data, "CMYK", header.size, 8)
        return None

    grey = header.components == 1
    transform = None
    if header.profile:
        profile = b"".join(part[2:] for part in sorted(header.profile))
        transform = srgb_conversion(profile, "L" if grey else "RGB")
    storable = (
        geometry.unchanged
        and options.encoding == "jpeg"
        and header.components == options.channels
        and not (orientation != 1 or transform or header.more_pictures or header.strays)
    )
    reduction = reduction_for(geometry)
    if grey or (options.channels == 1 and not transform):
        colours = "GRAY"
    elif options.encoding != "jpeg" or options.fit == "pad":
        colours = "RGB"
    else:
        cached = storable or math.prod(size) <= _CACHED_PIXELS * reduction**2
        colours = "RGBA" if cached and RESIZES_FOUR_CHANNELS else "RGB"
    try:
        pixels = _decode(data, colours, header.size, reduction)
    except Rejected as rejected:
        if rejected.reason != Reason.TRUNCATED or header.progressive:
            raise
        # Some cameras leave out the end marker alone. If more is missing, this fails too.
        storable = False
        if (pixels := _decode(data + _END, colours, header.size, reduction)) is None:
            raise
    if pixels is None:
        return None
    turn = orientation
    return Picture(pixels, geometry, "jpeg", orientation, turn, reduction, storable, transform)


def _decode(data: bytes, colours: str, size: Size, reduction: int) -> Pixels | None:
    """Reads every coefficient. Returns None for a harmless flaw or an unusual kind of JPEG."""
    width, height = -(-size[0] // reduction), -(-size[1] // reduction)
    shape = height, width, 1 if colours == "GRAY" else len(colours)
    least = {"min_width": width, "min_height": height} if reduction > 1 else {}
    # libjpeg-turbo writes a row past the processor's caches if it starts at a multiple of 32 bytes.
    buffer = np.empty(4 + math.prod(shape), np.uint8)[4:]
    if _suits_extension(data) and native.compiled.decode_jpeg(data, reduction, buffer, shape):
        return buffer.reshape(shape[:2] if colours == "GRAY" else shape)
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, colours, buffer=buffer, **least)
    except ValueError as error:
        message = str(error)
        if "premature end" in message.lower():
            raise Rejected(Reason.TRUNCATED, "the JPEG's pixels end early") from None
        if any(damage in message for damage in ("bad Huffman code", "instead of RST")):
            raise Rejected(Reason.UNDECODABLE, f"the JPEG is damaged ({message})") from None
        return None
    if pixels.shape[:2] != (height, width):
        return None
    return pixels[:, :, 0] if colours == "GRAY" else pixels


def _suits_extension(data: bytes) -> bool:
    """libjpeg judges the segments, and says whether the components are luma and chroma."""
    try:
        return native.IS_COMPILED and simplejpeg.decode_jpeg_header(data)[2] in ("Gray", "YCbCr")
    except (ValueError, KeyError):  # the second for a subsampling that it has no name for
        return False


def _read_header(data: bytes) -> _Header | None:
    """Walks the segments before the pixels, in a tenth of the time that Pillow takes."""
    header = _Header()
    xmp_orientation = 0
    at, last = 2, len(data) - 4
    while at <= last:
        if data[at] != 0xFF or data[at + 1] == 0:
            stray, at = at, data.find(b"\xff", at + 1)
            if at < 0:
                break
            header.strays.append(slice(stray, at))
            continue
        if data[at + 1] == 0xFF:  # Any number of these may come before a marker.
            at += 1
            continue
        marker, start = data[at + 1], at + 4
        if marker == _START_OF_SCAN:
            header.orientation = header.orientation or xmp_orientation
            return header if min(header.size) and header.components in (1, 3, 4) else None
        at += 2 + (data[at + 2] << 8 | data[at + 3])
        if marker in _COMMON_FRAMES and start + _FRAME.size <= len(data):
            bits, height, width, header.components = _FRAME.unpack_from(data, start)
            if bits != 8:
                raise Rejected(Reason.UNSUPPORTED_FORMAT, f"the JPEG has {bits} bits a sample")
            header.size, header.progressive = (width, height), marker == _PROGRESSIVE
        elif marker == _APP1:
            if data.startswith(b"Exif\0", start):
                header.orientation = header.orientation or _exif_orientation(data[start + 6 : at])
            elif found := _XMP_ORIENTATION.search(data, start, at):
                xmp_orientation = int(found[1])
        elif marker == _APP2:
            if data.startswith(b"ICC_PROFILE\0", start):
                header.profile.append(data[start + 12 : at])
            elif data.startswith(b"MPF\0", start):
                header.more_pictures = True
    if data.endswith(_END):
        return None
    raise Rejected(Reason.TRUNCATED, "the JPEG ends before its pixels start")


def _exif_orientation(tiff: bytes) -> int:
    """Returns 1 to 8, or 0 for none. Damage elsewhere in the EXIF block does not matter."""
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (entries,) = struct.unpack_from(order + "H", tiff, directory)
        for at in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, at)
            if tag == _ORIENTATION_TAG:
                # The standard asks for a SHORT; some writers use a LONG.
                (value,) = struct.unpack_from(
                    order + ("I" if kind in (4, 9) else "H"), tiff, at + 8
                )
                return int(value) if value <= 8 else 0
    except struct.error:
        pass
    return 0
