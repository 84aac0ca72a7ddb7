"""Boxes as sources give them and as records store them, and what can be wrong with one."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum

MOST_BOXES = 100_000  # of one image
LONGEST_SIDE = 1_000_000  # of an image, as in libpng


@dataclass(frozen=True, slots=True)
class Polygons:
    """The pieces of an object. Each is x, y, x, y and so on as float64, in its box's units."""

    pieces: tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Runs:
    """The uint32 lengths of runs down the columns of a picture, off and on in turn, as in COCO."""

    lengths: bytes
    size: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Box:
    """One object. Coordinates are pixels, or 0 to 1 where `relative` is set.

    `area` is the object's own area where the source states one (COCO's is that of the
    segmentation), in pixels of the same image as the coordinates. `mask` is what the object
    covers; as bytes, it is a PNG of the whole image. `points` has x, y and the visibility of each
    keypoint, in the box's units.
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
    mask: Polygons | Runs | bytes | None = field(default=None, repr=False)
    points: tuple[float, ...] = field(default=(), repr=False)

    def frozen_text(self) -> str:
        """Returns what is hashed and sorted by. A new field may be added only where it is set."""
        more = f", points={self.points!r}" if self.points else ""
        if self.mask is not None:
            more += f", mask={_mask_digest(self.mask)}"
        return (
            f"Box(label={self.label!r}, xmin={self.xmin!r}, ymin={self.ymin!r}, "
            f"xmax={self.xmax!r}, ymax={self.ymax!r}, relative={self.relative!r}, "
            f"area={self.area!r}, is_crowd={self.is_crowd!r}, difficult={self.difficult!r}, "
            f"truncated={self.truncated!r}{more})"
        )


def _mask_digest(mask: Polygons | Runs | bytes) -> str:
    if isinstance(mask, Polygons):
        parts = mask.pieces
    else:
        parts = (mask,) if isinstance(mask, bytes) else (mask.lengths, b"%dx%d" % mask.size)
    return "+".join([hashlib.blake2b(part, digest_size=8).hexdigest() for part in parts])


@dataclass(frozen=True, slots=True)
class Objects:
    """The boxes of one image. None at all is a valid negative.

    `stated_size` is the (width, height) that the annotation claims, if it claims one other than 0.
    """

    boxes: tuple[Box, ...] = ()
    stated_size: tuple[int, int] | None = None

    @property
    def excess(self) -> str | None:
        """Says which limit they pass, if one."""
        if len(self.boxes) > MOST_BOXES:
            return f"it has {len(self.boxes):,} objects; the limit is {MOST_BOXES:,}"
        if self.stated_size and max(self.stated_size) > LONGEST_SIDE:
            return f"its annotation states a side of over {LONGEST_SIDE:,} pixels"
        return None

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
