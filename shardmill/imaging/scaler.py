"""Resizing a window whose ends may lie between pixels: with SIMD where it can be had."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image

from shardmill.imaging.geometry import Rectangle, Size
from shardmill.imaging.picture import Pixels, to_pixels

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheels for Linux on Arm. Pillow has the same filters.
    simd = None


class Scaler:
    """Holds a copy of some pixels in the resizer's own form, for any number of resizes."""

    def __init__(self, pixels: Pixels) -> None:
        self._channels = pixels.shape[2:]
        if simd is None:
            self._source: Any = Image.fromarray(pixels)
        else:
            self._type = simd.PixelType.U8x3 if self._channels else simd.PixelType.U8
            self._source = simd.ImageData(*pixels.shape[1::-1], self._type, pixels.tobytes())

    def resize(self, window: Rectangle, size: Size, *, smooth: bool = False) -> Pixels:
        """Returns the window at `size`: bicubic, or by a triangle filter if `smooth`."""
        if simd is None:
            kernel = Image.Resampling.BILINEAR if smooth else Image.Resampling.BICUBIC
            return to_pixels(self._source.resize(size, kernel, window, 4 if smooth else None))
        target = simd.ImageData(*size, self._type)
        _resizer().resize(self._source, target, _options(window, smooth))
        return np.ndarray((size[1], size[0], *self._channels), np.uint8, target.get_buffer())


@cache
def _resizer() -> Any:
    """One for the process, since it keeps its buffers."""
    return simd.Resizer()


@lru_cache(maxsize=256)
def _options(window: Rectangle, smooth: bool) -> Any:
    left, top, right, bottom = window
    kernel = simd.FilterType.bilinear if smooth else simd.FilterType.catmull_rom
    return simd.ResizeOptions(
        resize_alg=simd.ResizeAlg.convolution(kernel),
        crop_box=simd.CropBox(left, top, right - left, bottom - top),
        use_alpha=False,
    )
