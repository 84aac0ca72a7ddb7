"""From rows of cells to a table: finding the header, if there is one, below any title."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TypeAlias

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.text import count
from shardmill.options.source import SourceOptions
from shardmill.sources.paths import names
from shardmill.sources.tables.cells import fold, is_number
from shardmill.sources.tables.lines import Span, TextFile
from shardmill.sources.tables.table import SAMPLE_ROWS, Numbered, Table, sample_of
from shardmill.storage import Location

# Streams the rows that are not empty, with their line numbers.
Grid: TypeAlias = "Callable[[Span], Iterator[tuple[int, list[str] | Rejected]]]"

_KNOWN = frozenset(chain(*names.PATH_COLUMNS, *names.LABEL_COLUMNS, names.SPLIT_COLUMNS))
_MOST_TITLES = 30
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


def names_image(cells: list[str]) -> bool:
    return any(names.is_image_name(cell.strip()) for cell in cells)


def extent(cells: list[str]) -> int:
    """Returns the number of cells up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def first_rows(grid: Grid) -> list[tuple[int, list[str]]]:
    head, size = [], 0
    for line, cells in islice(grid(Span()), SAMPLE_ROWS):
        if isinstance(cells, list):
            head.append((line, cells))
            size += sum(map(len, cells))
            if size > 8_000_000:
                break
    return head


def _looks_like_data(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row has a number above numbers, or a value like those of its column."""
    for column, cell in enumerate(first):
        below = [cells[column] for cells in rest if len(cells) > column and cells[column].strip()]
        if cell.strip() and below and cell in below and cell not in ("0", "1"):
            return True
        if below and all(is_number(text.strip()) for text in (cell, *below)):
            return True
        if (
            not column
            and below
            and _shape(cell)
            and 2 * [*map(_shape, below)].count(_shape(cell)) > len(below)
        ):
            return True
    return False


def _shape(cell: str) -> str:
    """Returns what `apple_pie/11` and `waffles/2` have in common, and `img_1` and `dog_20`."""
    name = cell.strip()
    return "" if " " in name else "/" * name.count("/") or "0" * bool(re.search(r"\D.*\d$", name))


def _find_start(rows: list[list[str]], options: SourceOptions) -> tuple[int, bool]:
    """Returns the position of the first row that is no title, and whether it is a header."""
    extents = Counter(map(extent, rows))
    usual = max(extents, key=lambda width: (extents[width], width))
    given = (options.path_column, options.label_column, options.split_column, options.id_column)
    known = _KNOWN | {fold(name) for name in given if name and not name.isdigit()}
    full: int | None = None  # the first row that is as wide as most
    best, most_known = 0, 0
    for position, cells in enumerate(rows[:_MOST_TITLES]):
        if names_image(cells):
            full = position if full is None else full
            break
        if extent(cells) == 1 < usual:
            continue
        score = len({fold(cell) for cell in cells} & known)
        # Below a full row, one familiar word is likelier to be a value than a name.
        above_images = position + 1 < len(rows) and names_image(rows[position + 1])
        needed = 1 if full is None or (above_images and usual == 1) else 2
        if score >= needed and score > most_known:
            best, most_known = position, score
        if full is None and extent(cells) >= usual and not cells[0].startswith("# "):
            full = position
    full = full or 0
    if options.header == "no":
        return full, False
    if most_known and (best >= full or extent(rows[best]) >= usual - 1):
        return best, True
    is_data = names_image(rows[full]) or _looks_like_data(rows[full], rows[full + 1 :])
    return full, options.header == "yes" or not is_data


def _column_names(
    file: Location, header: list[str], data: list[list[str]]
) -> tuple[list[str], set[str]]:
    """Returns a name for each position, and those of the names that are not to be stored."""
    # Spreadsheets pad every row with delimiters, far beyond the last column in use.
    width = min(len(header), max(map(extent, [header, *data])))
    columns, hidden = [], set()
    for position, cell in enumerate(header[:width]):
        name = " ".join(cell.lstrip("\ufeff#" if position == 0 else "").split())
        if _UNNAMED.fullmatch(name):
            name = f"column_{position + 1}"
            cells = [row[position].strip() for row in data if len(row) > position]
            if not any(cells) or (position == 0 and all(map(str.isdigit, cells))):
                hidden.add(name)
        if name in columns:
            raise UsageError(
                f"{file} has two columns named {name!r}. Rename one of them or, if the "
                "first row is no header, pass --header no."
            )
        columns.append(name)
    return columns, hidden


def _records(
    grid: Grid, columns: list[str], header: list[str] | None, first_line: int, span: Span
) -> Iterator[Numbered]:
    width = len(columns)
    for line, cells in grid(span):
        # Files that were joined with `cat` repeat their header.
        if line < first_line or cells == header:
            continue
        if isinstance(cells, Rejected):
            yield line, cells
        elif len(cells) == width or extent(cells) <= width:
            yield line, dict(zip(columns, cells))  # noqa: B905  A keyword doubles its time.
        else:
            detail = (
                f"{extent(cells)} cells where the table has {count(width, 'column')}; "
                "put quotes around a value that holds the delimiter"
            )
            yield line, Rejected(Reason.BAD_ROW, detail)


def grid_table(kind: str, source: TextFile | Location, grid: Grid, options: SourceOptions) -> Table:
    """Returns the table that the rows of a text file or of a sheet make."""
    file, text = (source.location, source) if isinstance(source, TextFile) else (source, None)
    head = first_rows(grid)
    if not head:
        raise UsageError(f"{file} has no row that can be read. Check its quotes.")
    rows = [cells for _, cells in head]
    start, has_header = _find_start(rows, options)
    header = rows[start] if has_header else None
    if header is None:
        widths = Counter(map(extent, rows[start:]))
        # A few rows that are wider than the others have a stray delimiter, not a further column.
        width = max(w for w, n in widths.items() if n * 10 >= max(widths.values()))
        columns, hidden = _column_names(file, [""] * width, rows[start:])
        hidden &= {name for n, name in enumerate(columns) if n or not rows[start][0].strip()}
    else:
        columns, hidden = _column_names(file, header, rows[start + 1 :])
    first_line = head[start][0] if start or has_header else 0
    records = partial(_records, grid, columns, header, first_line)
    sample = sample_of(records(Span()))
    table = Table(kind, str(file), tuple(columns), records, sample, file, text=text)
    table.has_header, table.hidden = has_header, frozenset(hidden)
    if not has_header:
        table.detected["header"] = "none"
    if start:
        table.notes.append(
            f"Skipped {count(start, 'title row')} above line {head[start][0]} of "
            f"{file.name}, starting with {' '.join(rows[0]).strip()[:40]!r}."
        )
    return table
