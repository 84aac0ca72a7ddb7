"""PNG's chunks: checking their checksums, and a short way to the pixels of a plain file."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyspng
from PIL import Image

from shardmill.imaging import native
from shardmill.imaging.picture import Picture, Pixels
from shardmill.imaging.recipe import check_size
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.image import ImageOptions

if native.IS_COMPILED:
    import deflate

PNG_START = b"\x89PNG\r\n\x1a\n"
# Where a PNG states its bits for each sample. Its colour type follows.
PNG_DEPTH = 24

# The name and the whole bytes of a chunk.
PngChunk = tuple[bytes, memoryview]

_CHUNK_START = struct.Struct(">I4s")
_HEADER = struct.Struct(">I4sII5sI")
_AFTER_HEADER = len(PNG_START) + _HEADER.size
_CHECKSUM_OF_IDAT = zlib.crc32(b"IDAT")
# By the header's depth, colour type, compression, filter and interlacing.
_PLAIN_LAYOUTS = frozenset(bytes([8, colour_type, 0, 0, 0]) for colour_type in (0, 2, 4, 6))
_END = b"\0\0\0\0IEND\xaeB`\x82"
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by colour type
# The first column and row of each pass of an interlaced file, and its steps across and down.
_ADAM7 = [
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4),
    (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2),
]  # fmt: skip
_INFLATED_AT_ONCE = 8192  # bytes, which become at most 8 MB
_MOST_SURPLUS = 1 << 20
_NEEDED = frozenset((b"IHDR", b"PLTE", b"IDAT", b"tRNS"))
# These change nothing in what Pillow shows.
_IDLE = frozenset((b"bKGD", b"cHRM", b"gAMA", b"pHYs", b"sBIT", b"sRGB", b"tIME"))
_TEXTS = frozenset((b"tEXt", b"zTXt", b"iTXt"))
# The keywords of text that may hold an orientation.
ORIENTATION_KEYS = frozenset(("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"))
_ORIENTATION_TEXTS = tuple(key.encode() for key in ORIENTATION_KEYS)


def sound_chunks(data: bytes) -> list[PngChunk]:
    """Returns the chunks whose checksums hold. Pillow checks none over the pixels."""
    view, chunks, at = memoryview(data), [], len(PNG_START)
    kind, has_pixels = b"", False
    while kind != b"IEND" and at + 8 <= len(data):
        length, kind = _CHUNK_START.unpack_from(data, at)
        end = at + 12 + length
        if end > len(data):
            if kind in _NEEDED or not has_pixels:
                raise Rejected(Reason.TRUNCATED, "the PNG ends in the middle of a chunk")
            break
        if zlib.crc32(view[at + 4 : end - 4]) == int.from_bytes(data[end - 4 : end]):
            chunks.append((kind, view[at:end]))
        elif kind in _NEEDED:
            raise Rejected(
                Reason.UNDECODABLE, f"the PNG's {kind.decode()} chunk fails its checksum"
            )
        has_pixels |= kind == b"IDAT"
        at = end
    if not has_pixels:
        reason = Reason.UNDECODABLE if kind == b"IEND" else Reason.TRUNCATED
        raise Rejected(reason, "the PNG holds no pixels")
    return chunks


def joined(chunks: list[PngChunk]) -> bytes:
    """Returns the file that has these chunks."""
    return b"".join([PNG_START, *(chunk for _, chunk in chunks)])


def is_idle(kind: bytes, chunk: bytes | memoryview) -> bool:
    """Whether a chunk is best left out. Pillow would obey a text named `transparency`."""
    if kind in _TEXTS:
        return not bytes(chunk[8:40]).startswith(_ORIENTATION_TEXTS)
    return kind in _IDLE


def decode_plain(data: bytes, options: ImageOptions, most_pixels: int) -> Picture | None:
    """Returns a sound 8-bit image, with any alpha, or None to leave the file to Pillow."""
    shape = plain_shape(data)
    if shape is None or shape[0] * shape[1] > most_pixels or not (stream := _plain_stream(data)):
        return None
    geometry = check_size((shape[1], shape[0]), options)
    stack = _unpacked(data[:_AFTER_HEADER], [stream], shape)
    return None if stack is None else Picture(stack[0], geometry, "png")


def decode_alike(files: Sequence[bytes]) -> Pixels | None:
    """Returns their pixels as one array, if all are plain and have the same header."""
    shape, header = plain_shape(files[0]), files[0][:_AFTER_HEADER]
    streams = [_plain_stream(data) if data.startswith(header) else b"" for data in files]
    return _unpacked(header, streams, shape) if shape and all(streams) else None


def _plain_stream(data: bytes) -> bytes:
    """Returns the packed pixels, or nothing unless they are sound and all else is idle."""
    at, last, parts, after = _AFTER_HEADER, len(data) - len(_END), [], 0
    while at < last:
        length, kind = _CHUNK_START.unpack_from(data, at)
        if not (kind == b"IDAT" and after in (0, at)) and not is_idle(kind, data[at : at + 40]):
            return b""
        start, at = at, at + 12 + length
        if kind == b"IDAT":
            parts.append(part := data[start + 8 : at - 4])
            if zlib.crc32(part, _CHECKSUM_OF_IDAT).to_bytes(4) != data[at - 4 : at]:
                return b""
            after = at
    return b"".join(parts) if at == last and data.endswith(_END) else b""


def _unpacked(header: bytes, streams: list[bytes], shape: tuple[int, int, int]) -> Pixels | None:
    """Returns a picture for each stream, or None if any is damaged."""
    size = math.prod(shape) + shape[0]  # each row starts with its filter
    if not native.IS_COMPILED:
        with suppress(zlib.error, RuntimeError):
            pictures = [_by_libspng(header, stream, size) for stream in streams]
            return np.array(pictures) if len(pictures) > 1 else pictures[0][None]
        return None
    stack = np.empty((len(streams), *(shape if shape[2] > 1 else shape[:2])), np.uint8)
    with suppress(deflate.DeflateError):
        rows = map(deflate.zlib_decompress, streams, repeat(size))
        return stack if all(map(native.compiled.unfilter_png, rows, stack, repeat(shape))) else None
    return None


def _by_libspng(header: bytes, stream: bytes, size: int) -> Pixels:
    """It is given the rows unpacked, since its own inflater passes some damaged streams."""
    inflater = zlib.decompressobj()
    if len(rows := inflater.decompress(stream, size + 1)) != size or not inflater.eof:
        raise zlib.error
    body = b"IDAT" + zlib.compress(rows, 0)
    chunk = (len(body) - 4).to_bytes(4), body, zlib.crc32(body).to_bytes(4)
    pixels: Pixels = pyspng.load(b"".join([header, *chunk, _END]))
    return pixels


def plain_shape(data: bytes) -> tuple[int, int, int] | None:
    """Returns the height, width and channels that a file's header states, if it is a plain PNG."""
    return _stated_shape(data[:_AFTER_HEADER])


@lru_cache(maxsize=256)
def _stated_shape(start: bytes) -> tuple[int, int, int] | None:
    if len(start) < _AFTER_HEADER or not start.startswith(PNG_START):
        return None
    size, kind, width, height, layout, checksum = _HEADER.unpack_from(start, len(PNG_START))
    is_sound = (size, kind) == (13, b"IHDR") and zlib.crc32(start[12:-4]) == checksum
    is_plain = is_sound and layout in _PLAIN_LAYOUTS and width and height
    return (height, width, _SAMPLES[layout[1]]) if is_plain else None


def check_rows(chunks: list[PngChunk], image: Image.Image) -> None:
    """Raises `Rejected` unless the stream is sound. Pillow reads only as far as the last row.

    And where the rows end neatly but early, it leaves the rest zero.
    """
    header = next(chunk for kind, chunk in chunks if kind == b"IHDR")
    (width, height), depth, colour_type, interlaced = image.size, header[16], header[17], header[20]
    stated, bits = 0, depth * _SAMPLES[colour_type]
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            stated += len(range(top, height, down)) * (1 + (columns * bits + 7) // 8)
    stream, size = zlib.decompressobj(), 0
    bodies = (chunk[8:-4] for kind, chunk in chunks if kind == b"IDAT")
    try:
        for body, at in ((b, at) for b in bodies for at in range(0, len(b), _INFLATED_AT_ONCE)):
            size += len(stream.decompress(body[at : at + _INFLATED_AT_ONCE]))
            if stream.eof or size > 2 * stated + _MOST_SURPLUS:
                break
    except zlib.error as error:
        raise Rejected(Reason.UNDECODABLE, f"the PNG's pixels are damaged ({error})") from None
    if size < stated:
        raise Rejected(Reason.TRUNCATED, "the PNG has fewer rows of pixels than it states")
    if size > stated and not stream.eof:  # with no more than its rows, only the checksum is lost
        raise Rejected(Reason.UNDECODABLE, "the PNG's pixels run on past its last row")


def png_gain(data: bytes) -> int:
    """Returns what Pillow multiplies a PNG's samples by: 2- and 4-bit grey is spread to 255."""
    depth, colour_type = data[PNG_DEPTH], data[PNG_DEPTH + 1]
    return {2: 85, 4: 17}.get(depth, 1) if colour_type == 0 else 1


def scale_transparent_colour(image: Image.Image, data: bytes) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but not the colour that stands for transparent."""
    colour = image.info["transparency"]
    if image.mode == "L" and colour < 1 << data[PNG_DEPTH]:
        image.info["transparency"] = colour * png_gain(data)
    elif image.mode == "RGB" and data[PNG_DEPTH] == 16:
        image.info["transparency"] = tuple(level >> 8 for level in colour)
