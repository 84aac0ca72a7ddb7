"""From the colours of an ICC profile to sRGB."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.imaging import native
from shardmill.imaging.picture import Pixels, to_pixels

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# Copies of the sRGB profile differ from each other by this many levels.
_SAME_COLOUR = 2
# Light is counted in whole numbers up to this, and added up in as much finer steps.
_FULL_LIGHT = 1 << 14
_BAND_PIXELS = 1 << 16  # NumPy converts so many at a time, as it needs 50 bytes for each
_PARAMETERS = (1, 3, 4, 5, 7)  # of each kind of parametric curve
# Tables, which a reader prefers to a matrix.
_TABLES = (b"A2B0", b"D2B0")


@lru_cache(maxsize=256)
def srgb_conversion(profile: bytes, mode: str) -> Callable[[Pixels], Pixels] | None:
    """Returns the conversion of `mode` pixels to sRGB, or None where they are shown as they are.

    That is so for sRGB under any name, and for a profile that is damaged or for other channels.
    RGB pixels may have a fourth channel, which is dropped.
    """
    # Most datasets have no profile, and never pay for this import.
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    general = partial(_by_littlecms, transform)
    if mode == "CMYK":
        return general
    colours = np.array([[*product(range(0, 256, 51), repeat=3)]], np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    converted = general(to_pixels(probe)).astype(int)
    if np.abs(converted - np.asarray(probe.convert("RGB"))).max() <= _SAME_COLOUR:
        return None
    if mode != "RGB":
        return general
    # LittleCMS has the last word, since a profile may say more than its matrix and curves.
    with suppress(LookupError, ValueError, ArithmeticError, struct.error), np.errstate(all="raise"):
        matrix = Matrix.of(profile, srgb)
        if np.abs(matrix(colours) - converted).max() <= 1:
            return matrix
    return general


def _by_littlecms(transform: ImageCmsTransform, pixels: Pixels) -> Pixels:
    if transform.input_mode == "RGB":
        pixels = pixels[:, :, :3]
    size = pixels.shape[1], pixels.shape[0]
    return to_pixels(transform.apply(Image.frombytes(transform.input_mode, size, pixels.tobytes())))


@dataclass(frozen=True, eq=False)
class Matrix:
    """A profile of three curves and a matrix, as cameras and phones write: Display P3, Adobe RGB.

    LittleCMS takes as long for those as the rest of a web photo's work, and this a tenth of that.
    `shares` has, for each channel and level, the light that it adds to R, G, B and nothing.
    """

    shares: NDArray[np.int32]

    @classmethod
    def of(cls, profile: bytes, srgb: Any) -> Matrix:
        (count,) = struct.unpack_from(">I", profile, 128)
        listed = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
        tags = {name: profile[start : start + size] for name, start, size in listed}
        if any(name in tags for name in _TABLES):
            raise ValueError("the profile has tables")
        primaries = np.array([srgb.red_colorant, srgb.green_colorant, srgb.blue_colorant])[:, 0].T
        shares = np.zeros((3, 256, 4))
        for channel, name in enumerate((b"r", b"g", b"b")):
            colour = np.linalg.solve(primaries, _numbers(tags[name + b"XYZ"], 8, 3))
            light = np.rint(_curve(tags[name + b"TRC"]) * _FULL_LIGHT)
            shares[channel, :, :3] = np.outer(light, np.rint(colour * _FULL_LIGHT))
        shares[0] += _FULL_LIGHT / 2  # which rounds the sum
        if np.abs(shares).sum(axis=0).max() >= 2**31:
            raise OverflowError
        return cls(shares.astype(np.int32))

    def __call__(self, pixels: Pixels) -> Pixels:
        converted, channels = np.empty((*pixels.shape[:2], 3), np.uint8), pixels.shape[2]
        if native.IS_COMPILED:
            whole = np.ascontiguousarray(pixels)
            native.compiled.to_srgb(whole, channels, self.shares, _srgb_levels(), converted)
            return converted
        given, made = pixels.reshape(-1, channels), converted.reshape(-1, 3)
        for start in range(0, len(given), _BAND_PIXELS):
            band = slice(start, start + _BAND_PIXELS)
            red, green, blue = (self.shares[n].take(given[band, n], axis=0) for n in range(3))
            light = (red + green + blue) // _FULL_LIGHT
            made[band] = _srgb_levels().take(light, mode="clip")[:, :3]
        return converted


def _numbers(tag: bytes, start: int, count: int) -> NDArray[np.float64]:
    return np.frombuffer(tag, ">i4", count, start).astype(np.float64) / 65536


def _curve(tag: bytes) -> NDArray[np.float64]:
    """Returns the light of each level, by a `curv` or `para` tag of ICC.1."""
    x = np.arange(256) / 255
    if tag.startswith(b"curv"):
        points = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(points) < 2:
            return x ** float(points[0] / 256 if len(points) else 1)
        return np.asarray(np.interp(x, np.linspace(0, 1, len(points)), points / 65535))
    kind = int.from_bytes(tag[8:10])
    given = _numbers(tag, 12, _PARAMETERS[kind]).tolist()
    power, a, b, c, d, e, f = given + [1, 1, 0, 0, 0, 0, 0][len(given) :]
    upper = np.maximum(a * x + b, 0) ** power
    return np.asarray(upper + c if kind < 3 else np.where(x >= d, upper + e, c * x + f))


@cache
def _srgb_levels() -> Pixels:
    light = np.arange(_FULL_LIGHT + 1) / _FULL_LIGHT
    levels = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.asarray(np.rint(255 * levels), np.uint8)
