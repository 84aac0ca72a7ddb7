"""The one geometry that pixels, boxes and masks share. Pure arithmetic on sizes.

Coordinates are continuous: pixel `i` covers `i` to `i + 1`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

Size = tuple[int, int]
Rectangle = tuple[float, float, float, float]

# For each EXIF orientation, what makes a file's pixels upright, in this order:
# swap x with y, mirror x, mirror y.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_UNDONE_BY = {6: 8, 8: 6}


@dataclass(frozen=True, slots=True)
class Geometry:
    """The `window` of the upright `source` is scaled to `content`, at `offset` within `size`."""

    source: Size
    window: Rectangle
    content: Size
    offset: Size
    size: Size
    unchanged: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "unchanged", self.source == self.content == self.size)

    @property
    def scale(self) -> tuple[float, float]:
        """Stored pixels for each source pixel, across and down."""
        left, top, right, bottom = self.window
        return self.content[0] / (right - left), self.content[1] / (bottom - top)

    def place(self, rectangle: Rectangle) -> Rectangle:
        """Returns the visible part of a rectangle of the upright source, in stored pixels."""
        left, top, right, bottom = clip(rectangle, self.window)
        (across, down), (x, y), (x0, y0, _, _) = self.scale, self.offset, self.window
        return (
            x + (left - x0) * across,
            y + (top - y0) * down,
            x + (right - x0) * across,
            y + (bottom - y0) * down,
        )


@lru_cache(maxsize=4096)
def fit_geometry(source: Size, target: Size | None, fit: str | None) -> Geometry:
    """Returns how an upright image of size `source` reaches `target`."""
    width, height = source
    whole = (0.0, 0.0, float(width), float(height))
    if target is None or fit == "stretch":
        return Geometry(source, whole, target or source, (0, 0), target or source)
    wider = width * target[1] > height * target[0]
    if fit == "crop":
        x = (width - height * target[0] / target[1]) / 2 if wider else 0.0
        y = 0.0 if wider else (height - width * target[1] / target[0]) / 2
        return Geometry(source, (x, y, width - x, height - y), target, (0, 0), target)
    if wider == (fit == "shortest"):
        content = (max(1, round(width * target[1] / height)), target[1])
    else:
        content = (target[0], max(1, round(height * target[0] / width)))
    size = target if fit == "pad" else content
    offset = ((size[0] - content[0]) // 2, (size[1] - content[1]) // 2)
    return Geometry(source, whole, content, offset, size)


@dataclass(frozen=True, slots=True)
class Frame:
    """The picture that annotations were drawn on, and the orientation that makes it upright."""

    size: Size
    orientation: int = 1


def same_shape(one: Size, other: Size) -> bool:
    """Within 1%. In whole numbers, as an annotation may claim a size that no float holds."""
    a, b = one[0] * other[1], one[1] * other[0]
    return 100 * abs(a - b) <= max(a, b)


def clip(rectangle: Rectangle, bounds: Rectangle) -> Rectangle:
    left, top, right, bottom = bounds
    return (
        min(max(rectangle[0], left), right),
        min(max(rectangle[1], top), bottom),
        min(max(rectangle[2], left), right),
        min(max(rectangle[3], top), bottom),
    )


def turned(size: Size, orientation: int) -> Size:
    """Returns the upright size from that in the file, and the reverse."""
    return (size[1], size[0]) if orientation > 4 else size


def to_upright(rectangle: Rectangle, size: Size, orientation: int) -> Rectangle:
    """Moves a rectangle from a file's pixels, of `size`, to the upright image."""
    swap, mirror_x, mirror_y = TURNS[orientation]
    left, top, right, bottom = rectangle
    width, height = turned(size, orientation)
    if swap:
        left, top, right, bottom = top, left, bottom, right
    if mirror_x:
        left, right = width - right, width - left
    if mirror_y:
        top, bottom = height - bottom, height - top
    return left, top, right, bottom


def from_upright(rectangle: Rectangle, size: Size, orientation: int) -> Rectangle:
    """Moves a rectangle from the upright image, of `size`, to its file's pixels."""
    return to_upright(rectangle, size, _UNDONE_BY.get(orientation, orientation))
