"""Text, numbers and flags, as annotation tools write them."""

from __future__ import annotations

import cmath
import errno
import math
from collections.abc import Sequence

from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.encoding import NotText, decode
from shardmill.sources.paths.names import row_id
from shardmill.storage import Location

MAX_ANNOTATION_BYTES = 32_000_000  # of one image's annotation file
MAX_CLASS_ID = 100_000


def read_annotation(file: Location) -> bytes:
    """Returns one image's annotation file, or raises `Rejected`."""
    try:
        return file.read_bytes(MAX_ANNOTATION_BYTES)
    except OSError as error:
        large = error.errno == errno.EFBIG
        cause = f"over {MAX_ANNOTATION_BYTES:,} bytes" if large else error.strerror or error
        raise Rejected(Reason.BAD_ANNOTATION, f"cannot read {file.name}: {cause}") from None


def annotation_text(file: Location, encoding: str | None) -> str:
    """Like `read_annotation`, as text."""
    try:
        return decode(read_annotation(file), file.name, encoding)
    except NotText as error:
        raise Rejected(Reason.BAD_ANNOTATION, str(error)) from None


def number(value: object) -> float:
    """Returns a finite number, which may be text with a decimal comma. Else `ValueError`."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        try:
            result = float(value.replace(",", ".") if isinstance(value, str) else value)
        except (ValueError, OverflowError):
            result = math.nan
        if math.isfinite(result):
            return result
    if value is None or value == "":
        raise ValueError("a coordinate is missing")
    raise ValueError(f"{value!r:.40} is no number")


def flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def class_name(value: object) -> str:
    return row_id("" if value is None else str(value)).strip("\0").strip()


def is_class_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 100 and int(text) < MAX_CLASS_ID


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Returns the size that an annotation claims; None for 0x0 or for what is no size."""
    try:
        size = round(number(width)), round(number(height))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def enclosing(points: Sequence[float]) -> tuple[float, float, float, float]:
    """Returns xmin, ymin, xmax and ymax of a polygon given as x, y, x, y and so on."""
    if len(points) < 4 or len(points) % 2:
        raise ValueError(f"a polygon has {len(points)} coordinates")
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def rotated(
    box: Sequence[float], degrees: float, pivot: tuple[float, float] | None = None
) -> tuple[float, float, float, float]:
    """Returns the upright box around corners that are turned clockwise, about their centre.

    A `pivot` is another point to turn them about.
    """
    xmin, ymin, xmax, ymax = box
    if not degrees % 360:
        return xmin, ymin, xmax, ymax
    centre = complex(*pivot) if pivot else complex(xmin + xmax, ymin + ymax) / 2
    turn = cmath.rect(1, math.radians(degrees))
    points = [centre + (complex(x, y) - centre) * turn for x in (xmin, xmax) for y in (ymin, ymax)]
    return enclosing([round(value, 9) for point in points for value in (point.real, point.imag)])


def ellipse(
    x: float, y: float, across: float, down: float, degrees: float
) -> tuple[float, float, float, float]:
    """Returns the upright box around an ellipse with these radii."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width, height = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return x - width, y - height, x + width, y + height


def are_fractions(largest: float) -> bool:
    """Whether coordinates up to `largest` are shares of the image, allowing for some overshoot."""
    return largest < 2
