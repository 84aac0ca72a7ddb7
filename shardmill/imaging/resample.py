"""Bicubic resizing of a fractional window, at SIMD speed.

pic-scale resizes only whole images, and rounding a window to whole pixels would shift the picture
by up to half a pixel. So the window is widened by a few output pixels at each end, until both
ends fall on whole source pixels; that is resized, and the widening is cut off again.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pic_scale
from PIL import Image

from shardmill.imaging.geometry import Geometry, Rectangle, Size, from_upright, to_upright, turned
from shardmill.imaging.picture import Picture, Pixels, to_pixels, upright

# In output pixels: how far an end may be from its place (by choice, and at worst), and how far
# it may be widened.
_MISPLACED = (0.015, 0.04)
_WIDENING = 24


class _Source:
    """An array with the three members that pic-scale asks of an image. It saves two copies."""

    __slots__ = ("mode", "size", "tobytes")

    def __init__(self, pixels: Pixels) -> None:
        self.mode = "L" if pixels.ndim == 2 else "RGB"
        self.size = pixels.shape[1], pixels.shape[0]
        self.tobytes = pixels.tobytes


@dataclass(frozen=True, slots=True)
class _Span:
    """On one axis: source `start` to `stop` becomes `length` pixels, kept from `first` to `last`.

    `start` and `stop` may lie beyond the source. Where no widening fits, the span is not `scaled`,
    and `first` and `last` are the window's own fractional ends.
    """

    start: int
    stop: int
    length: int
    first: float
    last: float
    scaled: bool = True


def resize(pixels: Pixels, size: Size, *, smooth: bool = False) -> Image.Image:
    """Resizes a whole array: bicubic, or with a triangle filter if `smooth`."""
    source = _Source(pixels)
    kernel = pic_scale.Resampling.BILINEAR if smooth else pic_scale.Resampling.BICUBIC
    image: Image.Image = pic_scale.Plan(source.size, size, kernel, source.mode).resize(source)
    return image


def reduction_for(geometry: Geometry) -> int:
    """Returns by how much a decoder may shrink the source before the resize proper."""
    room = 1 / max(geometry.scale)
    # A scaled decode aliases fine patterns. With less room than this, checked cloth falls below
    # 40 dB against a full decode.
    return 8 if room >= 20 else 4 if room >= 10 else 2 if room >= 7.5 else 1


def window_in(picture: Picture, window: Rectangle) -> Rectangle:
    """Returns where a window of the upright source lies in `picture.pixels`."""
    left, top, right, bottom = from_upright(window, picture.geometry.source, picture.turn)
    by = picture.reduction
    return left / by, top / by, right / by, bottom / by


def resample(picture: Picture) -> Pixels:
    """Returns the `window` of the picture's geometry, upright and at the size of its `content`."""
    pixels, geometry, turn = picture.pixels, picture.geometry, picture.turn
    if geometry.unchanged:
        return pixels if turn == 1 else to_pixels(upright(Image.fromarray(pixels), turn))
    left, top, right, bottom = window_in(picture, geometry.window)
    size = turned(geometry.content, turn)
    x = _span(left, right, size[0], pixels.shape[1])
    y = _span(top, bottom, size[1], pixels.shape[0])
    image = resize(_cut(pixels, x, y), (x.length, y.length))
    if not (x.scaled and y.scaled):
        image = image.resize(size, Image.Resampling.BICUBIC, (x.first, y.first, x.last, y.last))
        return to_pixels(upright(image, turn))
    kept = (x.first, y.first, x.last, y.last)
    left, top, right, bottom = map(int, to_upright(kept, image.size, turn))
    return to_pixels(upright(image, turn))[top:bottom, left:right]


def _cut(pixels: Pixels, x: _Span, y: _Span) -> Pixels:
    """Returns the spans' pixels, repeating the edge where they pass it."""
    height, width = pixels.shape[:2]
    inside = pixels[max(y.start, 0) : y.stop, max(x.start, 0) : x.stop]
    if inside.shape[:2] == (y.stop - y.start, x.stop - x.start):
        return inside
    rows = max(-y.start, 0), max(y.stop - height, 0)
    columns = max(-x.start, 0), max(x.stop - width, 0)
    return np.pad(inside, (rows, columns, (0, 0))[: pixels.ndim], mode="edge")


@lru_cache(maxsize=4096)
def _span(low: float, high: float, length: int, available: int) -> _Span:
    step = (high - low) / length
    before, after = _widening(low, step), _widening(available - high, step)
    if before is None or after is None:
        start, stop = max(int(low - 2 * step) - 2, 0), min(int(high + 2 * step) + 3, available)
        return _Span(start, stop, stop - start, low - start, high - start, scaled=False)
    start, stop = round(low - before * step), round(high + after * step)
    return _Span(start, stop, before + length + after, before, before + length)


def _widening(margin: float, step: float) -> int | None:
    """Returns how many output pixels to add at an end that has `margin` source pixels beyond it."""
    # The filter reaches two pixels past the end, so those are taken where the source has them.
    extras = range(min(2, round(margin / step)), _WIDENING)
    for tolerance in _MISPLACED:
        for extra in extras:
            end = margin - extra * step
            if abs(end - round(end)) <= tolerance * step:
                return extra
    return None
