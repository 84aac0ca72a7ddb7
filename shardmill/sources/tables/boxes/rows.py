"""A table with a box in each row, as labelling tools and Vertex AI write it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from shardmill.model.annotations import Box, Fault, Objects, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rows import Row
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.names import PATH_COLUMNS, SPLIT_COLUMNS, is_image_name
from shardmill.sources.tables import cells
from shardmill.sources.tables.boxes.fields import (
    CLASS_COLUMNS,
    CROWD,
    DIFFICULT,
    ONE_CLASS,
    TRUNCATED,
    area_of,
    classes_of,
    name_of,
    size_columns,
    size_in,
)
from shardmill.sources.tables.boxes.notation import Notation, notation_of
from shardmill.sources.tables.boxes.values import enclosing, flag
from shardmill.sources.tables.table import Cells, Claim, Table

_PREFIXES = ("bbox_", "box_", "bndbox_", "")
# The names of four columns, and their form where the names tell it.
_FOURS = (
    ("xmin ymin xmax ymax", "xyxy"),
    ("minx miny maxx maxy", "xyxy"),
    ("left top right bottom", "xyxy"),
    ("xtl ytl xbr ybr", "xyxy"),
    ("x1 y1 x2 y2", "xyxy"),
    ("x0 y0 x1 y1", "xyxy"),
    *(
        (f"{corner} {size}", form)
        for corner, form in (
            *(("xmin ymin", "xywh"), ("left top", "xywh"), ("x1 y1", "xywh"), ("x y", None)),
            *(("x_center y_center", "cxcywh"), ("center_x center_y", "cxcywh")),
            *(("cx cy", "cxcywh"), ("xc yc", "cxcywh")),
        )
        for size in ("w h", "box_width box_height", "bbox_width bbox_height", "width height")
    ),
)
_OTHER_CORNERS = ("x3", "y3", "x4", "y4")


def claim_box_rows(table: Table, options: SourceOptions) -> Claim | None:
    """Returns the claim of a table with four columns of coordinates, or one column of four."""
    found = _box_columns(table) or _nameless_columns(table, options)
    if found is None:
        return None
    columns, form = found
    size = size_columns(table, columns)
    crowd, difficult, truncated = (table.column(*n) for n in (CROWD, DIFFICULT, TRUNCATED))
    extras = table.column("area"), crowd, difficult, truncated
    claimed = {*columns, *size, *filter(None, extras)}
    label = _class_column(table, options, claimed)
    reader = _BoxRowReader(columns, label, table.class_names.get(label or ""), size, *extras)
    sample = [(reader.four(record), size_in(record, size)) for record in table.sample]
    if label and not table.values(label) and any(four for four, _ in sample):
        raise UsageError(
            f"The class column {label!r} of {table.name} is empty. Fill it, remove it, or name "
            "another with --label-column."
        )
    reader.notation = notation_of(table, sample, options.box_format or form)
    detected = {"boxes": f"{', '.join(columns)} ({reader.notation})"}
    detected["class column"] = label or f"none; every box is an {ONE_CLASS!r}"
    claimed |= {label} if label else set()
    return Claim(
        frozenset(claimed),
        reader.fill,
        row_for_each_box=True,
        classes=classes_of(reader.names),
        detected=detected,
        heeded=frozenset({"box_format"}),
    )


def _box_columns(table: Table) -> tuple[tuple[str, ...], str | None] | None:
    for names, form in _FOURS:
        columns = (table.column(*(start + name for start in _PREFIXES)) for name in names.split())
        four = tuple(filter(None, columns))
        if len(four) < 4:
            continue
        more = tuple(filter(None, map(table.column, _OTHER_CORNERS)))
        if names == "x1 y1 x2 y2" and more:
            is_quadrilateral = len(more) == 4 and not table.column("x5")
            return ((*four, *more), form) if is_quadrilateral else None
        return four, form
    column = table.column("bbox", "box", "bounding_box")
    if column and any(len(_listed(cell)) == 4 for cell in table.values(column)):
        return (column,), None
    return None


def _nameless_columns(table: Table, options: SourceOptions) -> tuple[tuple[str, ...], str] | None:
    """Finds four numbers in a row that has no header, beside a path and at most a class.

    They must be corners, unless `--box-format` says what they are.
    """
    is_asked = options.box_format or options.task == "detect"
    if table.has_header or not (is_asked or not (options.label_column or options.multi_label)):
        return None
    label = table.named(options.label_column)
    columns = [c for c in table.columns[1:] if table.values(c)]
    fours = [tuple(columns[start : start + 4]) for start in range(len(columns) - 3)]
    found = []
    for four in fours if is_asked or len(columns) <= 5 else ():
        boxes = [[cells.number(str(r.get(c, "")).strip()) for c in four] for r in table.sample]
        numbers = [[v for v in box if v is not None] for box in boxes if box != [None] * 4]
        good = [box for box in numbers if len(box) == 4]
        if label not in four and len(good) > 0.9 * len(numbers):
            corners = sum(box[0] < box[2] and box[1] < box[3] for box in good)
            is_hot = all(value in (-1, 0, 1) for box in good for value in box)
            found += [four] * bool(
                options.box_format or (corners > 0.95 * len(good) and not is_hot)
            )
    if len(found) > 1:
        raise Unsettled(
            f"{table.name} has no header, and its boxes could be in several of its columns.",
            [
                Choice(
                    f"the class from column {number}", {"label_column": number, "task": "detect"}
                )
                for number in (c.removeprefix("column_") for c in (columns[0], columns[-1]))
            ],
        )
    return (found[0], "xyxy") if found else None


def _listed(cell: Any) -> list[Any]:
    """Returns the values of a cell such as `[1, 2, 3, 4]` or `1 2 3 4`."""
    if isinstance(cell, str):
        return cell.strip("[]() ").replace(",", " ").split()
    value = cells.plain(cell)
    return value if isinstance(value, list) else [] if value is None else [value]


def _class_column(table: Table, options: SourceOptions, claimed: set[str]) -> str | None:
    if table.says_none(options.label_column):
        return None
    if options.label_column:
        if column := table.named(options.label_column):
            return column
        raise table.no_such_column("label_column", options.label_column)
    if column := table.column(*CLASS_COLUMNS):
        return column
    named = (options.path_column, options.id_column, options.split_column, options.group_by)
    known = (*filter(None, named), *SPLIT_COLUMNS, *(n for g in PATH_COLUMNS[:3] for n in g), "id")
    others = claimed | table.hidden | {table.named(name) for name in known}
    left = [column for column in table.columns if column not in others]
    if column := table.class_label(left):
        return column
    if not table.has_header and len(left := [c for c in left[1:] if table.values(c)]) == 1:
        return left[0]
    words = [column for column in left if _holds_words(table.values(column))]
    words = [column for column in words if cells.fold(column) != "source"]
    if len(words) > 1:
        raise UsageError(
            f"The class of a box in {table.name} could be in {listing(words)}. "
            "Choose with --label-column."
        )
    return words[0] if words else None


def _holds_words(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, str)
        and not is_image_name(value.strip())
        and cells.number(value.strip().replace(",", ".")) is None
        for value in values
    )


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip() or cell.strip().lower() in cells.NOT_AVAILABLE
    return cells.plain(cell) is None


@dataclass
class _BoxRowReader:
    columns: tuple[str, ...]
    label: str | None
    names: tuple[str, ...] | None
    size: tuple[str, ...]
    area: str | None
    crowd: str | None
    difficult: str | None
    truncated: str | None
    notation: Notation = Notation()  # noqa: RUF009  It is frozen.

    def _cells(self, record: Cells) -> list[Any]:
        """Returns the cells of the box, which are none in the row of an image without objects."""
        if len(self.columns) == 1:
            cell = record.get(self.columns[0])
            return [] if _is_empty(cell) else _listed(cell)
        found = [record.get(column) for column in self.columns]
        filled = [cell for cell in found if not _is_empty(cell)]
        # Of four corners, Vertex AI may leave out the second and the fourth.
        return filled if len(found) == 8 or not filled else found

    def four(self, record: Cells) -> list[Any]:
        found = self._cells(record)
        return found[:2] + found[4:6] if len(found) == 8 else found

    def fill(self, record: Cells, row: Row) -> list[Problem]:
        size = size_in(record, self.size)
        row.objects = Objects((), size)
        found = self._cells(record)
        label = record.get(self.label) if self.label else None
        if not found and _is_empty(label):
            return []
        try:
            row.objects = Objects((self._box(found, label, record),), size)
        except ValueError as error:
            return [Problem(row.id, Fault.MALFORMED, f"the box in row {row.row}: {error}")]
        return []

    def _box(self, found: list[Any], label: Any, record: Cells) -> Box:
        name = name_of(label, self.names) if self.label else ONE_CLASS
        if not found:
            raise ValueError(f"it has the class {name!r} but no coordinates")
        values = self.notation.numbers(found)
        is_quadrilateral = len(values) == len(self.columns) == 8
        return Box(
            name,
            *self.notation.corners(enclosing(values) if is_quadrilateral else values),
            relative=self.notation.relative,
            area=area_of(record.get(self.area), self.notation) if self.area else None,
            is_crowd=flag(record.get(self.crowd or "")),
            difficult=flag(record.get(self.difficult or "")),
            truncated=flag(record.get(self.truncated or "")),
        )
