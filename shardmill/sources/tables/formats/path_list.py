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


def is_list(head: list[str]) -> bool:
    """Whether most lines have a path, a space and something more."""
    lines = [text for line in head if (text := line.strip())]
    return 2 * sum(_PATH_END.search(line) is not None for line in lines) > len(lines)


def read_list(file: Location, options: SourceOptions) -> Table:
    return list_table(TextFile.detect(file, options), options)


def list_table(file: TextFile, options: SourceOptions) -> Table:
    head = file.head()
    named = is_list(head) or any(is_image_name(line.strip()) for line in head)
    # Titles end at the first path.
    paths = (n for n, line in enumerate(head, 1) if _names_image(line.strip()))
    titles = next(paths, len(head)) if named else 0
    return grid_table("list", file, partial(_rows, file, titles, options.multi_label), options)


def _names_image(text: str) -> bool:
    if text[:1] == "#":
        return bool(_PATH_END.search(text + " "))
    return bool(_PATH_END.search(text)) or is_image_name(text.rstrip('"'))


def _rows(
    file: TextFile, titles: int, multi_label: bool, span: Span
) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(file.lines(span), span.before + 1):
        text = line.strip()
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
