"""Brings any of Pillow's modes to 8-bit sRGB or grey, as a viewer would show it."""

from __future__ import annotations

import numpy as np
from PIL import Image

from shardmill.imaging.levels import UNSTATED, Levels
from shardmill.imaging.picture import to_pixels
from shardmill.imaging.profiles import srgb_conversion

_GREY = frozenset(("1", "L", "LA", "La"))
# Sensors of these depths all write 16-bit files, and seldom say which they are.
_FULL_SCALES = (255, 1023, 4095, 65535)


def flatten(image: Image.Image, background: bytes, stated: Levels = UNSTATED) -> Image.Image:
    """Returns an `L` or `RGB` image: scaled to 8 bits, in sRGB, and blended on `background`."""
    if image.mode in ("L", "RGB") and not image.info:
        return image
    profile = image.info.get("icc_profile")
    alpha = None
    if image.mode[0] in "IF":
        image, alpha = _eight_bits(image, stated)
    elif image.has_transparency_data:
        image = image.convert("LA" if image.mode in _GREY else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode in _GREY else "RGB")
    if isinstance(profile, bytes) and (to_srgb := srgb_conversion(profile, image.mode)):
        image = Image.fromarray(to_srgb(to_pixels(image)))
    elif image.mode == "CMYK":
        image = image.convert("RGB")
    if alpha is None or alpha.getextrema()[0] == 255:
        return image
    canvas = Image.new("RGB", image.size, tuple(background))
    canvas.paste(image, mask=alpha)
    return canvas


def _eight_bits(image: Image.Image, stated: Levels) -> tuple[Image.Image, Image.Image | None]:
    """Returns deep grey as 8 bits, and its alpha if one value stands for transparent."""
    values = np.asarray(image).view(np.uint32) if stated.unsigned else np.asarray(image)
    key = image.info.get("transparency")
    alpha = Image.fromarray(values != key).convert("L") if isinstance(key, int) else None
    known = values[np.isfinite(values)] if image.mode == "F" else values
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    scales = (1, *_FULL_SCALES) if image.mode == "F" else _FULL_SCALES
    if stated.range and stated.range[0] <= low and high <= stated.range[1]:
        low, high = stated.range
    elif low >= 0 and high <= scales[-1]:
        low, high = 0, next(scale for scale in scales if high <= scale)
    levels = values.astype(np.float32)
    np.nan_to_num(levels, copy=False, nan=low, neginf=low, posinf=high)
    # Each term is scaled alone, since their difference may be beyond a float32.
    gain = 255 / ((high - low) or max(abs(high), 1))
    levels *= gain
    levels -= low * gain - 0.5
    grey = levels.clip(0, 255, out=levels).astype(np.uint8)
    return Image.fromarray(255 - grey if stated.inverted else grey), alpha
