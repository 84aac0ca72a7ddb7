"""Lists with a path and a label on each line, as Caffe, DALI and ImageNet have them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import IMAGE_SUFFIXES, is_image_name
from shardmill.sources.tables.cells import number
from shardmill.sources.tables.formats.grid import grid_table
from shardmill.sources.tables.formats.lines import TextFile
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
    return grid_table("list", file, partial(_rows, file, named, options.multi_label), options)


def _rows(file: TextFile, named: bool, multi_label: bool) -> Iterator[tuple[int, list[str]]]:
    above_paths = named
    for line_number, line in enumerate(file.lines(), 1):
        text = line.strip()
        if not text or (text[0] == "#" and not _PATH_END.search(text + " ")):
            continue
        if end := _PATH_END.search(text):
            path, rest = text[: end.end()], text[end.end() :].strip()
            above_paths = False
        elif is_image_name(text.rstrip('"')):
            path, rest = text, ""
            above_paths = False
        elif above_paths and len(text.split()) > 2:
            path, rest = text, ""  # a title
        else:
            path, rest = [*text.split(None, 1), ""][:2]
        cells = [rest.strip('"')]
        if not multi_label and (" " in rest or "\t" in rest):
            parts = rest.split()
            if all(number(part) is not None for part in parts):
                cells = parts
        yield line_number, [path.strip('"'), *cells]
