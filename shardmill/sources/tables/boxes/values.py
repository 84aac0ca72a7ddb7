"""Text, numbers and flags, as annotation tools write them."""

from __future__ import annotations

import codecs
import errno
import math
from collections.abc import Sequence

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.paths.names import row_id
from shardmill.storage import Location

MAX_ANNOTATION_BYTES = 32_000_000  # of one image's annotation file
MAX_CLASS_ID = 100_000


def decode(data: bytes) -> str:
    """Returns the text of UTF-8, of UTF-16 with a byte order mark, or else of Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def read_text(file: Location) -> str:
    """Returns a file that the whole source depends on, or raises `UsageError`."""
    try:
        return decode(file.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None


def read_lines(file: Location) -> list[str]:
    """Like `read_text`, as stripped lines, less the empty ones."""
    return [stripped for line in read_text(file).splitlines() if (stripped := line.strip())]


def read_annotation(file: Location) -> bytes:
    """Returns one image's annotation file, or raises `Rejected`."""
    try:
        return file.read_bytes(MAX_ANNOTATION_BYTES)
    except OSError as error:
        large = error.errno == errno.EFBIG
        cause = f"over {MAX_ANNOTATION_BYTES:,} bytes" if large else error.strerror or error
        raise Rejected(Reason.BAD_ANNOTATION, f"cannot read {file.name}: {cause}") from None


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


def are_fractions(largest: float) -> bool:
    """Whether coordinates up to `largest` are shares of the image, allowing for some overshoot."""
    return largest < 2
