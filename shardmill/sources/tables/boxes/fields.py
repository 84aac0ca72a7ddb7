"""What a table says beside a box's coordinates: its class, area and flags, and the image's size."""

from __future__ import annotations

from typing import Any

from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Rejected
from shardmill.sources.paths.names import LABEL_COLUMNS
from shardmill.sources.tables import cells
from shardmill.sources.tables.boxes.notation import Notation, Size
from shardmill.sources.tables.boxes.values import class_name, stated_size
from shardmill.sources.tables.table import Cells, Table

ONE_CLASS = "object"
CLASS_COLUMNS = (*(name for group in LABEL_COLUMNS for name in group), "categories")
CROWD, DIFFICULT, TRUNCATED = (
    ("is_crowd", "is_group_of"),
    ("difficult",),
    ("truncated", "is_truncated"),
)


def size_columns(table: Table, taken: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Returns the columns of the image's width and height, or none."""
    for prefix in ("image_", "img_", ""):
        width, height = table.column(f"{prefix}width"), table.column(f"{prefix}height")
        if width and height and width not in taken:
            return width, height
    return ()


def size_in(record: Cells, columns: tuple[str, ...]) -> Size:
    if not columns:
        return None
    width, height = (cells.plain(record.get(column)) for column in columns)
    width, height = (cells.number(v.strip()) if isinstance(v, str) else v for v in (width, height))
    return stated_size(width, height)


def name_of(cell: Any, names: tuple[str, ...] | None) -> str:
    """Returns a box's class, which may be an index into `names`. Else raises `ValueError`."""
    try:
        text = class_name(cells.text_of(cell))
    except Rejected as rejected:
        raise ValueError(rejected.detail) from None
    if not text:
        raise ValueError("it has no class")
    if whole := cells.WHOLE_FLOAT.fullmatch(text):
        text = whole[1]
    if names and text.isdecimal() and int(text) < len(names):
        return names[int(text)]
    return text


def classes_of(names: tuple[str, ...] | None) -> LabelMap | None:
    """Returns the classes in the file's own order, from 1 since 0 is the background."""
    ids = {name: number for number, name in enumerate(names or (), 1)}
    return LabelMap.from_ids(ids, detection=True) if ids else None


def area_of(cell: Any, notation: Notation) -> float | None:
    try:
        return None if notation.relative else notation.numbers([cell])[0]
    except ValueError:  # the box's own area stands in
        return None
