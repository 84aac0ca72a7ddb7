"""Decoded pixels, as every decoder hands them on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.imaging.geometry import Geometry

if TYPE_CHECKING:
    from shardmill.imaging.scaler import Scaler

# Height x width for grey, height x width x 3 for sRGB.
Pixels = NDArray[np.uint8]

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
        scaler: Made by the first resize, and shared with the next.
    """

    pixels: Pixels
    geometry: Geometry
    format: str
    orientation: int = 1
    turn: int = 1
    reduction: int = 1
    storable: bool = False
    scaler: Scaler | None = None


def to_pixels(image: Image.Image) -> Pixels:
    """Returns an `L` or `RGB` image as a read-only array."""
    width, height = image.size
    shape = (height, width) if image.mode == "L" else (height, width, 3)
    return np.ndarray(shape, np.uint8, image.tobytes())


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == 1 else image.transpose(_TRANSPOSES[orientation])
