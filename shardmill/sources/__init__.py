"""Reading what users have, as a stream of rows."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator

from shardmill.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.rows import Row
from shardmill.sources.base import Source
from shardmill.splits import canonical_split
from shardmill.storage import Location, locate

__all__ = ["Source", "open_source"]


def open_source(
    source: object, options: SourceOptions, *, exclude: Location | None = None
) -> Source:
    """Opens a folder of class folders, or a CSV file with a header."""
    location = locate(str(source))
    if location.is_dir():
        return Source("folders", lambda: _folder_rows(location, exclude))
    if not location.is_file():
        raise UsageError(f"{location} does not exist.")
    return Source("csv", lambda: _csv_rows(location, options))


def _folder_rows(root: Location, exclude: Location | None) -> Iterator[Row]:
    number = 0
    for folder in root.children():
        if folder.is_dir and root / folder.name != exclude:
            for file in (root / folder.name).children():
                name = f"{folder.name}/{file.name}"
                number += 1
                yield Row(name, number, (root / name).path, name, (folder.name,))


def _csv_rows(manifest: Location, options: SourceOptions) -> Iterator[Row]:
    with io.TextIOWrapper(manifest.open(), "utf-8-sig", newline="") as file:
        for number, cells in enumerate(csv.DictReader(file), 2):
            name = cells.pop(options.path_column or "path")
            label = cells.pop(options.label_column or "label", "")
            split = canonical_split(cells.pop(options.split_column or "split", ""))
            image = name if name.startswith("/") else (manifest.parent / name).path
            yield Row(name, number, image, name, (label,) if label else (), split, None, cells)
