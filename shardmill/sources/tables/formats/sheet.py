"""A spreadsheet: Excel's formats and OpenDocument."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import split_in
from shardmill.sources.tables.formats.grid import grid_table, names_image
from shardmill.sources.tables.lines import Span, open_bytes
from shardmill.sources.tables.table import Table, held_table
from shardmill.storage import Location

Rows = list[tuple[int, list[str]]]


def read_sheet(file: Location, options: SourceOptions) -> Table:
    """Reads the one sheet that has rows or names images, or a sheet for each split."""
    sheets = {name: rows for name, rows in _sheets(file) if rows}
    naming = {n: rows for n, rows in sheets.items() if any(names_image(c) for _, c in rows[:100])}
    chosen = naming or sheets
    splits = [split_in(name) for name in chosen]
    if len(chosen) != 1 and not (chosen and all(splits)):
        found = f"several sheets with rows: {listing(chosen)}" if chosen else "no rows"
        raise UsageError(f"{file} has {found}. Save the one that lists the images by itself.")
    tables = [_table(file, rows, options) for rows in chosen.values()]
    table = tables[0]
    if len(tables) > 1:
        records = (
            {"split": split} | record if isinstance(record, dict) else record
            for split, own in zip(splits, tables, strict=True)
            for _, record in own.records(Span())
        )
        table = held_table("xlsx", file, records)
        table.typed = False
    if len(sheets) > 1:
        table.detected["sheets"] = listing(chosen)
    return table


def _table(file: Location, rows: Rows, options: SourceOptions) -> Table:
    def grid(_: Span) -> Iterator[tuple[int, list[str] | Rejected]]:
        return iter(rows)

    return grid_table("xlsx", file, grid, options)


def _sheets(file: Location) -> Iterator[tuple[str, Rows]]:
    import python_calamine as calamine

    try:
        with open_bytes(file) as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
            for sheet in book.sheets_metadata:
                if sheet.visible == calamine.SheetVisibleEnum.Visible:
                    cells = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                    rows = enumerate(([*map(_text, row)] for row in cells), 1)
                    yield sheet.name, [(line, row) for line, row in rows if "".join(row).strip()]
    except calamine.CalamineError as error:
        raise UsageError(
            f"{file} cannot be read as a spreadsheet: {error}. Save it again."
        ) from None


def _text(cell: Any) -> str:
    """A sheet has no whole numbers, so 3.0 is 3."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
