"""From a decoded picture to the pixels that are stored, and how far a decoder may shrink it."""

from __future__ import annotations

from PIL import Image

from shardmill.imaging.geometry import Geometry, turned
from shardmill.imaging.picture import Picture, Pixels, to_pixels, upright


def reduction_for(geometry: Geometry) -> int:
    """Returns by how much a decoder may shrink the source before the resize proper."""
    room = 1 / max(geometry.scale)
    # A scaled decode aliases fine patterns. With less room than this, checked cloth falls below
    # 40 dB against a full decode.
    return 8 if room >= 20 else 4 if room >= 10 else 2 if room >= 7.5 else 1


def resample(picture: Picture) -> Pixels:
    """Returns the `window` of its geometry, upright, in sRGB and at the size of its `content`."""
    pixels, geometry, turn = picture.pixels, picture.geometry, picture.turn
    if not geometry.unchanged:
        pixels = picture.resized(geometry.window, turned(geometry.content, turn))
    pixels = picture.in_srgb(pixels)
    return pixels if turn == 1 else to_pixels(upright(Image.fromarray(pixels), turn))
