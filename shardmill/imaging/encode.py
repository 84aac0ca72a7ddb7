"""Pads and encodes pixels, within what TensorFlow can decode."""

from __future__ import annotations

import io
import math
import zlib
from functools import cache
from hashlib import shake_128

import numpy as np
import simplejpeg
from PIL import Image

from shardmill.imaging import native
from shardmill.imaging.geometry import Geometry
from shardmill.imaging.picture import Pixels
from shardmill.options.image import ImageOptions

# The colours and their subsampling, by the number of channels.
_JPEG_LAYOUTS = {1: ("GRAY", "Gray"), 3: ("RGB", "420"), 4: ("RGBA", "420")}


def pad(pixels: Pixels, geometry: Geometry, colour: bytes) -> Pixels:
    """Returns `pixels` in their place on a canvas of `colour`: a byte for each channel."""
    if geometry.content == geometry.size:
        return pixels
    (width, height), (x, y) = geometry.size, geometry.offset
    shape = (height, width, *pixels.shape[2:])
    canvas: Pixels = np.ndarray(shape, np.uint8, bytearray(colour) * (width * height))
    canvas[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    return canvas


def filled_out(pixels: Pixels, geometry: Geometry, options: ImageOptions) -> Pixels:
    """Returns the resized pixels with all the channels and the padding that are stored."""
    if options.channels == 3 and pixels.ndim == 2:
        pixels = np.stack((pixels, pixels, pixels), axis=2)
    if geometry.content != geometry.size:
        colour = Image.new("RGB", (1, 1), tuple(options.pad_colour))
        pixels = pad(pixels, geometry, colour.convert("L" if pixels.ndim == 2 else "RGB").tobytes())
    return pixels


def encode(pixels: Pixels, options: ImageOptions) -> bytes:
    if options.encoding == "raw":
        return pixels.tobytes()
    if options.encoding == "png":
        return encode_png(pixels)
    return _encode_jpeg(pixels, options.quality)


def encode_stack(stack: Pixels, options: ImageOptions) -> list[bytes]:
    """Gives what `encode` does for each of some small pictures x height x width x channels."""
    quality, channels = options.quality, stack.shape[3]
    suits = options.encoding == "jpeg" and native.IS_COMPILED
    if suits and _extension_agrees(quality, channels) and (made := _by_extension(stack, quality)):
        return made
    return [encode(own, options) for own in (stack if channels == 3 else stack[..., 0])]


def _encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    """Below quality 96, libjpeg-turbo takes its fast DCT in spite of `fastdct`."""
    rows = np.ascontiguousarray(pixels if pixels.ndim == 3 else pixels[:, :, None])
    colours, subsampling = _JPEG_LAYOUTS[rows.shape[2]]
    jpeg: bytes = simplejpeg.encode_jpeg(rows, quality, colours, subsampling, fastdct=False)
    return jpeg


def _by_extension(stack: Pixels, quality: int) -> list[bytes]:
    model = _encode_jpeg(stack[0], quality)
    return native.compiled.encode_jpegs(model, np.ascontiguousarray(stack), stack.shape)


@cache
def _extension_agrees(quality: int, channels: int) -> bool:
    """It has only the fast DCT, and another release of the library might choose otherwise."""
    shape = 32, 40, 40, channels
    noise: Pixels = np.ndarray(shape, np.uint8, shake_128().digest(math.prod(shape)))
    return _by_extension(noise, quality) == [_encode_jpeg(own, quality) for own in noise]


def encode_png(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    # After PNG's row filters, searching for longer matches costs much and finds little.
    Image.fromarray(pixels).save(file, "PNG", compress_type=zlib.Z_RLE)
    return file.getvalue()
