"""A table with all of an image's boxes in its row, as in Hugging Face's `objects`."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardmill.model.annotations import Box, Fault, Objects, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Row
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.tables import cells
from shardmill.sources.tables.boxes.fields import (
    CLASS_COLUMNS,
    CROWD,
    DIFFICULT,
    ONE_CLASS,
    TRUNCATED,
    area_of,
    classes_of,
    name_of,
    size_columns,
    size_in,
)
from shardmill.sources.tables.boxes.notation import Notation, notation_of
from shardmill.sources.tables.boxes.values import flag
from shardmill.sources.tables.table import Cells, Claim, Table

_NESTED = ("objects", "annotations", "faces")
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CLASSES = (*CLASS_COLUMNS, "name", "names")

# One object's fields, by their folded names.
Fields = dict[str, Any]


def claim_box_lists(table: Table, options: SourceOptions) -> Claim | None:
    """Returns the claim of a column of objects, or of a column of boxes beside one of classes."""
    classless = table.says_none(options.label_column)
    given = None if classless else table.named(options.label_column) or options.label_column
    for reader in _readers(table, () if classless else (given or "", *CLASS_COLUMNS)):
        sample = [
            (fields, size_in(record, reader.size))
            for record in table.sample
            for fields in reader.objects_or_none(record)
        ]
        if any(len(_four(fields)) == 4 for fields, _ in sample):
            break
    else:
        return None
    keys = {key for fields, _ in sample for key in fields}
    wanted = (given.rpartition(".")[2],) if given else () if classless else _CLASSES
    reader.label = next((key for key in map(cells.fold, wanted) if key in keys), None)
    if given and not reader.label and not table.column(given):
        raise UsageError(
            f"--label-column: the objects of {table.name} have no {options.label_column!r}. "
            f"They have {listing(sorted(keys))}."
        )
    if given and reader.label is None:  # --label-column may name a label of the whole image
        reader.label = next((key for key in map(cells.fold, _CLASSES) if key in keys), None)
    for column, names in table.class_names.items():
        if column.partition(".")[0] in reader.columns and _last(column) == reader.label:
            reader.names = names
    form = options.box_format or ("xyxy" if keys >= {*_CORNERS} else None)
    reader.notation = notation_of(table, [(_four(fields), size) for fields, size in sample], form)
    return Claim(
        frozenset((*reader.columns, *reader.size)),
        reader.fill,
        classes=classes_of(reader.names),
        heeded=frozenset({"box_format"}),
        detected={"boxes": f"{reader.columns[0]} ({reader.notation})"},
        warnings=[] if reader.label or options.label_column else _unused_label(table),
    )


def _unused_label(table: Table) -> list[str]:
    column = table.column(*CLASS_COLUMNS)
    if column is None:
        return []
    return [
        f"Column {column!r} of {table.name} is not read as the classes of the boxes, so every box "
        f"is an {ONE_CLASS!r}. Give a list with a class for each box, pass --task classify to "
        "label whole images, or confirm with --label-column none."
    ]


def _is_single(table: Table, column: str) -> bool:
    """Whether a column has one value in a row, which is about the whole image and not its boxes."""

    def is_list(cell: Any) -> bool:
        if isinstance(cell, str):
            return cell.lstrip().startswith(("[", "("))
        return isinstance(cell, list | tuple | set) or bool(getattr(cell, "ndim", 0))

    values = table.values(column)
    return bool(values) and not any(map(is_list, values))


def _last(column: str) -> str:
    return cells.fold(column.rpartition(".")[2])


def _readers(table: Table, classes: tuple[str, ...]) -> Iterator[_ListReader]:
    size = size_columns(table)
    for name in _NESTED:
        if column := table.column(name):
            yield _ListReader((column,), True, size)
        flattened = [c for c in table.columns if c.lower().startswith(f"{name}.")]
        if flattened := [c for c in flattened if not _is_single(table, c)]:
            yield _ListReader(tuple(flattened), False, size)
    if column := table.column(*_BOXES):
        beside = (*_first_list(table, classes), *_first_list(table, CROWD))
        yield _ListReader((column, *beside), False, size)


def _first_list(table: Table, names: tuple[str, ...]) -> list[str]:
    columns = filter(None, map(table.column, names))
    return [column for column in columns if not _is_single(table, column)][:1]


def _structure(cell: Any) -> Any:
    """Returns a cell in the types of JSON. In a CSV file it is text, as JSON or pandas wrote it."""
    if not isinstance(cell, str):
        return cells.plain(cell)
    if not cell.strip():
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            return cells.plain(parse(cell.strip()))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise Rejected(Reason.BAD_ANNOTATION, f"its objects cannot be read: {cell:.60}")


def _four(fields: Fields) -> list[Any]:
    box = next((fields[key] for key in _BOXES if key in fields), None)
    if box is None and all(key in fields for key in _CORNERS):
        return [fields[key] for key in _CORNERS]
    return box if isinstance(box, list) else []


@dataclass
class _ListReader:
    columns: tuple[str, ...]
    nested: bool
    size: tuple[str, ...]
    label: str | None = None
    names: tuple[str, ...] | None = None
    notation: Notation = Notation()  # noqa: RUF009  It is frozen.

    def objects(self, record: Cells) -> list[Fields]:
        """Takes a list of objects, or an object of lists. Raises `Rejected` for anything else."""
        if self.nested:
            whole = _structure(record.get(self.columns[0])) or []
        else:
            whole = {_last(column): _structure(record.get(column)) for column in self.columns}
        if isinstance(whole, dict):
            lists = {cells.fold(key): value or [] for key, value in whole.items()}
            lists = {key: value for key, value in lists.items() if isinstance(value, list)}
            number = len(next((lists[k] for k in (*_BOXES, *_CORNERS) if k in lists), ()))
            if self.label and len(lists.get(self.label, ())) != number:
                detail = f"it has {number} boxes and {len(lists.get(self.label, ()))} classes"
                raise Rejected(Reason.BAD_ANNOTATION, detail)
            lists = {k: v if len(v) == number else [None] * number for k, v in lists.items()}
            return [{key: value[n] for key, value in lists.items()} for n in range(number)]
        if isinstance(whole, list) and all(isinstance(item, dict) for item in whole):
            return [{cells.fold(key): value for key, value in item.items()} for item in whole]
        raise Rejected(Reason.BAD_ANNOTATION, f"its objects cannot be read: {whole!r:.60}")

    def objects_or_none(self, record: Cells) -> list[Fields]:
        try:
            return self.objects(record)
        except Rejected:  # it is reported when its row is read
            return []

    def fill(self, record: Cells, row: Row) -> list[Problem]:
        boxes, problems = [], []
        for place, fields in enumerate(self.objects(record), 1):
            try:
                boxes.append(self._box(fields))
            except ValueError as error:
                problems.append(Problem(row.id, Fault.MALFORMED, f"object {place}: {error}"))
        row.objects = Objects(tuple(boxes), size_in(record, self.size))
        return problems

    def _box(self, fields: Fields) -> Box:
        def is_set(names: tuple[str, ...]) -> bool:
            return any(flag(fields.get(cells.fold(name))) for name in names)

        return Box(
            name_of(fields.get(self.label), self.names) if self.label else ONE_CLASS,
            *self.notation.corners(self.notation.numbers(_four(fields))),
            relative=self.notation.relative,
            area=area_of(fields.get("area"), self.notation),
            is_crowd=is_set(CROWD),
            difficult=is_set(DIFFICULT),
            truncated=is_set(TRUNCATED),
        )
