"""Chooses the decoder for a source, and returns the picture as a person would see it."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from shardmill.imaging.colour import flatten
from shardmill.imaging.formats import open_image
from shardmill.imaging.geometry import turned
from shardmill.imaging.jpeg import JPEG_START, decode_jpeg
from shardmill.imaging.picture import Picture, Pixels, to_pixels
from shardmill.imaging.png import decode_plain
from shardmill.imaging.profiles import srgb_conversion
from shardmill.imaging.recipe import check_size
from shardmill.imaging.resample import reduction_for
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import StoredFile
from shardmill.options.image import ImageOptions

# Above this many pixels, copies cost more than averaging blocks first.
_LARGE = 4_000_000
_CHANNELS = ((), (1,), (2,), (3,), (4,))
_WITH_ALPHA = ((2,), (4,))


def decode(data: bytes | Pixels, options: ImageOptions) -> Picture:
    """Returns the picture, grey if the source is or `options` ask for it. Raises `Rejected`."""
    if isinstance(data, np.ndarray):
        picture = _from_array(data, options)
    elif plain := decode_plain(data, options, _LARGE):
        picture, channels = plain, plain.pixels.shape[2:] or (1,)
        if type(data) is StoredFile and options.encoding == "png":
            picture.storable = picture.geometry.unchanged and channels == (options.channels,)
        if channels in _WITH_ALPHA:
            picture.pixels = _flattened(picture.pixels, options)
    else:
        fast = decode_jpeg(data, options) if data.startswith(JPEG_START) else None
        picture = fast or _from_file(data, options)
    if picture.to_srgb and (options.channels == 1 or not _shrinks(picture)):
        picture.pixels, picture.to_srgb = picture.in_srgb(picture.pixels), None
    if options.channels == 1 and picture.pixels.ndim == 3:
        picture.pixels = to_pixels(Image.fromarray(picture.pixels).convert("L"))
    return picture


def _shrinks(picture: Picture) -> bool:
    return math.prod(picture.geometry.content) < math.prod(picture.pixels.shape[:2])


def _from_file(data: bytes, options: ImageOptions) -> Picture:
    opened = open_image(data, options)
    image, to_srgb = opened.image, None
    if image.mode == "RGB" and not image.has_transparency_data:
        profile = image.info.get("icc_profile")
        to_srgb = srgb_conversion(profile, "RGB") if isinstance(profile, bytes) else None
    else:
        image = flatten(image, options.alpha_colour, opened.levels)
    geometry = check_size(turned(image.size, opened.turn), options)
    reduction = reduction_for(geometry) if image.width * image.height > _LARGE else 1
    pixels = to_pixels(image.reduce(reduction) if reduction > 1 else image)
    turns = opened.orientation, opened.turn
    return Picture(pixels, geometry, opened.format, *turns, reduction, to_srgb=to_srgb)


def _from_array(array: Pixels, options: ImageOptions) -> Picture:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in _CHANNELS:
        raise Rejected(
            Reason.UNDECODABLE,
            f"an array of {array.dtype} and shape {array.shape} is no image; "
            "give uint8, height x width x 1 to 4 channels",
        )
    if not array.size:
        raise Rejected(Reason.EMPTY, f"an array of shape {array.shape} has no pixels")
    geometry = check_size((array.shape[1], array.shape[0]), options)
    if array.shape[2:] == (1,):
        array = array[:, :, 0]
    elif array.shape[2:] in _WITH_ALPHA:
        array = _flattened(array, options)
    return Picture(array, geometry, "array")


def _flattened(pixels: Pixels, options: ImageOptions) -> Pixels:
    return to_pixels(flatten(Image.fromarray(pixels), options.alpha_colour))
