"""What four numbers of a table mean: corners or a size, pixels or fractions."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.sources.tables import cells
from shardmill.sources.tables.boxes.values import are_fractions, number, rotated
from shardmill.sources.tables.table import Table

Corners = tuple[float, float, float, float]
Size = tuple[int, int] | None

WITH_ANGLE = {
    "xywhr": "a corner, the size, and a turn about the centre in radians",
    "cxcywha": "the centre, the size, and a turn in degrees, as Detectron2 has them",
}
_FORMS = ("xyxy", "xywh", "cxcywh")
# A comma that cannot be a separator of thousands.
_DECIMAL_COMMA = re.compile(r"^-?0,|,(\d{1,2}|\d{4,})$|\d{4},")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '](?=\d{3}\b)")
_NEARLY_ALL = 0.95


def corners(values: Sequence[float], form: str) -> Corners:
    a, b, c, d, *angle = values
    if form in WITH_ANGLE:
        turn = sum(angle) if form == "cxcywha" else math.degrees(sum(angle))
        return rotated(corners((a, b, c, d), form[:-1]), turn)
    if form == "xywh":
        return a, b, a + c, b + d
    return (a - c / 2, b - d / 2, a + c / 2, b + d / 2) if form == "cxcywh" else (a, b, c, d)


@dataclass(frozen=True)
class Notation:
    """How one table writes its boxes."""

    form: str = "xyxy"
    relative: bool = False
    comma: bool = False

    def __str__(self) -> str:
        return f"{self.form}, in {'fractions' if self.relative else 'pixels'}"

    def numbers(self, values: Iterable[Any]) -> list[float]:
        """Raises `ValueError` for a cell that is no number."""
        return [number(self._spelled_plainly(value)) for value in values]

    def corners(self, values: Sequence[float]) -> Corners:
        """Raises `ValueError` for a box in other units than the rest of the table."""
        if len(values) not in (4, 4 + (self.form in WITH_ANGLE)):
            raise ValueError(f"a box has 4 values, and this one has {len(values)}")
        small = are_fractions(max(values))
        if self.relative and not small:
            raise ValueError(f"{max(values):g} is no fraction, as the other boxes' values are")
        if not self.relative and max(values) <= 1 and any(value % 1 for value in values):
            raise ValueError("it is in fractions, and the other boxes are in pixels")
        return corners(values, self.form)

    def _spelled_plainly(self, value: Any) -> Any:
        if not isinstance(value, str):
            return cells.plain(value)
        text = _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", value).strip())
        parsed = cells.number(text, comma=self.comma)
        return text if parsed is None else parsed


def notation_of(
    table: Table, sample: Sequence[tuple[Sequence[Any], Size]], form: str | None
) -> Notation:
    """Returns the notation that the first boxes show. `form` is None where no name tells it."""
    texts = (value for values, _ in sample for value in values if isinstance(value, str))
    reader = Notation(comma=any(_DECIMAL_COMMA.search(text.strip()) for text in texts))
    boxes = []
    for values, size in sample:
        try:
            numbers = reader.numbers(values)
        except ValueError:  # it is reported when its row is read
            continue
        if len(numbers) == 4 and any(numbers):
            boxes.append((numbers, size))
    relative = 2 * sum(are_fractions(max(numbers)) for numbers, _ in boxes) > len(boxes)
    if relative:
        boxes = [(numbers, (1, 1)) for numbers, _ in boxes]
    return Notation(form or _form_of(table, boxes, relative), relative, reader.comma)


def _form_of(table: Table, boxes: list[tuple[list[float], Size]], relative: bool) -> str:
    def fits(form: str) -> bool:
        inside = sum(_is_inside(corners(numbers, form), size) for numbers, size in boxes)
        return inside >= _NEARLY_ALL * len(boxes)

    possible = [form for form in _FORMS if (relative or form != "cxcywh") and fits(form)]
    if len(possible) == 1:
        return possible[0]
    if relative:
        raise UsageError(
            f"The boxes of {table.name}, such as {boxes[0][0]}, do not show what their four "
            "values are. Say so with --box-format xyxy, xywh or cxcywh."
        )
    if possible and boxes:
        table.notes.append(
            "Boxes are read as COCO's x, y, width and height, but would also fit as corners. "
            "Look at the report, and pass --box-format xyxy if they are."
        )
    return "xywh"


def _is_inside(box: Corners, size: Size) -> bool:
    width, height = (side * 1.02 for side in size or (math.inf, math.inf))
    least = -0.02 * width if size else -math.inf
    return least <= box[0] < box[2] <= width and least <= box[1] < box[3] <= height
