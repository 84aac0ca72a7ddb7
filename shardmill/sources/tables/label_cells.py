"""From the label cells of a record to class names, or to the text of a regression target."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.text import count, listing
from shardmill.sources.base import MOST_LABELS, OpenedSource, Remarks
from shardmill.sources.paths.names import row_id
from shardmill.sources.tables.cells import (
    HOT,
    NOT_AVAILABLE,
    WHOLE_FLOAT,
    fold,
    is_number,
    number,
    plain,
    text_of,
    written_list,
)
from shardmill.sources.tables.label_lists import doubt_lists, find_separator
from shardmill.sources.tables.label_numbers import as_decimal, decimal_mark_of, other_decimal_comma
from shardmill.sources.tables.roles import Roles
from shardmill.sources.tables.table import Cells

# The columns of the classes that a source calls uncertain, and verified to be absent.
UNCERTAIN, ABSENT = "uncertain_labels", "absent_labels"
_REMEMBERED = 100_000
_WITH_COMMA = re.compile(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?")
_SAVETXT = re.compile(r"-?\d\.\d{18}e[+-]\d\d")  # as `numpy.savetxt` writes any number
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")


class LabelReader:
    """Reads the labels of `columns`. What one cell cannot tell is taken from the whole column.

    Attributes:
        label_type: As in `OpenedSource`, and so is `classes`.
        remarks: What the labels that were read so far have shown.
    """

    def __init__(self, roles: Roles, examples: Callable[[], Iterator[Cells]]) -> None:
        table, columns, options, one_hot = roles.table, roles.labels, roles.options, roles.one_hot
        self._table, self._columns, self._path, self._options = table, columns, roles.path, options
        self._one_hot, self._column, self._examples = one_hot, columns[0], examples
        self._known: dict[str | int, tuple[str, ...]] = {}
        self._names = table.class_names.get(self._column)
        self._settled: list[str] | None = None
        self._decimal_comma = other_decimal_comma(table, self._column)
        self.remarks = Remarks()
        forced = {fold(name): kind for name, kind in options.column_type}.get(fold(self._column))
        self._verbatim = forced == "bytes"
        if forced == "float" and (options.multi_label or len(columns) > 1):
            raise UsageError("A float label is one number. Drop --multi-label or --column-type.")
        cells = table.values(self._column)
        # A source that knows its types has said that "1.10" is text.
        self._is_text = table.typed and not forced and all(isinstance(c, str) for c in cells or [0])
        is_class = forced or one_hot or options.multi_label or self._names or self._is_text
        self.label_type = "float" if forced == "float" else "class" if is_class else None
        self.classes = None
        if self._names and len(set(self._names)) == len(self._names):
            self.classes = LabelMap(tuple(row_id(name.strip()) for name in self._names))

    @property
    def detected(self) -> dict[str, str]:
        found = {"one-hot columns" if self._one_hot else "label column": listing(self._columns)}
        if self._options.multi_label and (separator := vars(self).get("separator")):
            found["label separator"] = repr(separator)
        return found

    def needs_more_than(self, texts: list[str]) -> bool:
        """Whether labels after these, the first of the column, could change how it is read."""
        cells, table = self._table.values(self._column), self._table
        if cells and table.row_groups and not any(isinstance(cell, str) for cell in cells):
            return False
        if self._seeks_separator or self.label_type:
            return self._seeks_separator or self.label_type == "float"
        return all(is_number(text) for text in texts if text and text.lower() not in NOT_AVAILABLE)

    def settle(self, texts: list[str] | None) -> None:
        """Is done with the sample. `texts` stand for the whole column, which is not read then."""
        firsts: dict[object, str] = {}
        for text in texts or ():
            firsts.setdefault(shape_of(text), text)
        self._settled = None if texts is None else list(firsts.values())
        _ = self.separator, self._vector_length

    def of(self, record: Cells) -> tuple[str, ...]:
        if self._one_hot:
            return self._checked([row_id(c) for c in self._columns if _is_on(record.get(c), c)])
        if len(self._columns) > 1:
            return self._checked([n for c in self._columns for n in self._read(record.get(c))])
        cell = record.get(self._column)
        if type(cell) is not str and type(cell) is not int:
            return self._checked(self._read(cell))
        labels = self._known.get(cell)
        if labels is None:
            labels = self._checked(self._read(cell))
            if len(self._known) < _REMEMBERED:
                self._known[cell] = labels
            self._remark(labels)
        return labels

    @cached_property
    def minus_one_is_uncertain(self) -> bool:
        """Whether one-hot columns say no in another way, with 0 or an empty cell."""
        sample = self._table.sample if self._one_hot else ()
        cells = {
            str(plain(record.get(c)) or "").strip() for record in sample for c in self._columns
        }
        return any(not cell or number(cell) == 0 for cell in cells)

    def uncertain(self, record: Cells) -> list[str]:
        return [row_id(c) for c in self._columns if text_of(record.get(c)) in ("-1", "-1.0")]

    def _remark(self, labels: tuple[str, ...]) -> None:
        for name in labels:
            self.remarks.has_points |= "." in name
            if not name.replace(".", "", 1).lstrip("-").isdigit() or "." not in name:
                self.remarks.labels.add(name)
        if len(self.remarks.labels) > 2 * MOST_LABELS:
            self.remarks.merge(Remarks())  # which keeps only the first MOST_LABELS by name

    def _checked(self, names: list[str]) -> tuple[str, ...]:
        labels = tuple(sorted(set(names)))
        if len(labels) > 1 and not self._options.multi_label:
            detail = f"the row has the labels {listing(labels)}; pass --multi-label if it may"
            raise Rejected(Reason.LABEL_CONFLICT, detail)
        return labels

    def _items(self, cell: Any) -> list[Any]:
        cell = plain(cell)
        if not isinstance(cell, str):
            return cell if isinstance(cell, list) else [cell]
        written = None if self._verbatim else written_list(cell.strip())
        if written is not None:
            return written
        if self.separator == " ":
            return cell.split()
        return cell.split(self.separator) if self.separator else [cell]

    def _read(self, cell: Any) -> list[str]:
        items = self._items(cell)
        if len(items) > 1 and any(type(item) is float and 0 < item % 1 < 1 for item in items):
            raise UsageError(
                f"{self._table.name} has lists of fractions as labels, such as "
                f"{listing(map(str, items), 3)}. A label is one number, or names classes. Pass "
                f"--label-column none to store {self._column!r} as a column of floats."
            )
        if len(items) == self._vector_length:
            items = [n for n, item in enumerate(items) if _is_on(item, self._column)]
        elif self._vector_length and any(map(text_of, items)):
            detail = f"the label is not a one-hot list of {self._vector_length}, as the others are"
            raise Rejected(Reason.BAD_ROW, detail)
        return [name for item in items if (name := self._name(item))]

    def _name(self, item: Any) -> str:
        text = text_of(item)
        if self._names and isinstance(item, int):
            if item >= len(self._names):
                raise Rejected(Reason.UNKNOWN_LABEL, f"the file names no class {item}")
            return row_id(self._names[item].strip()) if item >= 0 else ""
        if isinstance(item, float) and math.isnan(item):
            return ""
        if not text or self._verbatim or (self._is_text and isinstance(item, str)):
            return row_id(text)
        if type(item) is str and _THOUSANDS.fullmatch(text) and self._points_mark_thousands:
            text = text.replace(".", "")
        if self.label_type == "float":
            return self._target(text)
        if text.lower() in NOT_AVAILABLE and not self.label_type and self._notation:
            return ""
        if _WITH_COMMA.fullmatch(text) and not self.label_type and self._notation:
            text = self._target(text)
        elif isinstance(item, float) and math.isfinite(item):
            text = as_decimal(item)
        elif _SAVETXT.fullmatch(text):
            text = as_decimal(float(text))
        if whole := WHOLE_FLOAT.fullmatch(text):
            self.remarks.has_whole_floats = True
            return whole[1]
        return row_id(text)

    def _target(self, text: str) -> str:
        if text.lower() in NOT_AVAILABLE:
            return ""
        comma = self._options.decimal_mark == "comma" or ("," in text and self._notation == "comma")
        value = number(text, comma=comma)
        if value is None or not abs(value) < 3.4e38:
            raise Rejected(Reason.BAD_ROW, f"the label {text[:60]!r} is not a finite number")
        return as_decimal(value)

    def _texts(self) -> Iterable[str]:
        if self._settled is not None:
            return self._settled
        return (label_text(record.get(self._column)) for record in self._examples())

    @cached_property
    def _points_mark_thousands(self) -> bool:
        """Whether the label `1.200` is 1200, as it is among decimal commas."""
        if self.label_type == "class" or self._options.decimal_mark:
            return self.label_type != "class" and self._options.decimal_mark == "comma"
        if self._notation != "point":
            return self._notation == "comma"
        if other := self._decimal_comma:
            raise UsageError(
                f"{self._table.name} has labels such as 1.234, and elsewhere numbers such as "
                f"{other}. If the points separate thousands, pass --decimal-mark comma; if they "
                "do not, --decimal-mark point."
            )
        return False

    @cached_property
    def _notation(self) -> str | None:
        """The decimal mark if the whole column is a regression target, else None."""
        given = self._options.decimal_mark
        return decimal_mark_of(self._texts(), self._table, self._column, self.label_type, given)

    @property
    def _seeks_separator(self) -> bool:
        options = self._options
        return options.multi_label and len(self._columns) == 1 and not options.label_separator

    @cached_property
    def separator(self) -> str | None:
        """What stands between labels. Commas and spaces may also be part of one."""
        if not self._seeks_separator:
            return self._options.label_separator

        def records() -> Iterator[Cells]:
            return islice(self._examples(), _REMEMBERED)

        return find_separator(self._texts(), records, self._table, self._column, self._path)

    @cached_property
    def _vector_length(self) -> int | None:
        """The length of the lists, if they are one-hot and not lists of class ids."""
        if len(self._columns) > 1 or self._names or self._verbatim:
            return None
        vectors = set()
        for cell in self._table.values(self._column):
            try:
                vector = tuple(text_of(item).lower() for item in self._items(cell))
            except Rejected:
                continue
            if not all(item in HOT for item in vector if any(vector)):
                return None
            if any(vector):
                vectors.add(vector)
        lengths = {len(vector) for vector in vectors}
        if len(lengths) != 1 or lengths == {1}:
            return None
        return None if self._options.multi_label and vectors == {("0", "1")} else lengths.pop()

    def tell(self, remarks: Remarks, source: OpenedSource) -> None:
        """Adds the notes and the warnings, once every row is read."""
        if remarks.has_whole_floats and not self.label_type and not remarks.has_points:
            source.notes.append(
                "Labels such as 3.0 are taken as class ids. For a regression target, pass "
                f"--column-type {self._column}=float."
            )
        if remarks.uncertain_labels:
            source.warnings.append(
                f"{count(remarks.uncertain_labels, 'cell')} of -1 among 1, 0 and blank may mean "
                f"uncertain. Such a class is no label, and is listed in the column {UNCERTAIN}."
            )
        if remarks.absent_labels:
            source.notes.append(f"A label with the confidence 0 is listed in the column {ABSENT}.")
        if not (self._options.multi_label or self._verbatim):
            doubt_lists(remarks.labels, self._column, self._options, source)


def label_text(cell: Any) -> str:
    return str(cell).strip() if isinstance(cell, str | int | float) else ""


@lru_cache(maxsize=1 << 14)
def shape_of(text: str) -> tuple[object, ...]:
    """Returns all that a label can show of its column. The first of each shape tells the rest."""
    values = number(text), number(text, comma=True)
    fractions = (value if value is None else bool(value % 1) for value in values)
    is_empty = not text or text.lower() in NOT_AVAILABLE
    return is_empty, text.startswith("["), *fractions, *(mark in text for mark in "|;, ")


def _is_on(cell: Any, column: str) -> bool:
    text = text_of(cell).lower()
    if text and text not in HOT:
        raise Rejected(Reason.BAD_ROW, f"the one-hot column {column!r} holds {text[:40]!r}")
    return HOT.get(text, False)
