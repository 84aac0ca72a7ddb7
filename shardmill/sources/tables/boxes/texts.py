"""All of an image's boxes as text in one cell: `1,2,30,40,0 5,6,70,80,1`, or `cat 1 2 30 40`."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from shardmill.model.annotations import Problem
from shardmill.model.rows import Row
from shardmill.options.source import SourceOptions
from shardmill.sources.encoding import read_text
from shardmill.sources.tables.boxes.drawn import Drawn
from shardmill.sources.tables.boxes.fields import classes_of, name_of
from shardmill.sources.tables.boxes.notation import Notation, notation_of
from shardmill.sources.tables.boxes.values import class_name
from shardmill.sources.tables.cells import text_of
from shardmill.sources.tables.table import Cells, Claim, Table

_NUMBER = r"-?\d+(?:\.\d+)?"
_CLASS_LAST = re.compile(rf"(?:(?:{_NUMBER},){{4}}[^\s,]+(?:\s+|$))+")
_CLASS_FIRST = re.compile(rf"(?:[^\s\d,.-][^\s,]*(?:\s+{_NUMBER}){{4}}(?:\s+|$))+")
_NAME_FILES = ("_classes.txt", "classes.txt")


def claim_box_texts(table: Table, options: SourceOptions) -> Claim | None:
    for column in table.columns[1:] if not options.multi_label else ():
        texts = [cell.strip() for cell in table.values(column) if isinstance(cell, str)]
        for form in (_CLASS_LAST, _CLASS_FIRST):
            if 2 * sum(form.fullmatch(text) is not None for text in texts[:100]) > len(texts[:100]):
                return _claim(_TextReader(column, form is _CLASS_LAST), texts, table, options)
    return None


def _claim(reader: _TextReader, texts: list[str], table: Table, options: SourceOptions) -> Claim:
    sample = [(fields[1:], None) for text in texts for fields in reader.objects(text)]
    corners = notation_of(table, sample, "xyxy")
    fit = 0
    for values, _ in sample:
        with suppress(ValueError):
            xmin, ymin, xmax, ymax = corners.numbers(values)
            fit += xmin < xmax and ymin < ymax
    are_corners = fit > 0.95 * len(sample) and not options.box_format
    reader.notation = corners if are_corners else notation_of(table, sample, options.box_format)
    detected = {"boxes": f"{reader.column} ({reader.notation})"}
    files = [table.location.parent / name for name in _NAME_FILES] if table.location else []
    if file := next((file for file in files if file.is_file()), None):
        lines = read_text(file, options.text_encoding).strip().splitlines()
        reader.names, detected["class names"] = tuple(map(class_name, lines)), file.name
    return Claim(
        frozenset({reader.column}),
        reader.fill,
        classes=classes_of(reader.names),
        detected=detected,
        heeded=frozenset({"box_format"}),
    )


@dataclass
class _TextReader:
    column: str
    class_last: bool
    names: tuple[str, ...] | None = None
    notation: Notation = Notation()  # noqa: RUF009  It is frozen.

    def objects(self, text: str) -> list[list[str]]:
        """Returns each object's class, and then its values."""
        words = text.split()
        if self.class_last:
            return [[fields[-1], *fields[:-1]] for fields in (word.split(",") for word in words)]
        return [words[start : start + 5] for start in range(0, len(words), 5)]

    def fill(self, record: Cells, row: Row) -> list[Problem]:
        drawn, notation = Drawn(), self.notation
        for place, (label, *values) in enumerate(self.objects(text_of(record.get(self.column))), 1):
            with drawn.reading(f"box {place} in row {row.row}"):
                corners = notation.corners(notation.numbers(values))
                drawn.add(name_of(label, self.names), corners, relative=notation.relative)
        return drawn.fill(row)
