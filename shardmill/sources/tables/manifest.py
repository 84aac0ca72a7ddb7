"""From the records of any table to rows."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from shardmill.model.annotations import Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import STANDARD_SPLITS, TEST, TRAIN, VALIDATION, canonical_split
from shardmill.model.text import did_you_mean
from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource, one_part
from shardmill.sources.paths.names import is_image_name, row_id
from shardmill.sources.paths.resolve import Resolver, image_root, path_of
from shardmill.sources.tables import pixels
from shardmill.sources.tables.boxes.claims import claim_columns
from shardmill.sources.tables.cells import fold, text_of, typed
from shardmill.sources.tables.files import ManifestFile, joined
from shardmill.sources.tables.identity import content_id
from shardmill.sources.tables.label_cells import HOT, LabelReader
from shardmill.sources.tables.roles import NO_SPLIT, Roles
from shardmill.sources.tables.table import Cells, Claim, Numbered
from shardmill.storage import Location

_WITHHELD = ("-1",)


def manifest_source(
    parts: list[ManifestFile],
    options: SourceOptions,
    exclude: Location | None,
    *,
    guess_label: bool = True,
) -> OpenedSource:
    """Returns the source of a table. With `guess_label`, a column of any name may be the label."""
    return _Manifest(parts, options, exclude, guess_label).source


class _Manifest:
    def __init__(
        self,
        parts: list[ManifestFile],
        options: SourceOptions,
        exclude: Location | None,
        guess_label: bool,
    ) -> None:
        self._parts, self._options, self._exclude = parts, options, exclude
        self._table = table = joined(parts)
        if not table.sample:
            first = next((r for _, r in table.records() if isinstance(r, Rejected)), None)
            cause = f" that can be read: {first.detail}" if first else ""
            raise UsageError(f"{table.name} has no rows{cause}. Give one row for each example.")
        self._root = image_root(options.image_root)
        self._resolvers: dict[tuple[object, ...], Resolver] = {}
        self._splits: dict[str, str | None] = {}
        claim = None if options.no_image else claim_columns(table, options)
        self._claim = claim = claim or Claim()
        self._roles = roles = Roles(table, options, claim)
        roles.detect(self._exists, guess_label=guess_label)
        self._labels: LabelReader | None = None
        images = table.values(roles.path) if roles.path else []
        self.source = OpenedSource(
            table.format,
            one_part(self._rows),
            detected=table.detected | ({"parts": f"{len(parts):,}"} if len(parts) > 1 else {}),
            has_images=not options.no_image,
            has_boxes=claim.fill is not None,
            has_masks=claim.mask_column is not None,
            arrays=any(map(pixels.is_array, images)),
            row_for_each_box=claim.row_for_each_box,
            classes=claim.classes,
            notes=table.notes,
        )
        if self.source.arrays and all(map(pixels.is_grey, images)):
            self.source.notes.append(
                "The arrays are grey: they are stored as three equal channels, or as one with "
                "--channels 1."
            )
        self._apply_roles()
        self.source.detected |= claim.detected
        self.source.warnings += claim.warnings
        if roles.path and not any(map(pixels.is_embedded, images)):
            self._describe_images(roles.path)

    def _apply_roles(self) -> None:
        roles, source = self._roles, self.source
        shown = {"path column": roles.path, "split column": roles.split, "id column": roles.id}
        source.detected |= {role: column for role, column in shown.items() if column}
        if roles.labels and self._labels is None:
            examples = replace(self._table, records=self._examples)
            self._labels = labels = LabelReader(
                examples, roles.labels, roles.path, self._options, one_hot=roles.one_hot
            )
            source.label_type, source.classes = labels.label_type, source.classes or labels.classes
            source.detected |= labels.detected
        self._known = {*self._table.columns}
        self._spellings = {fold(name): name for name in (*roles.awaited, *self._table.columns)}
        unstored = roles.taken | self._table.hidden | {self._claim.mask_column}
        others = tuple(column for column in self._table.columns if column not in unstored)
        self._stored = others if roles.stored is None else roles.stored

    def _examples(self) -> Iterator[Numbered]:
        for line, record in self._table.records():
            if isinstance(record, dict) and not self._roles.is_aside(record):
                yield line, record

    def _resolver(self, part: ManifestFile, column: str) -> Resolver:
        """Parts in one folder and of one split share where their paths start."""
        key = (part.folder, part.split, column)
        if key not in self._resolvers:
            alike = [p.table for p in self._parts if (p.folder, p.split) == key[:2]]
            cells = [
                c for table in alike for c in table.values(column) if not pixels.is_embedded(c)
            ]
            is_mask = column == self._claim.mask_column
            self._resolvers[key] = Resolver(
                cells, part.table.location, self._root, self._exclude, masks=is_mask
            )
        return self._resolvers[key]

    def _exists(self, column: str, cell: str | None) -> bool:
        part = next((p for p in self._parts if p.table.values(column)), self._parts[0])
        resolver = self._resolver(part, column)
        return resolver.found if cell is None else resolver.exists(cell)

    def _describe_images(self, column: str) -> None:
        for part in self._parts:
            if part.table.sample and column not in part.table.columns:
                raise UsageError(
                    f"{part.table.name} has no column {column!r}, as the other parts have. "
                    "Give only the parts of one table."
                )
        filled = [part for part in self._parts if part.table.values(column)]
        resolvers = {self._resolver(part, column): part for part in filled}
        if places := list(dict.fromkeys(r.described for r in resolvers if r.described)):
            self.source.detected["images in"] = "; ".join(places[:3])
        lost = next((part for resolver, part in resolvers.items() if not resolver.found), None)
        if lost:
            cell = str(lost.table.values(column)[0]).strip()
            if cell.startswith(("http://", "https://")):
                raise UsageError(
                    f"{lost.table.name} has web addresses in column {column!r}, and Shardmill "
                    "downloads nothing. Download the images, and name their folder with "
                    "--image-root; or choose another --path-column."
                )
            self.source.warnings.append(
                f"None of the first images of {lost.table.name} was found, such as {cell!r}. "
                "Name the folder that their paths start from with --image-root."
            )

    def _rows(self) -> Iterator[Row | Rejection | Problem]:
        roles, fill = self._roles, self._claim.fill
        before = 0  # so that row numbers go on from one part to the next
        for part in self._parts:
            line = 0
            images = self._resolver(part, roles.path) if roles.path else None
            # Ids count from the source's folder, or train/1.jpg and test/1.jpg would be one row.
            prefix = part.folder if images and images.is_below_manifest else ""
            for line, record in part.table.records():
                try:
                    if isinstance(record, Rejected):
                        raise record
                    if not self._known.issuperset(record):
                        record = self._with_new_columns(record)
                    row = self._row(record, before + line, part, images, prefix)
                    problems = list(fill(record, row)) if fill else ()
                except Rejected as error:
                    yield self._rejection(record, error, part, line, before + line, prefix)
                    continue
                if not row.id:
                    row.id, row.keeps_repeats = content_id(row), row.image is not None
                    row.filename = row.filename or (row.id if roles.path else "")
                    problems = [replace(problem, id=row.id) for problem in problems]
                yield row
                yield from problems
            before += line
        self._finish()

    def _row(
        self, record: Cells, number: int, part: ManifestFile, images: Resolver | None, prefix: str
    ) -> Row:
        roles, get = self._roles, record.get
        row = Row("", number, None, "", self._labels(record) if self._labels else (), part.split)
        if roles.split:
            row.split = self._split(get(roles.split)) or part.split
        if row.labels == _WITHHELD and row.split == TEST and self._withholds_test_labels:
            row.labels = ()
        if images and roles.path:
            cell = get(roles.path)
            if type(cell) is not str and pixels.is_embedded(cell):
                row.image = pixels.embedded(cell)
                row.filename = row_id(path_of(cell)) if isinstance(cell, dict) else ""
            elif path := path_of(cell):
                row.image, row.fingerprint = images(path, row.split, row.labels)
                if not is_image_name(path) and roles.is_aside(record) and not images.has(row.image):
                    # Left to the decoder, a row of totals would shape the classes and the types.
                    raise Rejected(Reason.MISSING, f"there is no image named {path[:80]!r}")
                row.id = row.filename = prefix + row_id(path)
            else:
                raise Rejected(Reason.BAD_ROW, f"column {roles.path!r} is empty")
        if roles.id:
            row.id = row_id(text_of(get(roles.id)))
            if not row.id:
                raise Rejected(Reason.BAD_ROW, f"the id column {roles.id!r} is empty")
        if roles.group:
            row.group = row_id(text_of(get(roles.group))) or None
        if self._stored and part.table.typed:
            row.columns = {name: typed(get(name)) for name in self._stored}
        elif self._stored:
            row.columns = {name: get(name, "") for name in self._stored}
        if column := self._claim.mask_column:
            if pixels.is_embedded(cell := get(column)):
                row.mask = pixels.embedded(cell, is_mask=True)
            elif path := path_of(cell):
                row.mask = self._resolver(part, column)(path, row.split, row.labels)[0]
        return row

    @cached_property
    def _withholds_test_labels(self) -> bool:
        """Whether -1 is the label of every test row and of no other, and so is no class."""
        assert self._labels
        column = self._roles.split
        for part in self._parts:
            table = part.table
            for record in table.sample if table.once else (r for _, r in table.records()):
                if isinstance(record, Rejected) or self._roles.is_aside(record):
                    continue
                try:
                    split = (self._split(record.get(column)) if column else None) or part.split
                    labels = self._labels(record)
                except Rejected:  # it is reported when its row is read
                    continue
                if labels and (labels == _WITHHELD) != (split == TEST):
                    return False
        self.source.notes.append("Every test row has the label -1, which is read as no label.")
        return True

    def _split(self, cell: Any) -> str | None:
        text = cell if type(cell) is str else text_of(cell)
        if text not in self._splits:
            word = unicodedata.normalize("NFKC", text).lower().strip().rstrip(".")
            column = self._roles.split or ""
            if type(cell) is int and (names := self._table.class_names.get(column)):
                word = "" if cell < 0 else names[cell].lower() if cell < len(names) else word
            if word in HOT and fold(column) == "isvalid":
                self._splits[text] = VALIDATION if HOT[word] else TRAIN
            elif word in NO_SPLIT or canonical_split(word):
                self._splits[text] = None if word in NO_SPLIT else canonical_split(word)
            else:
                detail = f"{text[:60]!r} cannot name a split; use letters, digits and _"
                raise Rejected(Reason.BAD_ROW, detail)
            if len(set(self._splits.values())) > 100:
                raise UsageError(
                    f"Column {self._roles.split!r} of {self._table.name} names over 100 splits. "
                    "Choose another with --split-column, or pass --split-column none."
                )
        return self._splits[text]

    def _with_new_columns(self, record: Cells) -> Cells:
        """Takes in keys that the sample did not have, or spelled another way."""
        record = {
            key if key in self._known else self._spellings.get(fold(key), key.strip()): value
            for key, value in record.items()
        }
        if new := [key for key in record if key not in self._known]:
            self._table.columns += tuple(new)
            if len(self._table.columns) > 10_000:
                raise UsageError(
                    f"{self._table.name} has over 10,000 different keys. "
                    "Give every row the same keys, with what varies as their values."
                )
            self._roles.detect_by_name()
            self._apply_roles()
        return record

    def _rejection(
        self,
        record: object,
        error: Rejected,
        part: ManifestFile,
        line: int,
        number: int,
        prefix: str,
    ) -> Rejection:
        name = self._id_in(record, prefix) if isinstance(record, dict) else ""
        file = part.table.location
        place = f"{part.folder}{file.name}:{line}" if file else f"row {line}"
        detail = error.detail if len(self._parts) == 1 else f"{place}: {error.detail}"
        return Rejection(row_id(name or place), number, error.reason, row_id(detail))

    def _id_in(self, record: Cells, prefix: str) -> str:
        """Returns the id that the record would have had as a row, or nothing."""
        try:
            if self._roles.id:
                return text_of(record.get(self._roles.id))
            cell = record.get(self._roles.path) if self._roles.path else None
            path = "" if pixels.is_embedded(cell) else path_of(cell)
        except Rejected:
            return ""
        return path and prefix + path

    def _finish(self) -> None:
        for name, option in self._roles.awaited.items():
            if name not in self._known:
                raise self._roles.no_such_column(option, name)
        if self._roles.doubt and not self._labels:
            raise self._roles.doubt
        splits = set(filter(None, self._splits.values()))
        for split in sorted(splits - set(STANDARD_SPLITS)):
            if not split[-1].isdigit() and (
                near := did_you_mean(split, splits & set(STANDARD_SPLITS))
            ):
                self.source.warnings.append(
                    f"Some rows are in a split of their own, {split!r}.{near}"
                )
        if self._labels:
            notes, warnings = self._labels.remarks()
            self.source.notes += notes
            self.source.warnings += warnings
