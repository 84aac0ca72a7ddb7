"""Decoded pixels, as every decoder hands them on, and resizing a window of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.imaging import native
from shardmill.imaging.geometry import Geometry, Rectangle, Size, clip, from_upright

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheels for Linux on Arm. Pillow has the same filters.
    simd = None

# Height x width for grey, height x width x 3 for sRGB. On the way from a JPEG through the resizer
# to a JPEG, sRGB has a fourth channel of 255, since only such pixels are resized without a copy.
Pixels = NDArray[np.uint8]
RESIZES_FOUR_CHANNELS = simd is not None  # Pillow would take the fourth for alpha, and be slower

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(slots=True)
class Picture:
    """A decoded source.

    Attributes:
        pixels: The source at 1/`reduction` of its size. The last row and column stand for what
            is left over, so they may cover less of the source than the others.
        geometry: How the upright source is to be stored.
        format: Lower case.
        orientation: The source's EXIF orientation.
        turn: The orientation that `pixels` still need. Turning is cheaper after resizing.
        reduction: A whole number.
        storable: Whether the source's own bytes are a JPEG that can be stored as it is.
        to_srgb: The conversion that `pixels` still need, which is cheaper after resizing too.
    """

    pixels: Pixels
    geometry: Geometry
    format: str
    orientation: int = 1
    turn: int = 1
    reduction: int = 1
    storable: bool = False
    to_srgb: Callable[[Pixels], Pixels] | None = None
    _source: Any = None  # `pixels` in the resizer's own form, made once for all resizes

    def in_srgb(self, pixels: Pixels) -> Pixels:
        """Returns pixels that were made from this picture's, in sRGB."""
        return self.to_srgb(pixels) if self.to_srgb else pixels

    def resized(self, window: Rectangle, size: Size, *, smooth: bool = False) -> Pixels:
        """Returns a window of the upright source at `size`, turned and coloured as `pixels` are.

        The window's ends may lie between pixels. The filter is bicubic, or a triangle if `smooth`.
        """
        left, top, right, bottom = from_upright(window, self.geometry.source, self.turn)
        by, (height, width, *channels) = self.reduction, self.pixels.shape
        inside = clip((left / by, top / by, right / by, bottom / by), (0, 0, width, height))
        if simd is None:
            self._source = self._source or Image.fromarray(self.pixels)
            kernel = Image.Resampling.BILINEAR if smooth else Image.Resampling.BICUBIC
            return to_pixels(self._source.resize(size, kernel, inside, 4 if smooth else None))
        if channels == [4]:
            if (
                native.IS_COMPILED
                and (made := _compiled(self.pixels, inside, size, smooth)) is not None
            ):
                return made
            self._source = self._source or _shared(self.pixels)
            return _resized_shared(self._source, size, _options(inside, smooth))
        kind = simd.PixelType.U8x3 if channels else simd.PixelType.U8
        self._source = self._source or simd.ImageData(width, height, kind, self.pixels.tobytes())
        target = simd.ImageData(*size, kind)
        _resizer().resize(self._source, target, _options(inside, smooth))
        return np.ndarray((size[1], size[0], *channels), np.uint8, target.get_buffer())


def _shared(pixels: Pixels) -> Image.Image:
    """Returns an image in the array's own memory. As CMYK, no channel is taken for alpha."""
    return Image.frombuffer("CMYK", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "CMYK", 0, 1)


def _compiled(source: Pixels, window: Rectangle, size: Size, smooth: bool) -> Pixels | None:
    (left, top, right, bottom), shape = window, (size[1], size[0])
    pixels, box = np.empty((*shape, 4), np.uint8), (left, top, right - left, bottom - top)
    is_done = native.compiled.resize_window(source, source.shape[:2], box, smooth, pixels, shape)
    return pixels if is_done else None


def _resized_shared(source: Image.Image, size: Size, options: Any) -> Pixels:
    pixels = np.empty((size[1], size[0], 4), np.uint8)
    pixels[-1, -1, 3] = 0
    target = _shared(pixels)
    target.readonly = 0
    _resizer().resize_pil(source, target, options)
    if not pixels[-1, -1, 3]:
        raise RuntimeError("the resizer wrote to a copy of its target")
    return pixels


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


def to_pixels(image: Image.Image) -> Pixels:
    """Returns an image of one byte for each channel as a read-only array."""
    width, height = image.size
    shape = (height, width) if image.mode == "L" else (height, width, len(image.mode))
    return np.ndarray(shape, np.uint8, image.tobytes())


def stacks(pixels: Sequence[Pixels], kinds: Sequence[object]) -> Iterator[tuple[slice, Pixels]]:
    """Yields each run of arrays of one shape and kind: where it lies, and the run as one array.

    That is pictures x height x width x channels, for grey too.
    """
    start = 0
    for _, run in groupby(zip([one.shape for one in pixels], kinds, strict=True)):
        places = slice(start, start := start + len(list(run)))
        own = pixels[places]
        stack = own[0][None] if len(own) == 1 else np.array(own)
        yield places, stack if stack.ndim == 4 else stack[..., None]


def reduced(pixels: Pixels, by: int) -> Pixels:
    """Returns the mean of each square of pixels."""
    image = _shared(pixels) if pixels.shape[2:] == (4,) else Image.fromarray(pixels)
    return to_pixels(image.reduce(by))


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == 1 else image.transpose(_TRANSPOSES[orientation])
