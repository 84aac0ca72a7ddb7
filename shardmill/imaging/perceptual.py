"""The perceptual hash: a tiny picture of the whole upright source.

It holds 16x16 grey levels, then the R, G and B of each quarter. The duplicate search derives its
keys from many of these at once, which is far cheaper than doing so here for each image.
"""

from __future__ import annotations

from PIL import Image

from shardmill.imaging.picture import Picture, upright
from shardmill.imaging.resample import resize, window_in

SIDE = 16
HASH_LENGTH = SIDE * SIDE + 4 * 3
# A picture is blank if no channel spans more than this many levels.
_BLANK_RANGE = 12


def perceptual_hash(picture: Picture) -> bytes:
    """Returns `HASH_LENGTH` bytes that hardly depend on the scale at which it was decoded."""
    pixels = picture.pixels
    width, height = picture.geometry.source
    if width % picture.reduction or height % picture.reduction:
        # The last row or column stands for less than a whole one. Pillow can allow for that.
        _, _, right, bottom = window_in(picture, (0, 0, width, height))
        side = 3 * SIDE
        box = (0, 0, side * right / pixels.shape[1], side * bottom / pixels.shape[0])
        small = resize(pixels, (side, side)).resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
    else:
        small = resize(pixels, (SIDE, SIDE), smooth=True)
    small = upright(small, picture.turn)
    quarters = small.reduce(SIDE // 2)
    if small.mode == "L":
        return small.tobytes() + quarters.convert("RGB").tobytes()
    return small.convert("L").tobytes() + quarters.tobytes()


def is_blank(picture: Picture, hashed: bytes) -> bool:
    """Returns whether the picture is one flat colour. Its hash spares most pictures the look."""
    levels = hashed[: SIDE * SIDE : 7]
    if max(levels) - min(levels) > _BLANK_RANGE:
        return False
    pixels = picture.pixels
    spans = pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)
    return bool(spans.max() <= _BLANK_RANGE)
