"""What every manifest is read into: named columns and a stream of records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from shardmill.model.annotations import Problem
from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Rejected
from shardmill.model.rows import Row
from shardmill.model.text import did_you_mean, listing
from shardmill.options.declare import flag
from shardmill.sources.tables.cells import fold
from shardmill.sources.tables.lines import Span, TextFile
from shardmill.storage import Location

Cells: TypeAlias = dict[str, Any]
# A line number, and the record that starts there or the reason why there is none.
Numbered: TypeAlias = "tuple[int, Cells | Rejected]"

SAMPLE_ROWS = 1000
# The options that any table has a use for, and most other sources have not.
TABLE_OPTIONS = frozenset({
    "header", "delimiter", "decimal_mark", "label_separator", "split_names", "column_type",
})  # fmt: skip
_SAMPLE_BYTES = 32_000_000


@dataclass
class Table:
    """A manifest, before anything is known about what its columns mean.

    Attributes:
        format: Its name for `--source-format`.
        name: What messages call it.
        columns: The names, without outer spaces. Without a header they are `column_1` and so on.
        records: Streams the records of a span. A record may lack a column.
        sample: The first records. They stay behind when the table is pickled.
        location: The file, unless the table is in memory.
        typed: Whether a `str` is known to be text. In a CSV file every cell is a `str`.
        has_header: Whether the file gave the names.
        open_ended: Whether records after the sample may have further columns.
        once: Whether `records` works only once, as with a generator.
        hidden: Columns that are stored only on request, such as the row numbers of pandas.
        class_names: For a column of class ids, the names that the file gives them.
        split: The split that the file's own name gives, in a way that only its format knows.
        text: The file, if it has lines. With this or `row_groups`, the table can be pickled.
        row_groups: The rows in each row group of a Parquet file, or about those in each tar.
        white: In a table of pixels, 1 or 255, if the sample shows which.
        detected: As in `OpenedSource`, and so are `notes`.
    """

    format: str
    name: str
    columns: tuple[str, ...]
    records: Callable[[Span], Iterator[Numbered]]
    sample: list[Cells]
    location: Location | None = None
    typed: bool = False
    has_header: bool = True
    open_ended: bool = False
    once: bool = False
    hidden: frozenset[str] = frozenset()
    class_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    detected: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    split: str | None = None
    text: TextFile | None = None
    row_groups: tuple[int, ...] = ()
    white: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sample": []}

    @property
    def expected_rows(self) -> int | None:
        return self.text.expected_lines if self.text else sum(self.row_groups) or None

    def column(self, *names: str) -> str | None:
        """Returns the column that the first of `names` means, whatever its case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            for column in self.columns:
                if fold(column) == fold(name):
                    return column
        return None

    def named(self, name: str | None) -> str | None:
        """Returns the column that a flag's value means: a name, or else a number from 1."""
        found = self.column(name) if name else None
        if found is None and name and name.isdecimal() and 0 < int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        return found

    def no_such_column(self, option: str, name: str) -> UsageError:
        has = f"It has {listing(self.columns, 20)}."
        if not self.has_header:
            last = len(self.columns)
            has = f"It has no header: give a number from 1 to {last}, or pass --header yes."
        return UsageError(
            f"{flag(option)}: {self.name} has no column {name!r}."
            f"{did_you_mean(name, self.columns)} {has}"
        )

    def says_none(self, name: str | None) -> bool:
        """Whether a flag's value asks for no column."""
        return (name or "").lower() == "none" and not self.column("none")

    def class_label(self, among: Iterable[str]) -> str | None:
        """Returns the one of these columns that the file declares to hold classes, if just one."""
        declared = [column for column in among if column in self.class_names]
        return declared[0] if len(declared) == 1 else None

    def values(self, column: str) -> list[Any]:
        """Returns a column's cells in the sample, but for the empty ones."""
        found = (record.get(column) for record in self.sample)
        return [v for v in found if v is not None and (not isinstance(v, str) or v.strip())]


@dataclass
class Claim:
    """Columns that hold boxes or masks, and how to read them.

    Attributes:
        columns: They are neither stored nor taken for the path or the label.
        fill: Sets `row.objects` from the record, and returns what is wrong with its annotations.
            It may raise `Rejected`. With it, only `--label-column` gives the image a label, and
            only if that column is not claimed.
        mask_column: A column of paths or images, which becomes `row.mask`.
        mask: Or else, what makes `row.mask` of a record. It may raise `Rejected`.
        row_for_each_box: As in `OpenedSource`, and so are the others.
    """

    columns: frozenset[str] = frozenset()
    fill: Callable[[Cells, Row], Iterable[Problem]] | None = None
    mask_column: str | None = None
    mask: Callable[[Cells], bytes] | None = None
    row_for_each_box: bool = False
    classes: LabelMap | None = None
    detected: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    heeded: frozenset[str] = frozenset()


def text_table(
    kind: str, file: TextFile, columns: Iterable[str], records: Callable[[Span], Iterator[Numbered]]
) -> Table:
    name, sample = str(file.location), sample_of(records(Span()))
    return Table(kind, name, tuple(columns), records, sample, file.location, text=file)


def take_head(records: Iterator[Numbered]) -> list[Numbered]:
    """Takes the first records: enough to detect from, and fewer where they hold images."""
    head, weight = [], 0
    for item in records:
        head.append(item)
        if isinstance(item[1], dict):
            weight += sum(map(_weight, item[1].values()))
        if len(head) == SAMPLE_ROWS or weight > _SAMPLE_BYTES:
            break
    return head


def _weight(value: Any) -> int:
    if isinstance(value, dict):
        value = value.get("bytes")
    if isinstance(value, str | bytes | list):
        return len(value)
    if hasattr(value, "getbands"):
        return int(value.width * value.height * 4)
    return int(getattr(value, "nbytes", 0))


def sample_of(records: Iterable[Numbered]) -> list[Cells]:
    return [record for _, record in take_head(iter(records)) if isinstance(record, dict)]


def columns_of(sample: Iterable[Cells]) -> tuple[str, ...]:
    """Returns every key of the records, in the order of first appearance."""
    return tuple(dict.fromkeys(key.strip() for record in sample for key in record))


def mapped(table: Table, columns: Iterable[str], change: Callable[[Cells], Cells]) -> Table:
    """Returns the table with each record changed. `change` may raise `Rejected`, and is pickled."""
    records = partial(_changed_records, replace(table, sample=[]), change)
    sample = []
    for record in table.sample:
        with suppress(Rejected):
            sample.append(change(record))
    return replace(table, columns=tuple(columns), records=records, sample=sample)


def _changed_records(
    table: Table, change: Callable[[Cells], Cells], span: Span
) -> Iterator[Numbered]:
    for line, record in table.records(span):
        try:
            yield line, change(record) if isinstance(record, dict) else record
        except Rejected as rejected:
            yield line, rejected


def held_table(kind: str, file: Location, records: Iterable[Cells | Rejected]) -> Table:
    """Returns the table of a file that had to be read whole."""
    held = list(enumerate(records, 1))
    columns = columns_of(record for _, record in held if isinstance(record, dict))
    return Table(kind, str(file), columns, lambda _: iter(held), sample_of(held), file, typed=True)
