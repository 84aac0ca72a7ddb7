"""Boxes as sources give them and as records store them, and what can be wrong with one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class Box:
    """One object. Coordinates are pixels, or 0 to 1 where `relative` is set.

    `area` is the object's own area where the source states one (COCO's is that of the
    segmentation), in pixels of the same image as the coordinates.
    """

    label: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    relative: bool = False
    area: float | None = None
    is_crowd: bool = False
    difficult: bool = False
    truncated: bool = False

    def frozen_text(self) -> str:
        """Returns what is hashed and sorted by. A new field may be added only where it is set."""
        return (
            f"Box(label={self.label!r}, xmin={self.xmin!r}, ymin={self.ymin!r}, "
            f"xmax={self.xmax!r}, ymax={self.ymax!r}, relative={self.relative!r}, "
            f"area={self.area!r}, is_crowd={self.is_crowd!r}, difficult={self.difficult!r}, "
            f"truncated={self.truncated!r})"
        )


@dataclass(frozen=True, slots=True)
class Objects:
    """The boxes of one image. None at all is a valid negative.

    `stated_size` is the (width, height) that the annotation claims, if it claims one other than 0.
    """

    boxes: tuple[Box, ...] = ()
    stated_size: tuple[int, int] | None = None

    def frozen_text(self) -> str:
        """Returns what ids and annotation hashes are made of. A change would move rows."""
        boxes = ", ".join([box.frozen_text() for box in self.boxes]) + "," * (len(self.boxes) == 1)
        return f"Objects(boxes=({boxes}), stated_size={self.stated_size!r})"


class Fault(StrEnum):
    """The values are public: programs read them from `annotation_problems.jsonl`."""

    CLIPPED = "clipped"
    INVERTED = "inverted"
    EMPTY = "empty"
    OUTSIDE = "outside"
    CROPPED_AWAY = "cropped_away"
    MALFORMED = "malformed"
    REPEATED = "repeated"
    UNKNOWN_CLASS = "unknown_class"
    NO_IMAGE = "no_image"
    NOT_LISTED = "not_listed"
    SIZE_MISMATCH = "size_mismatch"


@dataclass(frozen=True, slots=True)
class Problem:
    """One line of `annotation_problems.jsonl`. `id` is that of the image."""

    id: str
    problem: Fault
    detail: str
