"""How a TIFF or JPEG 2000 is cut up: every piece must be there, and none may take gigabytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from PIL import ImageFile

from shardmill.model.rejections import Reason, Rejected

_TILE_SIDES, _PLANES = (322, 323), 284
# A writer may give a small image its usual tile.
_USUAL_TILE = 4096 * 4096
# OpenJPEG takes about 500 bytes for each.
_MOST_BLOCKS = 2_000_000

_CODESTREAM = b"\xff\x4f\xff\x51"
_SIZES = struct.Struct(">8x8IH")
_STYLE, _CHANNEL_STYLE, _TILE, _PIXELS, _END = 0xFF52, 0xFF53, 0xFF90, 0xFF93, 0xFFD9


def check_tiles(image: ImageFile.ImageFile, data: bytes) -> None:
    """Raises `Rejected` if the tiles of an opened image are missing, or out of all proportion."""
    if image.format == "TIFF":
        _check_tiff(image)
    elif image.format == "JPEG2000" and (start := data.find(_CODESTREAM)) >= 0:
        _check_codestream(memoryview(data)[start:])


def _check_tiff(image: ImageFile.ImageFile) -> None:
    width, height = (image.getexif().get(tag) for tag in _TILE_SIDES)
    pixels = image.width * image.height
    most = max(_USUAL_TILE, 4 * pixels)
    if isinstance(width, int) and isinstance(height, int) and width * height > most:
        detail = f"the TIFF states tiles of {width}x{height}, far larger than its picture"
        raise Rejected(Reason.UNDECODABLE, detail)
    # Where nothing is compressed, Pillow would leave a missing strip or tile black.
    if image.getexif().get(_PLANES) == 2 and all(piece.codec_name == "raw" for piece in image.tile):
        pixels *= len(image.getbands())  # each of which has pieces of its own
    pieces = (piece.extents for piece in image.tile if piece.extents)
    if sum((right - left) * (bottom - top) for left, top, right, bottom in pieces) < pixels:
        raise Rejected(Reason.TRUNCATED, "the TIFF has fewer rows of pixels than it states")


def _check_codestream(stream: memoryview) -> None:
    right, bottom, _, _, width, height, left, top, channels = _SIZES.unpack_from(stream)
    samples = min(width, right) * min(height, bottom) * channels
    tiles = set()
    for marker, body in _segments(stream):
        if marker == _TILE:
            tiles.add(body[:2])
        elif marker in (_STYLE, _CHANNEL_STYLE):
            has_precincts, style = (body[0], body[5:]) if marker == _STYLE else (body[1], body[2:])
            if samples * _blocks_per_sample(style, bool(has_precincts & 1)) > _MOST_BLOCKS:
                detail = f"a tile of the JPEG 2000 has more than {_MOST_BLOCKS:,} code blocks"
                raise Rejected(Reason.TOO_MANY_PIXELS, detail)
    # OpenJPEG would leave a missing tile black.
    if len(tiles) < len(range(left, right, width)) * len(range(top, bottom, height)):
        raise Rejected(Reason.TRUNCATED, "the JPEG 2000 has fewer tiles than it states")


def _segments(stream: memoryview) -> Iterator[tuple[int, bytes]]:
    """Yields the markers of the main header and of each tile's, with what follows them."""
    at, tile_end = 2, 0
    while at + 4 <= len(stream):
        marker, length = struct.unpack_from(">HH", stream, at)
        if marker == _END or (marker == _PIXELS and tile_end <= at):
            return
        if marker == _PIXELS:
            at = tile_end
            continue
        body = bytes(stream[at + 4 : at + 2 + length])
        if marker == _TILE:
            tile_end = at + int.from_bytes(body[2:6])
        yield marker, body
        at += 2 + length


def _blocks_per_sample(style: bytes, has_precincts: bool) -> float:
    """A block ends where its precinct does. Each resolution has its own size of precinct."""
    levels, across, down = style[0], style[1] + 2, style[2] + 2
    precincts = style[5:] if has_precincts else b"\xff" * (levels + 1)
    return sum(
        2.0 ** -(2 * coarser + min(across, sides & 15) + min(down, sides >> 4))
        for coarser, sides in enumerate(reversed(precincts))
    )
