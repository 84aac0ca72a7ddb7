"""What kind of values a column holds, judged from the table's sample."""

from __future__ import annotations

from typing import Any

from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.cells import HOT, fold, is_number, number, text_of
from shardmill.sources.tables.pixels import is_embedded
from shardmill.sources.tables.table import Table

PROSE = frozenset({
    "text", "caption", "captions", "prompt", "description", "additionalfeature", "comment",
})  # fmt: skip


def cell_texts(table: Table, column: str) -> list[str]:
    """Returns the sample's single values as text, and "?" for any other."""
    values = (v for v in table.values(column) if not (isinstance(v, float) and v != v))
    plain = (v.get("path") or "?" if isinstance(v, dict) else v for v in values)
    single = ("?" if is_embedded(v) or isinstance(v, list) else v for v in plain)
    return [text_of(v) if isinstance(v, bytes) else str(v).strip() for v in single]


def _is_structure(cell: Any) -> bool:
    """Whether a cell is an object, or a list of objects or of fractions, as an embedding is."""
    items = cell if isinstance(cell, list) else cell.tolist() if getattr(cell, "ndim", 0) else []
    nested = (isinstance(v, dict | list) or (isinstance(v, float) and v % 1) for v in items)
    return isinstance(cell, dict) or any(nested)


def is_sentences(table: Table, column: str) -> bool:
    cells = cell_texts(table, column)
    return sum(cell.count(" ") for cell in cells) > 3 * len(cells)


def holds_pixels(table: Table, column: str) -> bool:
    return any(map(is_embedded, table.values(column)))


def holds_images(table: Table, column: str) -> bool:
    if holds_pixels(table, column):
        return True
    cells = cell_texts(table, column)
    return 2 * sum(is_image_name(cell.partition("?")[0]) for cell in cells) > len(cells)


def is_hot(table: Table, column: str) -> bool:
    cells = cell_texts(table, column)
    return bool(cells) and all(cell.lower() in HOT for cell in cells)


def is_categorical(table: Table, column: str) -> bool:
    cells = cell_texts(table, column)
    return 1 < len(set(cells)) < len(cells) and not all(map(is_number, cells))


def is_prose(table: Table, column: str, *, multi_label: bool) -> bool:
    if fold(column) in PROSE or any(map(_is_structure, table.values(column))):
        return True
    cells = cell_texts(table, column)
    if multi_label or any(number(cell) is not None for cell in cells):
        return False
    return len(set(cells)) == len(cells) and is_sentences(table, column)
