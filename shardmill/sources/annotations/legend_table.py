"""A legend whose header names its columns, in whatever order and below whatever title."""

from __future__ import annotations

import re
from collections.abc import Iterator

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.cells import fold, number
from shardmill.sources.tables.formats.delimited import read_delimited
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.table import Cells, Table
from shardmill.storage import Location

_NAMES = ("name", "class name", "label name", "class", "label", "category", "title")
_IDS = ("id", "class id", "label id", "class index", "index", "pixel value", "value")
_CHANNELS = (("r", "red"), ("g", "green"), ("b", "blue"))
_COLOURS = ("color", "colour", "rgb", "rgb values", "hex")
_CELLS = re.compile(r"[,;\t|]")
_HEX = re.compile(r"#?([0-9a-fA-F]{6})")
_TOTALS = ("total", "sum", "grandtotal")


def has_header(text: str) -> bool:
    """Whether one of the first lines names a column of names, and one of ids or colours."""
    values = {*map(fold, (*_IDS, *_COLOURS, *_CHANNELS[0]))}
    lines = (
        {fold(cell.strip(' "')) for cell in _CELLS.split(line)} for line in text.splitlines()[:30]
    )
    return any(cells & values and cells & {*map(fold, _NAMES)} for cells in lines)


def table_entries(
    file: Location, options: SourceOptions
) -> Iterator[tuple[str, int | None, int | None]]:
    """Yields each class's name, id and colour. Raises `UsageError` at a cell that is neither."""
    own = SourceOptions(text_encoding=options.text_encoding, header="yes")
    table = read_delimited(file, own)
    name, ids, colours = table.column(*_NAMES), table.column(*_IDS), _colour_columns(table)
    if not (name and (ids or colours)):
        raise UsageError(
            f"{file}: put its header, such as name,r,g,b or id,name, on one line, and separate "
            "the cells of every line as the header does."
        )
    for line, record in table.records(Span()):
        if not isinstance(record, dict):
            raise UsageError(f"{file}, line {line:,}: {record.detail}.")
        label = record.get(name, "").strip()
        if label and len(record) > 1 and fold(label) not in _TOTALS:
            try:
                yield label, _whole(record, ids) if ids else None, _colour(record, colours)
            except ValueError as error:
                raise UsageError(
                    f"{file}, line {line:,}: {error}. Correct it, or remove the line."
                ) from None


def _colour_columns(table: Table) -> list[str]:
    channels = [column for names in _CHANNELS if (column := table.column(*names))]
    return channels if len(channels) == 3 else [*filter(None, [table.column(*_COLOURS)])]


def _whole(record: Cells, column: str) -> int:
    text = record.get(column, "").strip()
    value = number(text.removesuffix(",0"))
    if value is None or value % 1:
        raise ValueError(f"{column} is {text[:40]!r}, which is no whole number")
    return int(value)


def _colour(record: Cells, columns: list[str]) -> int | None:
    if len(columns) == 1:
        text = record.get(columns[0], "").strip()
        if spelt := _HEX.fullmatch(text):
            return int(spelt[1], 16)
        levels = [int(digits) for digits in re.findall(r"\d{1,9}", text)]
    else:
        levels = [_whole(record, column) for column in columns]
    if columns and (len(levels) != 3 or not all(0 <= level <= 255 for level in levels)):
        raise ValueError("its colour is neither #rrggbb nor three levels from 0 to 255")
    return int.from_bytes(bytes(levels)) if columns else None
