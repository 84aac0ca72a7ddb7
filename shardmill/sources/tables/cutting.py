"""Cutting a manifest's files where rows start, without one process reading them through."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from shardmill.processes.workers import Workers, with_progress
from shardmill.sources.tables.lines import MAX_LINE, Span, TextFile, open_bytes
from shardmill.sources.tables.table import Table

# In these, the byte of a line break, a quote or a delimiter is never part of another character.
_CUTTABLE = re.compile(r"utf-8|ascii|cp125\d|iso8859-\d+")


class _ByteRange(NamedTuple):
    """The lines of a file that start from the byte `start` to before `stop`."""

    table: int
    file: TextFile
    start: int
    stop: float


@dataclass
class _Scan:
    """What a range holds. Its worker cannot know whether it starts within a quoted cell.

    So `ends_quoted` has an answer for either case, and `first_row` for 0 (no) and 1 (yes).
    """

    lines: int = 0
    first_row: dict[int, tuple[int, int]] = field(default_factory=dict)  # byte, lines before
    ends_quoted: tuple[bool, bool] = (False, True)
    telling: int | None = None  # where the first line starts that is not plain ASCII


def cut_tables(tables: list[Table], workers: Workers, rows: int | None) -> list[list[Span]]:
    """Returns spans of about so many rows for each table, and settles the files' encodings."""
    ranges = [r for number, table in enumerate(tables) for r in _ranges(number, table, rows)]
    scans = workers.map("Finding the rows", _scan, ranges, None) if ranges else {}
    spans = [_row_groups(table.row_groups, rows) for table in tables]
    for number, group in groupby(ranges, lambda part: part.table):
        parts = list(group)
        spans[number] = _spans(parts[0].file, [scans[number][part.start] for part in parts])
    return spans


def _ranges(number: int, table: Table, rows: int | None) -> Iterator[_ByteRange]:
    file = table.text
    if file and file.size and rows and (table.expected_rows or 0) > rows and _can_cut(file):
        step = -(-file.size * rows // (table.expected_rows or 1))
        yield from (_ByteRange(number, file, n, n + step) for n in range(0, file.size, step))
    elif file and not file.is_settled:
        yield _ByteRange(number, file, 0, float("inf"))


def _can_cut(file: TextFile) -> bool:
    return bool(_CUTTABLE.fullmatch(file.encoding)) and (file.delimiter or "").isascii()


def _left_open(file: TextFile) -> re.Pattern[str]:
    """Returns what matches the first line of a row if `csv.reader` ends it within a quoted cell."""
    mark, spaces = re.escape(file.delimiter or ""), " *+" * file.spaced
    quoted = '"[^"]*+(?:""[^"]*+)*+'
    return re.compile(f'(?:{spaces}(?:{quoted}"|(?!")[^{mark}]*+){mark})*+{spaces}{quoted}')


def _scan(part: _ByteRange) -> dict[int, dict[int, _Scan]]:
    """Reads bytes as Latin-1, in which the length of a line is that of its bytes."""
    scan, file = _Scan(), part.file
    is_left_open = _left_open(file).fullmatch if file.delimiter else None
    with open_bytes(file.location) as stream:
        at = stream.seek(max(part.start - 1, 0))
        read = partial(io.TextIOWrapper(stream, "latin-1", newline="").readline, 4 * MAX_LINE + 8)
        at += len(read()) if part.start else 0
        one, other = False, True
        lines = iter(lambda: read() if at < part.stop else "", "")
        for line in with_progress(lines):
            if not scan.lines:
                scan.first_row[0] = at, 0
            elif not other and 1 not in scan.first_row:
                scan.first_row[1] = at, scan.lines
            if scan.telling is None and (not line.isascii() or "\0" in line):
                scan.telling = at
            if is_left_open and '"' in line:
                marked = not at and file.encoding == "utf-8"
                text = line.removeprefix(codecs.BOM_UTF8.decode("latin-1")) if marked else line
                # Within a quoted cell, a line goes on as it would after an opening quote.
                after = bool(is_left_open('"' + text if one else text))
                other = after if one == other else bool(is_left_open('"' + text if other else text))
                one = after
            at += len(line)
            scan.lines += 1
    scan.ends_quoted = one, other
    return {part.table: {part.start: scan}}


def _spans(file: TextFile, scans: list[_Scan]) -> list[Span]:
    file.settle(next((scan.telling for scan in scans if scan.telling is not None), None))
    starts, lines, quoted = [], 0, False
    for scan in scans if _can_cut(file) else scans[:1]:
        if first := scan.first_row.get(quoted):
            starts.append((first[0], lines + first[1]))
        lines, quoted = lines + scan.lines, scan.ends_quoted[quoted]
    spans = [Span(start, before, end - before) for (start, before), (_, end) in pairwise(starts)]
    return [*spans, Span(*starts[-1])]


def _row_groups(sizes: tuple[int, ...], rows: int | None) -> list[Span]:
    spans, before = [Span()], 0
    for number, size in enumerate(sizes):
        if rows and before - spans[-1].before >= rows:
            spans[-1:] = spans[-1]._replace(length=before - spans[-1].before), Span(number, before)
        before += size
    return spans
