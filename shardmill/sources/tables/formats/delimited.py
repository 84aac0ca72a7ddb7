"""CSV and its kin, with whatever delimiter a spreadsheet chose."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from shardmill.inspecting.safe_csv import MARK, unescaped
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.formats import vertex
from shardmill.sources.tables.formats.grid import grid_table, names_image
from shardmill.sources.tables.formats.path_list import is_list, list_table
from shardmill.sources.tables.lines import MAX_LINE, Span, TextFile
from shardmill.sources.tables.table import Cells, Table, mapped
from shardmill.storage import Location

_DELIMITERS = "\t;,|"  # of two that fit as well, the first is the less likely to be in a value
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?')


def read_delimited(location: Location, options: SourceOptions, may_be_list: bool = False) -> Table:
    """`may_be_list` is for a name that does not say whether the file is a "path label" list."""
    _allow_long_cells()
    file = TextFile.detect(location, options)
    head = file.head()
    hint = _EXCEL_HINT.fullmatch(head[0])
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(head))
    if delimiter is None and (may_be_list or is_list(head)):
        return list_table(file, options)
    if delimiter is None:  # one column, whose values may hold what delimits other files
        delimiter = next((d for d in ",\t;|" if not any(d in line for line in head)), ",")
    file.delimiter, file.spaced = delimiter, _is_spaced(head, delimiter)
    grid = partial(_rows, file, delimiter, bool(hint))
    table = vertex.vertex_table(file, grid, options) or grid_table(
        "tsv" if delimiter == "\t" else "csv", file, grid, options
    )
    if delimiter not in ",\t":
        table.detected["delimiter"] = repr(delimiter)
    if MARK in table.columns:  # `inspect --export` wrote it
        return mapped(table, [unescaped(name) for name in table.columns if name != MARK], _as_typed)
    return table


def _as_typed(record: Cells) -> Cells:
    return {unescaped(name): unescaped(cell) for name, cell in record.items() if name != MARK}


def _allow_long_cells() -> None:
    # The module's own limit holds for the whole process, and is far below ours.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def _find_delimiter(head: list[str]) -> str | None:
    """Returns the delimiter that cuts out image names, and the most rows of one width."""
    scores: dict[str, tuple[bool, float]] = {}
    for delimiter in _DELIMITERS:
        rows = [row for row in _parsed(head, delimiter) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        images = [row for row in rows if names_image(row)]
        cuts_images = 2 * sum(len(row) > 1 for row in images) > len(images)
        below_titles = rows[min(len(rows) // 2, 30) :]
        if widths and (
            cuts_images or 2 * sum(len(r) > 1 for r in below_titles) > len(below_titles)
        ):
            scores[delimiter] = cuts_images, max(widths.values()) / len(rows)
    best = max(scores, key=scores.__getitem__, default=None)
    if best == "\t" and any("\t" not in line and is_list([line]) for line in head):
        return None
    # The commas of `a.jpg 3,7` are between labels.
    return None if best and not scores[best][0] and is_list(head) else best


def _parsed(head: list[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return  # the real reading says where


def _is_spaced(head: list[str], delimiter: str) -> bool:
    """Whether the file was typed as `a, b, c`, so that the spaces are no part of the values."""
    lines = [re.sub(r'"[^"]*"', '""', line) for line in head]
    spaced = sum(line.count(delimiter + " ") for line in lines)
    return delimiter == " " or 2 * spaced > sum(line.count(delimiter) for line in lines)


def _rows(
    file: TextFile, delimiter: str, has_hint: bool, span: Span
) -> Iterator[tuple[int, list[str] | Rejected]]:
    _allow_long_cells()
    last, spaced, before = "", file.spaced, span.before

    def lines() -> Iterator[str]:
        nonlocal last
        for last in file.lines(span):  # noqa: UP028
            yield last

    # Strict, or a quote that is never closed would swallow the rest of the file in silence.
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    if has_hint and not before:
        next(reader)
    line = before + reader.line_num + 1
    while True:
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield line, [cell.rstrip(" ") for cell in cells] if spaced else cells
                line = before + reader.line_num + 1
            return
        except csv.Error as error:
            if (end := before + reader.line_num) > line or "limit" in str(error):
                raise UsageError(
                    f"{file.location}, line {line:,}: a quote opens a cell that is not closed "
                    f"properly by line {end:,}, or within {MAX_LINE:,} characters. "
                    'Close it, and write a quote inside a quoted cell as "".'
                ) from None
            yield line, _loosely_quoted(last, delimiter)
            line += 1


def _loosely_quoted(line: str, delimiter: str) -> list[str] | Rejected:
    """Reads `"a" , "b"`, and rejects any other text after a closing quote."""
    tight = re.sub(rf'" +(?={re.escape(delimiter)}|\r|\n|$)', '"', line)
    try:
        return next(csv.reader([tight], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return Rejected(
            Reason.BAD_ROW,
            f'a quote is out of place in {line.strip()[:80]!r}; write one inside a cell as ""',
        )
