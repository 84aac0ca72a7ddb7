"""Which column of a table is the image, the label and the split."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.options.declare import names
from shardmill.options.source import SourceOptions
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.names import (
    LABEL_COLUMNS,
    PATH_COLUMNS,
    SPLIT_COLUMNS,
    is_image_name,
    split_in,
)
from shardmill.sources.tables.cells import HOT, fold, number
from shardmill.sources.tables.contents import (
    PROSE,
    cell_texts,
    holds_images,
    is_categorical,
    is_hot,
    is_prose,
    is_sentences,
)
from shardmill.sources.tables.image_column import find_image_column
from shardmill.sources.tables.table import Cells, Claim, Table

NO_SPLIT = ("", "unassigned")
_CONFIDENCE = "confidence"
_MOST_OFFERED = 6
FILE_FACTS = frozenset({"id", "width", "height", "imagewidth", "imageheight", "filesize", "url"})
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|count|units?):?", re.IGNORECASE
)


class AmbiguousLabel(Unsettled):
    """A table is a manifest, but does not say which of its columns is the label."""

    def __init__(
        self, cause: str, columns: Sequence[str] = (), *, all_of_them: bool = False
    ) -> None:
        names = (column.removeprefix("column_") for column in columns[:_MOST_OFFERED])
        choices = [
            Choice(f"the label from column {name}", {"label_column": name}) for name in names
        ]
        several = [Choice("a label from each column", {"multi_label": True})] * all_of_them
        none = Choice("no label", {"label_column": "none"})
        super().__init__(cause, [*several, *choices[: 2 if all_of_them else None], none])


@dataclass
class Roles:
    """The columns that are not simply stored.

    Attributes:
        labels: One column, or several that are one-hot or each hold a label.
        stored: The columns of `--columns`.
        awaited: The flag for each named column that the sample lacks, but a later record may have.
        confidence: A column whose 0 says that the row's label is known to be absent.
        gathered: Columns that differ between the rows of one image, as its captions do.
        doubt: What to raise at the end, unless a later record brings a label.
    """

    table: Table
    options: SourceOptions
    claim: Claim
    path: str | None = None
    labels: tuple[str, ...] = ()
    one_hot: bool = False
    split: str | None = None
    id: str | None = None
    group: str | None = None
    stored: tuple[str, ...] | None = None
    awaited: dict[str, str] = field(default_factory=dict)
    confidence: str | None = None
    gathered: tuple[str, ...] = ()
    doubt: AmbiguousLabel | None = None
    _has_suffixes: bool = False

    @property
    def taken(self) -> set[str | None]:
        return {self.path, *self.labels, self.split, self.id, *self.claim.columns}

    @property
    def _free(self) -> list[str]:
        taken = self.taken | self.table.hidden
        return [column for column in self.table.columns if column not in taken]

    @property
    def _spare(self) -> list[str]:
        """The free columns that no option mentions, of which one may be the label."""
        return [c for c in self._free if c != self.group and c not in (self.stored or ())]

    def detect(self, exists: Callable[[str, str | None], bool], *, guess_label: bool) -> None:
        """Fills in the roles. `exists(column, cell)` tries one cell, or the column's, as a path."""
        options = self.options
        self.path = self._given("path_column", options.path_column)
        self.split = self._given("split_column", options.split_column)
        self.id = self._given("id_column", options.id_column)
        self.group = self._given("group_by", options.group_by)
        self._given_labels()
        for name, _ in options.column_type:
            self._given("column_type", name)
        if options.columns is not None:
            wanted = [n for n in options.columns if not self.table.says_none(n)]
            self.stored = tuple(filter(None, (self._given("columns", name) for name in wanted)))
        if options.no_image:
            self.path = None
        elif self.path is None:
            free = [c for c in self.table.columns if c in self._free or c == self.id]
            self.path = find_image_column(self.table, free, self.id, lambda c: exists(c, None))
        self._check_header(exists)
        if self.path:
            self._has_suffixes = holds_images(self.table, self.path)
            examples = [record for record in self.table.sample if not self.is_aside(record)]
            self.table.sample = examples or self.table.sample
        self.detect_by_name()
        if guess_label and self._wants_label:
            self._guess_label()
        if self.labels and (column := self.table.column(_CONFIDENCE)) in self._free:
            values = {number(cell) for cell in cell_texts(self.table, column or "")}
            self.confidence = column if 0 in values and values <= {0, 1} else None
        self.gathered = self._find_gathered()

    def _find_gathered(self) -> tuple[str, ...]:
        """Where an image has a row for each caption, returns the columns that differ."""
        key, first, varying = self.id or self.path, dict[str, Cells](), set()
        if key is None or self.claim.row_for_each_box or self.claim.mask:
            return ()
        free = [column for column in self._free if column != self.group]
        for record in self.table.sample:
            if isinstance(name := record.get(key), str | int):
                other = first.setdefault(str(name), record)
                if other is not record:
                    varying |= {c for c in free if repr(other.get(c)) != repr(record.get(c))}
        has_captions = any(fold(c) in PROSE or is_sentences(self.table, c) for c in varying)
        return tuple(column for column in free if column in varying and has_captions)

    def is_aside(self, record: Cells) -> bool:
        """Whether a record looks like a row of totals or units, which says nothing of a column."""
        cell = record.get(self.path) if self.path else None
        if type(cell) is not str or is_image_name(cell := cell.strip()):
            return False
        if self._has_suffixes:
            return "/" not in cell
        return not cell or _SUMMARY.fullmatch(cell) is not None

    def detect_by_name(self) -> None:
        """Finds the split and the label. Called again when a record brings a new column."""
        if self.split is None and not self.options.split_column:
            self.split = self._find_split()
        if self._wants_label:
            self.labels = self._find_label()

    @property
    def _wants_label(self) -> bool:
        return not (self.labels or self.options.label_column or self.claim.fill or self.claim.mask)

    def _given(self, option: str, name: str | None) -> str | None:
        if name is None or (option == "split_column" and self.table.says_none(name)):
            return None
        if found := self.table.named(name):
            return found
        if self.table.open_ended and option not in ("path_column", "id_column"):
            self.awaited[name] = option
            return name
        raise self.table.no_such_column(option, name)

    def check_splits(self, splits: Sized) -> None:
        if len(splits) > 100:
            raise UsageError(
                f"Column {self.split!r} of {self.table.name} names over 100 splits. "
                "Choose another with --split-column, or pass --split-column none."
            )

    def _given_labels(self) -> None:
        given = self.options.label_column
        if given is None or self.table.says_none(given):
            return
        wanted = (given,) if self.table.named(given) else names(given)
        found = filter(None, (self._given("label_column", name) for name in wanted))
        self.labels = tuple(column for column in found if column not in self.claim.columns)
        self.one_hot = len(self.labels) > 1 and all(is_hot(self.table, c) for c in self.labels)

    def _check_header(self, exists: Callable[[str, str | None], bool]) -> None:
        table, path = self.table, self.path
        if table.typed or not table.has_header or self.options.header or path is None:
            return
        if not any(fold(path) in known for known in PATH_COLUMNS) and exists(path, path):
            raise Unsettled(
                f"The first row of {table.name} looks like a header, but {path!r} in it names an "
                "image. Pass --header no, or --header yes.",
                [Choice("it as a row", {"header": "no"}), Choice("it as names", {"header": "yes"})],
            )

    def _find_split(self) -> str | None:
        known = {*STANDARD_SPLITS, *NO_SPLIT}
        for name in SPLIT_COLUMNS:
            column = self.table.column(name)
            if column in self._free:
                cells = [c.lower() in known or split_in(c) for c in cell_texts(self.table, column)]
                if name == "split" or 2 * sum(map(bool, cells)) > len(cells):
                    return column
        if (column := self.table.column("is_valid")) in self._free:
            return column
        if not self.table.has_header and len(self._free) > 1:
            for column in self._free:
                cells = [cell.lower() for cell in cell_texts(self.table, column)]
                if cells and known.issuperset(cells):
                    return column
        return None

    def _find_label(self) -> tuple[str, ...]:
        for known in LABEL_COLUMNS:
            found = [column for column in self._free if fold(column) in known]
            if len(found) > 1:
                raise AmbiguousLabel(
                    f"{self.table.name} has several columns that may be the label: "
                    f"{listing(found)}. Choose one with --label-column.",
                    found,
                )
            if found:
                return (found[0],)
        column = self.table.class_label(self._spare)
        if column is None:
            return ()
        has_lists = any(isinstance(cell, list) for cell in self.table.values(column))
        return (column,) if self.options.multi_label or not has_lists else ()

    def _guess_label(self) -> None:
        """Where no name says it, the label is the one-hot columns, or the only column left."""
        table, multi = self.table, self.options.multi_label
        holds_prose = partial(is_prose, table, multi_label=multi)
        left = [c for c in self._spare if fold(c) not in FILE_FACTS and not holds_images(table, c)]
        hot = [column for column in left if is_hot(table, column)]
        if len(hot) > 1 and (multi or self._one_in_each_row(hot)):
            self.labels, self.one_hot = tuple(hot), True
        elif not left or (self.options.no_image and not multi):
            return
        elif len(left) == 1 and not holds_prose(left[0]):
            self.labels = (left[0],)
        elif multi and not table.has_header:
            self.labels = tuple(left)
        elif multi or not table.has_header:
            choices = listing(c.removeprefix("column_") for c in left)
            raise AmbiguousLabel(
                f"{table.name} does not say which column is the label. Choose among {choices} "
                "with --label-column, or pass --label-column none."
                + ("" if multi else " If each of them is a label, pass --multi-label."),
                left,
                all_of_them=not multi and len(hot) > 1,
            )
        elif self._find_gathered():
            return
        elif not self.claim.mask_column and not all(map(holds_prose, left)):
            also = " If the 0/1 columns are the labels, pass --multi-label." * (len(hot) > 1)
            self.doubt = AmbiguousLabel(
                f"No column of {table.name} is named like a label. Choose among {listing(left)} "
                f"with --label-column, or pass --label-column none.{also}",
                sorted(left, key=lambda column: not is_categorical(table, column)),
                all_of_them=len(hot) > 1,
            )
            if not table.open_ended:
                raise self.doubt

    def _one_in_each_row(self, columns: list[str]) -> bool:
        def is_on(cell: Any) -> bool:
            return HOT.get(str(cell).strip().lower(), False)

        counts = {sum(is_on(record.get(c)) for c in columns) for record in self.table.sample}
        return counts - {0} == {1} and (0 not in counts or self.split is not None)
