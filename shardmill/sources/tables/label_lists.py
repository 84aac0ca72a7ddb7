"""Whether the cells of a label column list several labels, and what separates those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.table import Cells, Table


def find_separator(
    texts: Iterable[str],
    records: Callable[[], Iterable[Cells]],
    table: Table,
    column: str,
    path_column: str | None,
) -> str | None:
    """The `records` are read only for a comma or a space, which may be part of a label."""
    seen: set[str] = set()
    for text in texts:
        if not text.startswith("["):
            if "|" in text:
                return "|"
            seen.update(mark for mark in ";, " if mark in text)
    separator = next((mark for mark in ";, " if mark in seen), None)
    if separator is None or separator == ";":
        return separator or ("|" if table.once else None)
    first: dict[str, str] = {}
    cells, row_for_each_label = set(), False
    for record in records():
        cell, path = record.get(column), record.get(path_column or "")
        if isinstance(cell, str) and isinstance(path, str | int):
            cells.add(cell.strip())
            row_for_each_label |= first.setdefault(str(path), cell) != cell
    if not row_for_each_label:
        return separator
    if joined := _joined(cells, separator):
        raise UsageError(
            f"{table.name} has a row for each label, but also cells such as {joined!r}. "
            f"If that is several labels, pass --label-separator '{separator}'; if it is one, "
            "pass --label-separator '|'."
        )
    return None


def doubt_lists(
    labels: set[str], column: str, options: SourceOptions, source: OpenedSource
) -> None:
    """Names such as `crane, bird` share words too, so that alone is only worth a warning."""
    tags = _tags(labels, is_plural=fold(column).endswith(("tags", "labels", "ids")))
    joined = filter(None, (_joined(labels, mark) for mark in "|;, "))
    if (label := tags or next(joined, None)) is None:
        return
    cause = f"The label {label!r} is taken as one class, though it looks like several."
    parts = Counter(part for cell in labels for part in set(cell.split("|")) - {""})
    if tags or ("|" in label and any(parts[part] > 1 for part in label.split("|"))):
        several = Choice("several labels for an image", {"multi_label": True})
        types = (*options.column_type, (column, "bytes"))
        one = Choice("each cell as one class", {"column_type": types})
        source.doubts.append(Doubt(cause, [several], one, is_about_cells=True))
    else:
        source.warnings.append(f"{cause} If it is several, pass --multi-label.")


def _tags(cells: set[str], *, is_plural: bool) -> str | None:
    """Returns a cell of several words, if the cells are combinations of a few words."""
    uses = Counter(word for cell in cells for word in set(cell.split()))
    several = sorted(cell for cell in cells if " " in cell)
    shared = sum(times > 1 for times in uses.values())
    are_ids = all(map(str.isdecimal, uses))
    combined = (is_plural and 3 * shared > len(uses)) or len(cells) > 2 * len(uses)
    return several[0] if several and (are_ids or combined) else None


def _joined(cells: set[str], separator: str) -> str | None:
    """Returns a cell that is made of other labels, as `cat;dog` is."""
    parts = {cell: {part.strip() for part in cell.split(separator)} for cell in cells}
    uses = Counter(part for found in parts.values() for part in found)
    for cell in sorted(cells):
        if len(parts[cell]) < 2:
            continue
        shared = separator != " " and any(uses[part] > 1 for part in parts[cell])
        if parts[cell] <= cells or shared or separator == "|":
            return cell
    return None
