"""Objects, their names and a class mask, drawn over a picture for people to look at."""

from __future__ import annotations

import colorsys
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from shardmill.model.annotations import Box
from shardmill.model.keypoints import VISIBLE, Keypoints
from shardmill.model.text import printable

Colour = tuple[int, int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_GOLDEN = 0.618033988749895  # steps of it keep any run of hues far apart
_MASK_OPACITY = 0.5
_FULLER_FONTS = ("Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "DejaVuSans.ttf")


def class_colour(key: int | str) -> Colour:
    """Returns the colour of a class id, or of a name without one. Black is legible on it."""
    number = key if isinstance(key, int) else zlib.crc32(key.encode(errors="replace"))
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.65, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def font(size: int, text: str = "") -> Font:
    """Returns Pillow's own typeface or, for `text` beyond ASCII, a fuller one of the system's."""
    return _font(size, () if text.isascii() else _FULLER_FONTS)


@cache
def _font(size: int, files: tuple[str, ...]) -> Font:
    for file in files:
        with suppress(OSError):
            return ImageFont.truetype(file, size)
    return ImageFont.load_default(size)


def fitted_text(text: str, typeface: Font, width: float, *, keep_end: bool = False) -> str:
    """Returns `text` on one line, cut with an ellipsis to `width` pixels."""
    line = printable(text).replace("\n", " ")
    if len(line) <= 200 and typeface.getlength(line) <= width:
        return line
    for length in range(min(len(line), int(width) // 2), 0, -1):
        cut = f"...{line[-length:]}" if keep_end else f"{line[:length]}..."
        if typeface.getlength(cut) <= width:
            return cut
    return ""


def annotated(
    picture: Image.Image,
    boxes: Sequence[Box] = (),
    mask: NDArray[Any] | Image.Image | None = None,
    *,
    instances: NDArray[np.uint8] | None = None,
    keypoints: Keypoints | None = None,
    side: int | None = None,
    class_ids: Mapping[str, int] | None = None,
    mask_ignore: int | None = 255,
) -> Image.Image:
    """Returns an RGB copy of `picture` with its mask, boxes and their names drawn over it.

    Args:
        picture: It is not changed.
        boxes: In pixels of `picture`, or from 0 to 1 where a box is `relative`.
        mask: The class id of each pixel. Class 0 and `mask_ignore` are left clear.
        instances: A mask for each object, which gets a colour of its own.
        keypoints: What the boxes' points are. A point that is hidden is drawn hollow.
        side: The longer side of the result. The picture is scaled first, so lines stay sharp.
        class_ids: With it, a class has the same colour in boxes and masks, and neighbouring
            classes differ most.
        mask_ignore: The mask's value for padding.
    """
    canvas = picture.convert("RGB")
    if side is not None:
        scale = side / max(picture.size)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        # Enlarged pixels stay square, so that a tiny image shows what it really holds.
        method = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC
        canvas = canvas.resize(size, method)
    if mask is not None:
        canvas = _with_mask(canvas, np.asarray(mask), mask_ignore)
    if instances is not None and len(instances):
        canvas = _with_mask(canvas, _numbered(instances), None)
    _draw_boxes(canvas, boxes, picture.size, class_ids or {})
    for box in boxes if keypoints else ():
        _draw_points(canvas, box, keypoints.skeleton if keypoints else ())
    return canvas


def _numbered(instances: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Returns each pixel's object, from 1. Small objects lie on top of large ones."""
    numbers = np.zeros(instances.shape[1:], np.int32)
    for number in np.argsort(-instances.sum(axis=(1, 2), dtype=np.int64), kind="stable"):
        numbers[instances[number] > 0] = number + 1
    return numbers


def _draw_points(canvas: Image.Image, box: Box, skeleton: Iterable[tuple[int, int]]) -> None:
    pen, radius = ImageDraw.Draw(canvas), max(2, max(canvas.size) // 140)
    points = np.reshape(box.points, (-1, 3)).clip(0, (1, 1, VISIBLE))
    places = {
        number: (x * canvas.width, y * canvas.height)
        for number, (x, y, seen) in enumerate(np.nan_to_num(points).tolist())
        if seen
    }
    for one, other in skeleton:
        if one in places and other in places:
            pen.line((places[one], places[other]), "white")
    for number, place in places.items():
        colour = class_colour(number)
        filled = points[number, 2] == VISIBLE
        pen.circle(place, radius, colour if filled else None, "black" if filled else colour)


def _with_mask(canvas: Image.Image, mask: NDArray[Any], ignore: int | None) -> Image.Image:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip((canvas.height, canvas.width), mask.shape, strict=False)
    )
    ids = np.atleast_3d(mask)[..., 0][np.ix_(rows, columns)].astype(np.int64)
    present, places = np.unique(ids, return_inverse=True)
    colours = np.array([class_colour(int(id)) for id in present])[places.reshape(ids.shape)]
    opacity = ((ids != 0) & (ids != ignore))[..., None] * _MASK_OPACITY
    blended = np.asarray(canvas) * (1 - opacity) + colours * opacity
    return Image.fromarray(np.rint(blended).astype(np.uint8))


def _draw_boxes(
    canvas: Image.Image, boxes: Iterable[Box], size: tuple[int, int], class_ids: Mapping[str, int]
) -> None:
    pen, longer = ImageDraw.Draw(canvas), max(canvas.size)
    text_size = max(10, longer // 40)
    tags = []
    for box in boxes:
        if not all(map(math.isfinite, (box.xmin, box.ymin, box.xmax, box.ymax))):
            continue
        width, height = (1, 1) if box.relative else size
        left, right = _span(box.xmin / width, box.xmax / width, canvas.width)
        top, bottom = _span(box.ymin / height, box.ymax / height, canvas.height)
        colour = class_colour(class_ids.get(box.label, box.label))
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(1, round(longer / 160)))
        tags.append(((right - left) * (bottom - top), box.label, left, top, colour))
    # Names come last, so that no line crosses one. In a crowd, the larger boxes get theirs.
    taken = np.zeros((canvas.height, canvas.width), bool)
    for _, label, left, top, colour in sorted(tags, reverse=True):
        typeface = font(text_size, label)
        name = fitted_text(label, typeface, canvas.width - 4)
        length, line = math.ceil(typeface.getlength(name)) + 3, text_size + 2
        x, y = max(0, min(left, canvas.width - length)), top - line if top >= line else top
        place = taken[y : y + line, x : x + length]
        if name and not place.any():
            place[...] = True
            pen.rectangle((x, y, x + length - 1, y + line - 1), fill=colour)
            pen.text((x + 2, y - 1), name, fill="black", font=typeface)


def _span(start: float, end: float, pixels: int) -> tuple[int, int]:
    """Returns the first and last pixel between two shares of a side."""
    low, high = sorted(round(min(max(share, 0), 1) * pixels) for share in (start, end))
    first = min(low, pixels - 1)
    return first, max(first, high - 1)
