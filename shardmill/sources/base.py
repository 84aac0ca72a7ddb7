"""What every kind of source offers the planner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from shardmill.model.annotations import Problem
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row


@dataclass
class Source:
    """An opened source: what was detected, and a stream of its rows.

    Attributes:
        format: Its name for `--source-format`.
        rows: Streams the rows, once. A row that cannot be read is a `Rejection`; an annotation
            that belongs to no row, or was dropped from one, is a `Problem`. It raises `UsageError`
            where the source as a whole turns out not to be understood.
        detected: What to tell the user was detected, such as `{"label column": "breed"}`.
        has_images: False with `--no-image`.
        has_boxes: Whether rows have `objects`.
        has_masks: Whether rows have a `mask`.
        arrays: Whether images are pixels in memory, which are stored losslessly by default.
        row_for_each_box: Whether rows that share an id are to be merged into one image's boxes.
        label_type: `class` or `float` where the source or the user says which the labels are.
            Otherwise labels that are all numbers, some with a fraction, are a regression target.
        classes: The source's own classes and ids, if it has them.
        notes: What the user should know. `rows` may add to it, and to `warnings`.
        warnings: What the user should look into.
    """

    format: str
    rows: Callable[[], Iterator[Row | Rejection | Problem]]
    detected: dict[str, str] = field(default_factory=dict)
    has_images: bool = True
    has_boxes: bool = False
    has_masks: bool = False
    arrays: bool = False
    row_for_each_box: bool = False
    label_type: str | None = None
    classes: LabelMap | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def task(self) -> str:
        return "detect" if self.has_boxes else "segment" if self.has_masks else "classify"
