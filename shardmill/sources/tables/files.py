"""A manifest in several files: matching a glob, and reading the parts as one table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import unquote

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import row_id, split_in
from shardmill.sources.paths.walk import Walker
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.formats import read_table
from shardmill.sources.tables.table import SAMPLE_ROWS, Cells, Table, mapped
from shardmill.storage import Location, locate

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_PARTITION = re.compile(r"([^=/]+)=([^/]*)/")


@dataclass
class ManifestFile:
    """One file of a manifest.

    Attributes:
        folder: Its folder below the source, empty or with a closing `/`.
        split: The split that its name or folder gives rows that have none.
    """

    table: Table
    folder: str = ""
    split: str | None = None


def is_glob(path: str) -> bool:
    return _WILDCARD.search(path) is not None


def split_glob(pattern: str) -> tuple[Location, str]:
    """Returns the folder before the first wildcard of an absolute pattern, and the rest."""
    steps = pattern.split("/")
    for fixed, step in enumerate(steps[:-1]):
        # A folder may have brackets in its name.
        if is_glob(step) and not locate("/".join(steps[: fixed + 1])).is_dir():
            break
    else:
        fixed = len(steps) - 1
    return locate("/".join(steps[:fixed]) + "/"), "/".join(steps[fixed:])


def match_glob(root: Location, pattern: str, exclude: Location | None) -> list[str]:
    """Returns the files below `root` that match. `**` stands for any number of folders."""
    walker = Walker(root, exclude)

    def matches(folder: str, steps: list[str]) -> Iterator[str]:
        step, rest = steps[0], steps[1:]
        if step == "**":
            yield from matches(folder, rest or ["*"])
        for child in walker.children(folder):
            path = folder + child.name
            if step == "**" and child.is_dir:
                yield from matches(f"{path}/", steps)
            elif step != "**" and child.is_dir == bool(rest) and fnmatchcase(child.name, step):
                yield from matches(f"{path}/", rest) if rest else [path]

    return sorted(set(matches("", pattern.split("/"))))


def is_part(path: str) -> bool:
    """Whether a file is data, and not what Spark, Kaggle or IDX put beside it."""
    name = path.rpartition("/")[2].lower()
    beside = name in ("_success", "_metadata", "_common_metadata") or "labels-idx1" in name.replace(
        ".", "-"
    )
    return not beside and "submission" not in name


def open_parts(root: Location, paths: list[str], options: SourceOptions) -> list[ManifestFile]:
    """Opens each file. Where there are several, their names and folders may give splits."""
    parts = _open_each(root, paths, options, None)
    whites = {part.table.white for part in parts}
    if None in whites and len(whites) == 2:
        # A part whose pixels are only 0 and 1 takes the scale of the others.
        parts = _open_each(root, paths, options, next(filter(None, whites)))
    if not parts:
        raise UsageError(f"The files of the manifest in {root} are all empty.")
    if len({part.split for part in parts}) == 1:
        # The name of a lone test.csv is no wish to have a dataset without a train split.
        parts = [replace(part, split=None) for part in parts]
    return parts


def _open_each(
    root: Location, paths: list[str], options: SourceOptions, white: int | None
) -> list[ManifestFile]:
    parts: list[ManifestFile] = []
    for path in paths:
        file = root / path
        if len(paths) > 1 and (info := file.info()) and not info.size:
            continue
        table = read_table(file, options, white)
        first = parts[0].table if parts else table
        shared = set(map(fold, first.columns)) & set(map(fold, table.columns))
        if first.has_header and not table.typed and not (shared or options.header):
            # `split` leaves the header in the first part.
            table = read_table(file, replace(options, header="no"), white)
            if len(table.columns) != len(first.columns):
                raise UsageError(
                    f"{file} has other columns than {first.name}. Give only the parts of one table."
                )
            table = _changed(table, dict(zip(table.columns, first.columns, strict=True)), {})
        folder = path[: path.rfind("/") + 1]
        partitions = {
            key: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in _PARTITION.findall(row_id(folder))
            if key not in table.columns
        }
        spellings = {fold(column): column for part in parts[:1] for column in part.table.columns}
        renames = {c: spellings.get(fold(c), c) for c in table.columns if c not in first.columns}
        if partitions or any(old != new for old, new in renames.items()):
            table = _changed(table, renames, partitions)
        del table.sample[max(SAMPLE_ROWS // len(paths), 2) :]
        split = table.split or split_in(file.name) or (None if partitions else split_in(folder))
        parts.append(ManifestFile(table, row_id(folder), split))
    return parts


def _changed(table: Table, renames: dict[str, str], extra: dict[str, str]) -> Table:
    columns = (*(renames.get(column, column) for column in table.columns), *extra)
    return mapped(table, columns, partial(_change, renames=renames, extra=extra))


def _change(record: Cells, renames: dict[str, str], extra: dict[str, str]) -> Cells:
    return {renames.get(key, key): value for key, value in record.items()} | extra


def joined(parts: list[ManifestFile]) -> Table:
    """Returns one table with the columns and the samples of all the files."""
    tables = [part.table for part in parts]
    for table in tables:
        if any(key not in table.columns for record in table.sample for key in record):
            table.sample = [{k.strip(): v for k, v in record.items()} for record in table.sample]
    first = tables[0]
    for table in tables:
        if any(first.class_names.get(c, names) != names for c, names in table.class_names.items()):
            raise UsageError(
                f"{table.name} names its classes differently from {first.name}. "
                "Give only the parts of one table."
            )
    return replace(
        first,
        name=first.name if len(tables) == 1 else f"{first.name} (with the other parts)",
        columns=tuple(dict.fromkeys(column for table in tables for column in table.columns)),
        sample=[record for table in tables for record in table.sample],
        open_ended=any(table.open_ended for table in tables),
        hidden=frozenset(column for table in tables for column in table.hidden),
        detected={key: value for table in tables for key, value in table.detected.items()},
        notes=[note for table in tables for note in table.notes][:3],
    )
