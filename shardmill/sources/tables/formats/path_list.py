"""Lists with a path and a label on each line, as Caffe, DALI and ImageNet have them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import IMAGE_SUFFIXES, is_image_name
from shardmill.sources.tables.cells import number
from shardmill.sources.tables.formats.grid import grid_table
from shardmill.sources.tables.lines import Span, TextFile
from shardmill.sources.tables.table import Table
from shardmill.storage import Location

# Paths and labels may both hold spaces, so the extension shows where the path ends.
_PATH_END = re.compile(rf'\.(?:{"|".join(sorted(IMAGE_SUFFIXES))})"?(?=\s)', re.IGNORECASE)


_NUMBERED = re.compile(r"(\d{1,9}) +(.+)")


def is_list(head: list[str]) -> bool:
    """Whether most lines have a path, a space and something more."""
    lines = [text for line in head if (text := line.strip())]
    return 2 * sum(_PATH_END.search(line) is not None for line in lines) > len(lines)


def read_list(file: Location, options: SourceOptions) -> Table:
    return list_table(TextFile.detect(file, options), options)


def list_table(file: TextFile, options: SourceOptions) -> Table:
    head = file.head()
    if _is_numbered(head, file.location):
        table = grid_table("list", file, partial(_numbered_rows, file), options)
        table.hidden = frozenset(table.columns[1:2])
        return table
    named = is_list(head) or any(is_image_name(line.strip()) for line in head)
    # Titles end at the first path.
    paths = (n for n, line in enumerate(head, 1) if _names_image(line.strip()))
    titles = next(paths, len(head)) if named else 0
    header = _header(head[titles - 2], head[titles - 1]) if 1 < titles <= len(head) else None
    grid = partial(_rows, file, titles, options.multi_label and not header, header)
    return grid_table("list", file, grid, options)


def _is_numbered(head: list[str], file: Location) -> bool:
    """Whether the lines count up before their paths, as in `1 cat/a.jpg`."""
    found = [_NUMBERED.match(line) for line in head if line.strip()]
    numbers = [int(match[1]) for match in found if match and _names_image(match[2].strip())]
    counts = (
        len(numbers) == len(found) > 1
        and numbers[0] < 2
        and all(number == place for place, number in enumerate(numbers, numbers[0]))
    )
    return counts and not (file.parent / head[0].strip()).is_file()


def _numbered_rows(file: TextFile, span: Span) -> Iterator[tuple[int, list[str]]]:
    for line_number, (path, *rest) in _rows(file, 0, False, None, span):
        count, _, name = path.partition(" ")
        yield line_number, [name.strip(), count, *rest]


def _header(above: str, first: str) -> list[str] | None:
    """Returns the columns, where the line above the first path names just its values."""
    names, end = above.split(), _PATH_END.search(first)
    values = first[end.end() :].split() if end else []
    are_names = not above.startswith("#") and all(number(name) is None for name in names)
    fit = len(names) == len(values) > 1 and all(number(value) is not None for value in values)
    return ["path", *names] if are_names and fit else None


def _names_image(text: str) -> bool:
    if text[:1] == "#":
        return bool(_PATH_END.search(text + " "))
    return bool(_PATH_END.search(text)) or is_image_name(text.rstrip('"'))


def _rows(
    file: TextFile, titles: int, multi_label: bool, header: list[str] | None, span: Span
) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(file.lines(span), span.before + 1):
        text = line.strip()
        if header and line_number < titles:
            yield from [(line_number, header)] * (line_number == titles - 1)
            continue
        if not text or (text[0] == "#" and not _PATH_END.search(text + " ")):
            continue
        if end := _PATH_END.search(text):
            path, rest = text[: end.end()], text[end.end() :].strip()
        elif is_image_name(text.rstrip('"')) or (line_number < titles and len(text.split()) > 2):
            path, rest = text, ""
        else:
            path, rest = [*text.split(None, 1), ""][:2]
        cells = [rest.strip('"')]
        if not multi_label and (" " in rest or "\t" in rest):
            parts = rest.split()
            if all(number(part) is not None for part in parts):
                cells = parts
        yield line_number, [path.strip('"'), *cells]
