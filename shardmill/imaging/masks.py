"""Class masks: read as ids, runs, or colours that have a legend, and moved with their image."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.imaging.encode import encode_png, pad
from shardmill.imaging.formats import open_image
from shardmill.imaging.geometry import Geometry, Size, turned
from shardmill.imaging.legend import without_legend
from shardmill.imaging.picture import Pixels, to_pixels, upright
from shardmill.imaging.png import PNG_DEPTH, png_gain
from shardmill.imaging.runs import along_rows, is_runs, runs_in
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.image import ImageOptions


def prepare_mask(
    mask: bytes | NDArray[Any], geometry: Geometry, orientation: int, options: ImageOptions
) -> bytes:
    """Returns a one-channel PNG of the stored size that holds only the mask's ids and padding.

    `orientation` is that of the image. Raises `Rejected` rather than change an id.
    """
    if isinstance(mask, np.ndarray):
        values, turn = mask, 1
    else:
        values, turn = (_drawn(mask, geometry.source), 1) if is_runs(mask) else _read(mask, options)
    ids = _class_ids(values)
    size = turned((ids.shape[1], ids.shape[0]), turn)
    if size != geometry.source:
        if turn != 1 or turned(size, orientation) != geometry.source:
            image = "x".join(map(str, geometry.source))
            raise Rejected(Reason.MASK_SIZE, f"the mask is {size[0]}x{size[1]}, the image {image}")
        turn = orientation  # It was drawn on the pixels as the image's file holds them.
    return encode_png(pad(fitted(ids, turn, geometry), geometry, bytes([options.mask_ignore])))


def fitted(ids: Pixels, turn: int, geometry: Geometry) -> Pixels:
    """Returns a mask of the whole image, of any size, upright and as `geometry.content`."""
    if turn != 1:
        ids = to_pixels(upright(Image.fromarray(ids), turn))
    if geometry.unchanged and ids.shape[::-1] == geometry.size:
        return ids
    (left, top, right, bottom), (width, height) = geometry.window, geometry.content
    down, across = ids.shape[0] / geometry.source[1], ids.shape[1] / geometry.source[0]
    ids = ids.take(_nearest(top * down, bottom * down, height), 0)
    return ids.take(_nearest(left * across, right * across, width), 1)


def read_ids(file: bytes) -> Pixels:
    """Returns the ids in a mask's file, as it holds them. Raises `Rejected` if it has none."""
    return _class_ids(_read(file, ImageOptions())[0])


def _nearest(low: float, high: float, length: int) -> NDArray[np.intp]:
    """Returns the source pixel under the centre of each output pixel."""
    return (low + (np.arange(length) + 0.5) * ((high - low) / length)).astype(np.intp)


@lru_cache(maxsize=8)
def _any_size(options: ImageOptions) -> ImageOptions:
    return replace(options, min_size=1)


def _read(data: bytes, options: ImageOptions) -> tuple[NDArray[Any], int]:
    data, legend = without_legend(data)
    try:
        opened = open_image(data, _any_size(options))
    except Rejected as rejected:
        raise Rejected(Reason.BAD_MASK, f"the mask cannot be read: {rejected.detail}") from None
    if opened.format == "jpeg":
        if (white := black_and_white(np.asarray(opened.image.convert("RGB")))) is None:
            detail = "the mask is a JPEG with more than black and white; save its class ids as PNG"
            raise Rejected(Reason.BAD_MASK, detail)
        return white, opened.turn
    if legend:
        return _unpainted(opened.image, legend), opened.turn
    values = np.asarray(opened.image)
    if opened.image.mode == "P":
        return _through_palette(values, opened.image.getpalette() or []), opened.turn
    if opened.levels.gain != 1:
        values = np.rint(values / opened.levels.gain)
    if opened.format == "png":
        if data[PNG_DEPTH] == 16 and values.ndim == 3:
            raise Rejected(Reason.BAD_MASK, "the mask has several 16-bit channels, not one")
        if png_gain(data) > 1:
            values = values // png_gain(data)
    return values, opened.turn


def _drawn(mask: bytes, size: Size) -> Pixels:
    width, height = size
    ids = np.zeros(width * height, np.uint8)
    for class_id, start, stop in runs_in(mask):
        if stop > len(ids):
            detail = f"a run ends at pixel {stop:,}, and the image is {width}x{height}"
            raise Rejected(Reason.MASK_SIZE, detail)
        ids[start:stop] = class_id
    return ids.reshape(height, width) if along_rows(mask) else ids.reshape(width, height).T.copy()


def black_and_white(colours: Pixels) -> Pixels | None:
    """Returns 1 where a JPEG is white, or None if it has other levels than compression makes.

    That blurs the edges, and leaves flat areas flat.
    """
    grey = colours[:, :, 1]
    white = grey >= 128
    height, width = (side // 8 for side in grey.shape)
    blocks = grey[: height * 8, : width * 8].reshape(height, 8, width, 8)
    least, most = blocks.min((1, 3)), blocks.max((1, 3))
    plain = np.unique(least[least == most])
    dark, bright = plain[plain < 128], plain[plain >= 128]
    edges = (white[1:] != white[:-1]).sum() + (white[:, 1:] != white[:, :-1]).sum()
    if (
        max(len(dark), len(bright)) > 1
        or ((plain > 1) & (plain < 250)).any()
        or ((grey >= 64) & (grey < 192)).sum() > 2 * edges
        or (grey.any() and not white.any())
        or np.ptp(colours, axis=2).max() > 32
    ):
        return None
    return white.astype(np.uint8)


def _through_palette(indices: Pixels, palette: list[int]) -> Pixels:
    """Returns the levels of a grey palette, whose indices an encoder chose; else the indices."""
    colours = np.zeros((256, 3), np.uint8)
    colours.flat[: len(palette)] = palette
    levels = colours[np.flatnonzero(np.bincount(indices.ravel())), 0]
    if np.ptp(colours, axis=1).any() or not colours.any() or len(set(levels)) < len(levels):
        return indices
    return np.take(colours[:, 0], indices)


def _unpainted(image: Image.Image, legend: dict[int, int]) -> Pixels:
    painted = np.frombuffer(image.convert("RGB").tobytes("raw", "BGRX"), "<u4") & 0xFFFFFF
    colours = np.array(sorted(legend), np.uint32)
    places = np.searchsorted(colours, painted).clip(max=len(colours) - 1)
    if (strange := painted[colours[places] != painted]).size:
        raise Rejected(Reason.BAD_MASK, f"the colour #{strange[0]:06x} is not in the legend")
    ids: Pixels = np.array([legend[colour] for colour in colours.tolist()], np.uint8)[places]
    return ids.reshape(image.height, image.width)


def _class_ids(values: NDArray[Any]) -> Pixels:
    channels = values.shape[2] if values.ndim == 3 else 1
    if (
        values.ndim not in (2, 3)
        or values.dtype.kind not in "buif"
        or not values.size
        or channels > 4
    ):
        detail = f"an array of {values.dtype} and shape {values.shape} is no mask"
        raise Rejected(Reason.BAD_MASK, detail)
    if values.ndim == 3:
        if channels > 2 and (values[:, :, 1:3] != values[:, :, :1]).any():
            detail = "the mask holds colours, not class ids; name their classes with --legend"
            raise Rejected(Reason.BAD_MASK, detail)
        if channels in (2, 4) and np.ptp(values[:, :, -1] * 1) and not np.ptp(values[:, :, 0] * 1):
            detail = "the mask is drawn in its alpha channel; save it as a grey or palette PNG"
            raise Rejected(Reason.BAD_MASK, detail)
        values = values[:, :, 0]
    if values.dtype.kind == "b":
        # Pillow's booleans are bytes of 0 and 255.
        return np.minimum(values.view(np.uint8), 1)
    if values.dtype != np.uint8:
        with np.errstate(invalid="ignore"):  # at a signalling NaN
            wrong = values[~((values >= 0) & (values <= 255) & (values == np.floor(values)))]
        if wrong.size:
            detail = f"the mask holds {wrong[0]}, but class ids are whole numbers from 0 to 255"
            raise Rejected(Reason.BAD_MASK, detail)
    return values.astype(np.uint8, copy=False)
