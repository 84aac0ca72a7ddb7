"""From the records of any table to rows."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TEST, TRAIN, VALIDATION, canonical_split
from shardmill.sources.base import PART_ROWS, Item, Remarks
from shardmill.sources.paths.names import is_image_name, row_id
from shardmill.sources.paths.resolve import Resolver
from shardmill.sources.tables import pixels
from shardmill.sources.tables.cells import HOT, fold, number, path_of, text_of, to_bytes, typed
from shardmill.sources.tables.files import ManifestFile
from shardmill.sources.tables.identity import content_id
from shardmill.sources.tables.label_cells import ABSENT, UNCERTAIN, LabelReader
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.roles import NO_SPLIT, Roles
from shardmill.sources.tables.table import Cells

MOST_COLUMNS, _MANY_COLUMNS, _KEYS_FOR_A_CELL = 10_000, 200, 100
_WITHHELD = ("-1",)


@dataclass
class Excerpt:
    """Rows that follow each other in one file, with where their images and masks are.

    `before` is the number of the last row of the files before it, unless those are read with it.
    """

    file: ManifestFile
    images: Resolver | None
    masks: Resolver | None
    span: Span = Span()  # noqa: RUF009  It is frozen.
    before: int | None = None

    def __post_init__(self) -> None:
        # Ids count from the source's folder, or train/1.jpg and test/1.jpg would be one row.
        self.prefix = self.file.folder if self.images and self.images.is_below_manifest else ""

    @property
    def is_portable(self) -> bool:
        resolvers = filter(None, (self.images, self.masks))
        in_file = self.file.table.text or self.file.table.row_groups
        return bool(in_file) and all(resolver.is_portable for resolver in resolvers)

    @property
    def expected_rows(self) -> int:
        whole = self.file.table.expected_rows or PART_ROWS
        return self.span.length or max(whole - self.span.before, 1)


class RowReader:
    """Reads rows by the roles of the columns. It can be pickled once `files` is emptied.

    Attributes:
        files: The whole table, which is read through for what one row cannot tell.
    """

    def __init__(self, roles: Roles, files: list[Excerpt]) -> None:
        self.roles, self.files = roles, files
        self.labels: LabelReader | None = None
        self._table, self._claim = roles.table, roles.claim
        self._splits: dict[str, str | None] = {}
        self._has_several_files = len(files) > 1
        self._apply_roles()

    def _apply_roles(self) -> None:
        roles = self.roles
        if roles.labels and self.labels is None:
            self.labels = LabelReader(roles, self._all_examples)
        self._known = {*self._table.columns}
        self._spellings = {fold(name): name for name in (*roles.awaited, *self._table.columns)}
        unstored = roles.taken | self._table.hidden | {self._claim.mask_column}
        others = tuple(column for column in self._table.columns if column not in unstored)
        self._stored = others if roles.stored is None else roles.stored
        self._absent = roles.confidence if roles.options.multi_label else None
        self._stored = tuple(column for column in self._stored if column != self._absent)
        self._gathered = [column for column in roles.gathered if column in self._stored]
        self._marks_uncertain = bool(self.labels and self.labels.minus_one_is_uncertain)
        self._split_names = {value.lower(): name for value, name in roles.options.split_names}

    def examples(self, excerpt: Excerpt) -> Iterator[Cells]:
        """Streams the records that say something of their columns; of a generator, the sample's."""
        table = excerpt.file.table
        records = table.sample if table.once else (r for _, r in table.records(excerpt.span))
        return (r for r in records if isinstance(r, dict) and not self.roles.is_aside(r))

    def _all_examples(self) -> Iterator[Cells]:
        return (record for file in self.files for record in self.examples(file))

    def rows(self, excerpts: list[Excerpt], remarks: Remarks) -> Iterator[Item]:
        fill, before = self._claim.fill, 0
        for excerpt in excerpts:
            line, before = 0, before if excerpt.before is None else excerpt.before
            is_counted = excerpt.file.table.once
            for line, record in excerpt.file.table.records(excerpt.span):
                try:
                    if isinstance(record, Rejected):
                        raise record
                    if not self._known.issuperset(record):
                        record = self.with_new_columns(record)
                        if len(self._known) > _MANY_COLUMNS and not is_counted:
                            is_counted = True  # ahead of the rows, each of which would have all
                            self._count_keys(excerpt)
                    row = self._row(record, before + line, excerpt, remarks)
                    problems = list(fill(record, row)) if fill else ()
                except Rejected as error:
                    yield self._rejection(record, error, excerpt, line, before + line)
                    continue
                if not row.id:
                    row.id, row.keeps_repeats = content_id(row), row.image is not None
                    row.filename = row.filename or (row.id if self.roles.path else "")
                    problems = [replace(problem, id=row.id) for problem in problems]
                yield row
                yield from problems
            before += line
        remarks.splits.update(split or "" for split in self._splits.values())
        if self.labels:
            remarks.merge(self.labels.remarks)

    def _row(self, record: Cells, place: int, excerpt: Excerpt, remarks: Remarks) -> Row:
        roles, get, file, images = self.roles, record.get, excerpt.file, excerpt.images
        labels = self.labels.of(record) if self.labels else ()
        row = Row("", place, None, "", labels, file.split)
        if roles.split:
            row.split = self._split(get(roles.split)) or file.split
        if row.labels == _WITHHELD and row.split == TEST and self.withholds_test_labels:
            row.labels, remarks.has_withheld_labels = (), True
        if images and roles.path:
            cell = get(roles.path)
            if type(cell) is not str and pixels.is_embedded(cell):
                row.image = pixels.embedded(cell)
                row.filename = row_id(path_of(cell)) if isinstance(cell, dict) else ""
            elif path := path_of(cell):
                row.image, row.fingerprint = images.find(path, row.split, row.labels)
                if not is_image_name(path) and roles.is_aside(record) and not images.has(row.image):
                    # Left to the decoder, a row of totals would shape the classes and the types.
                    raise Rejected(Reason.MISSING, f"there is no image named {path[:80]!r}")
                row.id = row.filename = excerpt.prefix + row_id(path)
            else:
                raise Rejected(Reason.BAD_ROW, f"column {roles.path!r} is empty")
        if roles.id:
            row.id = row_id(text_of(get(roles.id)))
            if not row.id:
                raise Rejected(Reason.BAD_ROW, f"the id column {roles.id!r} is empty")
        if roles.group:
            row.group = row_id(text_of(get(roles.group))) or None
        if self._stored and file.table.typed:
            row.columns = {name: typed(get(name)) for name in self._stored}
        elif self._stored:
            row.columns = {name: get(name, "") for name in self._stored}
        if self._gathered or self._absent or self._marks_uncertain:
            self._add_lists(row, record, remarks)
        if self._claim.mask:
            row.mask = self._claim.mask(record)
        if excerpt.masks and (column := self._claim.mask_column):
            if pixels.is_embedded(cell := get(column)):
                row.mask = pixels.embedded(cell, is_mask=True)
            elif path := path_of(cell):
                row.mask = excerpt.masks.find(path, row.split, row.labels)[0]
        return row

    def _add_lists(self, row: Row, record: Cells, remarks: Remarks) -> None:
        """A tuple is this row's share of a list that all the rows of its image make together."""
        columns = dict(row.columns)
        for name in self._gathered:
            cells = columns[name] if isinstance(columns[name], list) else [columns[name]]
            columns[name] = tuple(cell for cell in cells if cell not in (None, "", b""))
        if self._absent:
            is_absent = number(text_of(record.get(self._absent))) == 0
            columns[ABSENT] = tuple(map(to_bytes, row.labels)) * is_absent
            row.labels = () if is_absent else row.labels
            remarks.absent_labels += is_absent
        if self._marks_uncertain and self.labels and (names := self.labels.uncertain(record)):
            columns[UNCERTAIN] = list(map(to_bytes, names))
            remarks.uncertain_labels += len(names)
        row.columns = columns

    @cached_property
    def withholds_test_labels(self) -> bool:
        """Whether -1 is the label of every test row and of no other, and so is no class."""
        return not any(self.shows_test_labels(file, self.examples(file)) for file in self.files)

    def shows_test_labels(self, excerpt: Excerpt, records: Iterable[Cells]) -> bool:
        """Whether a test row has another label than -1, or another row has that."""
        assert self.labels
        column = self.roles.split
        for record in (record for record in records if not self.roles.is_aside(record)):
            try:
                split = (self._split(record.get(column)) if column else None) or excerpt.file.split
                labels = self.labels.of(record)
            except Rejected:  # it is reported when its row is read
                continue
            if labels and (labels == _WITHHELD) != (split == TEST):
                return True
        return False

    def _split(self, cell: Any) -> str | None:
        text = cell if type(cell) is str else text_of(cell)
        if text not in self._splits:
            word = unicodedata.normalize("NFKC", text).lower().strip().rstrip(".")
            column = self.roles.split or ""
            if type(cell) is int and (names := self._table.class_names.get(column)):
                word = "" if cell < 0 else names[cell].lower() if cell < len(names) else word
            word = self._split_names.get(word, word)
            if word in HOT and fold(column) == "isvalid":
                self._splits[text] = VALIDATION if HOT[word] else TRAIN
            elif word in NO_SPLIT or canonical_split(word):
                self._splits[text] = None if word in NO_SPLIT else canonical_split(word)
            else:
                detail = f"{text[:60]!r} cannot name a split; use letters, digits and _"
                raise Rejected(Reason.BAD_ROW, detail)
            self.roles.check_splits(set(self._splits.values()))
        return self._splits[text]

    def with_new_columns(self, record: Cells) -> Cells:
        """Takes in keys that the sample did not have, or spelled another way."""
        record = {
            key if key in self._known else self._spellings.get(fold(key), key.strip()): value
            for key, value in record.items()
        }
        if new := [key for key in record if key not in self._known]:
            self._table.columns += tuple(new)
            self._check_keys(self._table.columns)
            self.roles.detect_by_name()
            self._apply_roles()
        return record

    def _count_keys(self, excerpt: Excerpt) -> None:
        """Every record has a feature for every key, so rare keys make them all large."""
        keys, widest = set[str](), 1
        for record in self.examples(excerpt):
            keys.update(record)
            widest = max(widest, len(record))
        self._check_keys(keys)
        self._check_keys(keys, max(_KEYS_FOR_A_CELL * widest, 2000))

    def _check_keys(self, keys: Sized, most: int = MOST_COLUMNS) -> None:
        if len(keys) > most:
            raise UsageError(
                f"{self._table.name} has over {most:,} different keys. "
                "Give every row the same keys, with what varies as their values."
            )

    def _rejection(
        self, record: object, error: Rejected, excerpt: Excerpt, line: int, row: int
    ) -> Rejection:
        file, prefix = excerpt.file, excerpt.prefix
        name = self._id_in(record, prefix) if isinstance(record, dict) else ""
        location = file.table.location
        place = f"{file.folder}{location.name}:{line}" if location else f"row {line}"
        detail = f"{place}: {error.detail}" if self._has_several_files else error.detail
        return Rejection(row_id(name or place), row, error.reason, row_id(detail))

    def _id_in(self, record: Cells, prefix: str) -> str:
        """Returns the id that the record would have had as a row, or nothing."""
        try:
            if self.roles.id:
                return text_of(record.get(self.roles.id))
            cell = record.get(self.roles.path) if self.roles.path else None
            path = "" if pixels.is_embedded(cell) else path_of(cell)
        except Rejected:
            return ""
        return path and prefix + path
