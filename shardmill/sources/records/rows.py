"""From the records of some files to rows."""

from __future__ import annotations

import gzip
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from shardmill.inspecting.foreign.files import open_records
from shardmill.inspecting.pixels import BadImage, only_bytes
from shardmill.inspecting.record import CORNERS, Record, RecordFormat, as_written
from shardmill.model.annotations import Fault, Objects, Problem
from shardmill.model.errors import DataError, UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import ImageRef, Row
from shardmill.model.splits import canonical_split
from shardmill.model.text import printable
from shardmill.records import features as keys
from shardmill.records.example import LARGEST_FOREIGN_RECORD, parse_foreign_example
from shardmill.records.framing import OVERHEAD, DamagedRecord, read_record
from shardmill.sources.base import MOST_LABELS, Item, Remarks
from shardmill.sources.paths.fingerprints import in_place
from shardmill.sources.paths.names import row_id
from shardmill.sources.records.boxes import BoxLayout, boxes_of, on_upright_image
from shardmill.sources.tables.cells import text_of
from shardmill.sources.tables.identity import content_id
from shardmill.sources.tables.roles import NO_SPLIT
from shardmill.storage import Location

_BEFORE_CONTENT = 12  # of a record's framing
_NEVER_COLUMNS = {*CORNERS, keys.LABEL, keys.LABEL_TEXT, keys.MASK}


class SourceFile(NamedTuple):
    """A file of records. `before` is the number of the row before its first."""

    location: Location
    name: str
    compression: str
    split: str | None
    before: int = 0
    records: int | None = None


@dataclass
class RowsOfRecords:
    """Makes a row of each record. It can be pickled.

    Attributes:
        format: Only what is to be read has a standard name in it.
        is_own: Whether Shardmill wrote the records.
        label: The key of a feature to take in place of the format's own. Likewise `split`, `id`
            and `group`; "" is for none at all.
        dtypes: Of every feature that is known, by its key.
        takes_others: Whether features that the format lacks are columns too.
    """

    format: RecordFormat
    is_own: bool
    boxes: BoxLayout | None = None
    label: str | None = None
    split: str | None = None
    id: str | None = None
    group: str | None = None
    split_names: dict[str, str] = field(default_factory=dict)
    dtypes: dict[str, str] = field(default_factory=dict)
    takes_others: bool = False

    def rows(self, files: list[SourceFile], remarks: Remarks) -> Iterator[Item]:
        for file in files:
            try:
                yield from self._rows_of(file, remarks)
            except OSError as error:
                cause = f"Cannot read {file.location}: {error.strerror or error}."
                raise UsageError(printable(f"{cause} Restore it, or leave it out.")) from None

    def _rows_of(self, file: SourceFile, remarks: Remarks) -> Iterator[Item]:
        offset = number = 0
        with open_records(file.location, file.compression) as stream:
            is_plain = file.compression == "none" and not isinstance(stream, gzip.GzipFile)
            for number in count():
                place, row = f"{file.name}, record {number}", file.before + number + 1
                try:
                    if (content := read_record(stream, offset, LARGEST_FOREIGN_RECORD)) is None:
                        break
                except DamagedRecord as damage:
                    if damage.length is None:
                        raise _lost(file, number, damage) from None
                    yield Rejection(row_id(place), row, Reason.UNREADABLE, damage.cause)
                    offset += damage.length + OVERHEAD
                    continue
                item = self._item(content, Row("", row, split=file.split), place, remarks)
                if is_plain and isinstance(item, Row) and isinstance(item.image, bytes):
                    start = offset + _BEFORE_CONTENT + content.index(item.image)
                    item.image = in_place(item.image, file.location, start)
                yield from _without_classless_boxes(item) if isinstance(item, Row) else [item]
                offset += len(content) + OVERHEAD
        if file.records not in (None, number):
            raise DataError(
                f"{file.location} has {number:,} records, and its version says {file.records:,}. "
                "Copy it again."
            )

    def _item(self, content: bytes, row: Row, place: str, remarks: Remarks) -> Row | Rejection:
        try:
            record = Record(self._features(content), row.split, place, self.format)
            self._name(row, record)
            self._fill(row, record)
        except (Rejected, DataError) as error:
            reason = error.reason if isinstance(error, Rejected) else Reason.BAD_ANNOTATION
            detail = f"{place}: {error.detail}" if isinstance(error, Rejected) else str(error)
            return Rejection(row.id or row_id(place), row.row, reason, row_id(detail))
        if not row.id:
            row.id, row.keeps_repeats = content_id(row), row.image is not None
            row.filename = row.filename or row.id
        if not self.is_own and self.label is None and len(remarks.class_ids) < MOST_LABELS:
            ids = self._values(record, keys.BOX_LABEL if self.boxes else keys.LABEL)
            if len(ids) == len(row.named) and all(type(number) is int for number in ids):
                pairs = zip(row.named, ids, strict=True)
                remarks.class_ids.update(pair for pair in pairs if pair[0])
        return row

    def _features(self, content: bytes) -> dict[str, list[Any]]:
        try:
            typed = parse_foreign_example(content)
        except ValueError as error:
            raise Rejected(Reason.BAD_ROW, str(error)) from None
        for key, (dtype, values) in typed.items():
            if key not in self.dtypes and key in _NEVER_COLUMNS and values:
                raise UsageError(
                    f"Some records have {key!r}, which none of the first ones has. Give the files "
                    "that have it as a source of their own."
                )
            if values and self.dtypes.get(key, dtype) != dtype:
                detail = f"{key!r} is {dtype}, and {self.dtypes[key]} in other records"
                raise Rejected(Reason.BAD_ROW, detail)
        features = {key: list(values) for key, (_, values) in typed.items()}
        if self.boxes:
            self.boxes.spread(features)
        return features

    def _values(self, record: Record, name: str) -> list[Any]:
        feature = self.format.schema.standard.get(name)
        return record.features.get(feature.key, []) if feature else []

    def _text(self, record: Record, name: str) -> str:
        values = self._values(record, name)
        return values[0].decode(errors="surrogateescape") if values else ""

    def _name(self, row: Row, record: Record) -> None:
        row.filename, number = self._text(record, keys.FILENAME), self._text(record, keys.SOURCE_ID)
        if number.isascii() and number.isdecimal() and len(number) < 20:
            row.source_id = int(number)
        if self.id is None:
            row.id = row_id(self._text(record, keys.ID) or row.filename or number)
        elif self.id:
            row.id = _cell(record, self.id)
            if not row.id:
                raise Rejected(Reason.BAD_ROW, f"the id column {self.id!r} is empty")
        if not self.is_own:
            row.filename = row_id(row.filename) or row.id

    def _fill(self, row: Row, record: Record) -> None:
        if self.split is not None:
            row.split = self._split(_cell(record, self.split)) if self.split else None
        row.group = _cell(record, self.group) or None if self.group else None
        row.labels = self._labels(record)
        row.image, row.keeps_bytes = self._image(record), True
        if masks := self._values(record, keys.MASK):
            row.mask = masks[0] or None
        if self.boxes:
            boxes = boxes_of(record, self.format.schema, self.boxes)
            if boxes and not self.is_own and isinstance(row.image, bytes):
                sides = (keys.WIDTH, keys.HEIGHT)
                stated = {side: n for side in sides for n in self._values(record, side)}
                boxes = on_upright_image(boxes, row.image, stated)
            row.objects = Objects(tuple(boxes))
        row.columns = self._columns(record.features)

    def _split(self, text: str) -> str | None:
        word = self.split_names.get(text.lower(), text.lower())
        if word not in NO_SPLIT and canonical_split(word) is None:
            detail = f"{text[:60]!r} cannot name a split; use letters, digits and _"
            raise Rejected(Reason.BAD_ROW, detail)
        return None if word in NO_SPLIT else canonical_split(word)

    def _labels(self, record: Record) -> tuple[str, ...]:
        if self.label is not None:
            return tuple(filter(None, map(_label, record.features.get(self.label, ()))))
        if self.format.schema.label_kind == "float":
            return tuple(filter(None, map(_label, self._values(record, keys.LABEL))))
        return tuple(record.labels)

    def _image(self, record: Record) -> ImageRef | None:
        if (storage := self.format.image) is None:
            return None
        try:
            if storage.kind == "encoded":
                return only_bytes(record.features, storage.key)
            return np.asarray(storage.picture(record.features))
        except BadImage as fault:
            reason = (
                Reason.EMPTY if str(fault) in ("is empty", "is missing") else Reason.UNDECODABLE
            )
            raise Rejected(reason, f"the image {fault}") from None

    def _columns(self, features: dict[str, list[Any]]) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        for column in self.format.schema.columns:
            values = _as_cells(features.get(column.key, []))
            is_list = column.arity == "list" or len(values) > 1
            cells[column.name] = values if is_list else next(iter(values), None)
        for key in features.keys() - self.dtypes.keys() if self.takes_others else ():
            if features[key] and not (self.boxes and key.startswith((self.boxes.prefix, *CORNERS))):
                values = _as_cells(features[key])
                cells[key] = values if len(values) > 1 else values[0]
        return cells


def _without_classless_boxes(row: Row) -> Iterator[Item]:
    boxes = row.objects.boxes if row.objects else ()
    if lacking := [number for number, box in enumerate(boxes, 1) if not box.label]:
        row.objects = Objects(tuple(box for box in boxes if box.label))
    yield row
    for number in lacking:
        yield Problem(row.id, Fault.UNKNOWN_CLASS, f"box {number} has no class, and was dropped")


def _as_cells(values: list[Any]) -> list[Any]:
    """Rounds off float32's error, or `--where` and a step would see a stored 0.1 as more."""
    return list(map(as_written, values)) if values and type(values[0]) is float else values


def _cell(record: Record, key: str) -> str:
    values = record.features.get(key) or [None]
    return row_id(text_of(values if len(values) > 1 else values[0]))


def _label(value: Any) -> str:
    if isinstance(value, float):  # by the fewest digits that give the same float32
        return "" if math.isnan(value) else str(np.float32(value))
    return row_id(text_of(value))


def _lost(file: SourceFile, number: int, damage: DamagedRecord) -> DataError:
    remedy = "Copy it again."
    if file.records is None and file.compression == "none":
        remedy += f" To read the records before, cut a copy with `truncate -s {damage.offset}`."
    return DataError(
        printable(
            f"{file.location} is damaged at record {number:,} ({damage}), and no record after it "
            f"can be found. {remedy}"
        )
    )
