"""Reading a source once, and deciding everything about each row that needs no pixels."""

from __future__ import annotations

import hashlib
import pickle
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from shardmill.model.annotations import Fault, Objects, Problem
from shardmill.model.errors import UsageError
from shardmill.model.hashes import order_key
from shardmill.model.pickling import values_of
from shardmill.model.progress import Reporter
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TRAIN, split_order
from shardmill.model.text import count, did_you_mean, listing
from shardmill.options import BuildOptions
from shardmill.planning.classes import Classes, SeenLabels, choose_classes, is_number, label_kind
from shardmill.planning.label_file import given_labels
from shardmill.planning.merge import Merger
from shardmill.planning.shard_count import SplitSize, shard_count
from shardmill.planning.splitter import Splitter
from shardmill.planning.stamps import Stamper
from shardmill.records.features import LOADER_NAMES, LabelKind, make_schema
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.sources.base import Source
from shardmill.sources.tables.columns import ColumnTypes
from shardmill.storage import FileInfo
from shardmill.storage.spool import Spool, Tape
from shardmill.versions.ledger import Ledger
from shardmill.versions.version import Version

_row_values = values_of(Row)


@dataclass
class Plan:
    """Every row of a source, planned or rejected. The rows lie in a temporary file until `close`.

    `digest` stands for all planned records apart from their images, whatever the rows' order.
    """

    spec: RecordSpec
    classes: Classes
    splitter: Splitter
    ledger: Ledger
    sizes: dict[str, SplitSize]
    shard_counts: dict[str, int]
    digest: str
    tape: Tape[tuple[bytes, PlannedRow]] = field(repr=False)

    @property
    def planned(self) -> int:
        return sum(size.rows for size in self.sizes.values())

    @property
    def rows(self) -> int:
        return self.planned + self.ledger.rejected

    def __iter__(self) -> Iterator[tuple[bytes, PlannedRow]]:
        """Yields the planned rows after their `order_key`, in that order."""
        return iter(self.tape)

    def rows_of(self, ids: Container[str]) -> Iterator[PlannedRow]:
        return (row for _, row in self.tape if row.id in ids)

    def close(self) -> None:
        self.tape.close()
        self.ledger.close()


def make_plan(
    source: Source, options: BuildOptions, previous: Version | None, reporter: Reporter
) -> Plan:
    """Returns the plan. Class ids and stratified splits carry on from the `previous` version."""
    with closing(Spool()) as unplanned, closing(Stamper()) as stamper:
        planner = _Planner(source, options, reporter, stamper)
        planner.survey(unplanned)
        planner.decide(previous)
        return planner.place(unplanned)


class _Planner:
    def __init__(
        self, source: Source, options: BuildOptions, reporter: Reporter, stamper: Stamper
    ) -> None:
        self.source, self.options, self.reporter, self.stamper = source, options, reporter, stamper
        self.given = given_labels(options.splits.labels)
        self.multi_label = options.source.multi_label
        classes = source.has_boxes or self.multi_label or source.label_type == "class"
        self.seen = SeenLabels(certainly_classes=classes or self.given is not None)
        self.columns = ColumnTypes(options.source)
        self.splitter = Splitter(options)
        self.merger = Merger(boxes=source.row_for_each_box, labels=self.multi_label)
        self.ledger = Ledger()
        self.source_splits: set[str] = set()
        self.labelled_splits: set[str | None] = set()
        self.kind: LabelKind = "none"
        self._of_labels_alone = lru_cache(maxsize=1 << 15)(self._annotations)

    def survey(self, unplanned: Spool) -> None:
        """Streams the source into `unplanned`, and learns its labels and columns on the way."""
        seed = self.options.splits.seed
        rows = 0
        with self.reporter.progress("Reading the source") as advance:
            for item in self.source.rows():
                if not isinstance(item, Row):
                    self.ledger.add(item)
                    continue
                labels = [box.label for box in item.objects.boxes] if item.objects else item.labels
                for label in labels:
                    self.seen.add(label)
                if labels:
                    self.labelled_splits.add(item.split)
                self.source_splits.add(item.split or TRAIN)
                self.columns.observe(item)
                self.splitter.observe(item, labels)
                unplanned.add(order_key(item.id, seed), pickle.dumps(_row_values(item)))
                rows += 1
                if rows % 1000 == 0:
                    advance(1000)
        if not rows and not self.ledger.rejected:
            raise UsageError("The source has no rows. Give a manifest or folder that has some.")

    def decide(self, previous: Version | None) -> None:
        """Settles what depends on all rows: the classes, the columns' types and the strata."""
        last = previous.metadata if previous else None
        if self.given is not None and self.source.label_type is None:
            self.source.label_type = "class"
        self.kind = label_kind(self.source, self.seen, multi_label=self.multi_label, previous=last)
        if self.kind == "float":
            if self.options.splits.stratify:
                raise UsageError(
                    "--stratify needs classes, and the labels are a regression target. Drop it, or "
                    "pass --column-type COLUMN=bytes if every value is a class."
                )
            self.seen.names.clear()
            last = None
        self.classes = choose_classes(self.seen.names, self.source, self.given, last, self.reporter)
        self.column_types = self.columns.types()
        self.splitter.settle(previous)

    def place(self, unplanned: Spool) -> Plan:
        tape, digest = Tape[tuple[bytes, PlannedRow]](), hashlib.sha256()
        sizes: dict[str, SplitSize] = {}
        with self.reporter.progress("Planning") as advance:
            for number, (key, row, size) in enumerate(self._distinct_rows(unplanned), 1):
                try:
                    planned = self._plan_row(row)
                except Rejected as why:
                    self.ledger.add(Rejection(row.id, row.row, why.reason, why.detail))
                    continue
                _measure(
                    sizes.get(planned.split) or sizes.setdefault(planned.split, SplitSize()),
                    planned,
                )
                digest.update(planned.split.encode() + planned.record_digest())
                tape.add((key, planned), size)
                if number % 1000 == 0:
                    advance(1000)
        digest.update(self.ledger.digest())
        spec = self._spec()
        self._report(spec)
        sizes = {name: sizes[name] for name in sorted(sizes, key=split_order)}
        counts = {
            n: shard_count(size, spec.image, self.options.shards) for n, size in sizes.items()
        }
        return Plan(
            spec, self.classes, self.splitter, self.ledger, sizes, counts, digest.hexdigest(), tape
        )

    def _distinct_rows(self, unplanned: Spool) -> Iterator[tuple[bytes, Row, int]]:
        """Yields each row between its key and the bytes that it takes."""
        for key, group in groupby(unplanned, itemgetter(0)):
            rows, size = [], 0
            for _, pickled in group:
                rows.append(Row(*pickle.loads(pickled)))
                size += len(pickled)
            for item in rows if len(rows) == 1 else self.merger.merge(rows):
                if isinstance(item, Row):
                    yield key, item, size
                else:
                    self.ledger.add(item)

    def _plan_row(self, row: Row) -> PlannedRow:
        if self.classes.aliases:
            row = _with_names(row, self.classes.aliases)
        labels, objects = self._labels(row), self._objects(row)
        if self.source.has_masks and row.mask is None:
            raise Rejected(Reason.BAD_MASK, "the image has no mask")
        if self.source.has_images and row.image is None:
            raise Rejected(Reason.BAD_ROW, "the row has no image")
        files = [] if row.image is None else [self.stamper.info(row.image, row.stamp)]
        if row.mask is not None:
            files.append(self.stamper.info(row.mask))
        columns = self.columns.convert(row.columns) if row.columns else {}
        if objects is not None or columns:
            class_ids, annotation_hash = self._annotations(labels, objects, columns)
        else:
            class_ids, annotation_hash = self._of_labels_alone(labels)
        return PlannedRow(
            id=row.id,
            row=row.row,
            split=self.splitter.split_of(row),
            image=row.image,
            mask=row.mask,
            filename=row.filename,
            source_id=row.source_id,
            labels=labels,
            objects=objects,
            class_ids=class_ids,
            columns=columns,
            fingerprint=_fingerprint(row, files),
            annotation_hash=annotation_hash,
            size=sum([file.size for file in files]),
        )

    def _annotations(
        self,
        labels: tuple[str, ...],
        objects: Objects | None = None,
        columns: Mapping[str, object] | None = None,
    ) -> tuple[dict[str, int], bytes]:
        """Returns a row's `class_ids` and `annotation_hash`."""
        ids = self.classes.label_map.ids
        named = [box.label for box in objects.boxes] if objects else labels
        text = repr((sorted(labels), objects, sorted((columns or {}).items()))).encode()
        class_ids = {} if self.kind == "float" else {name: ids[name] for name in named}
        return class_ids, hashlib.blake2b(text, digest_size=8).digest()

    def _labels(self, row: Row) -> tuple[str, ...]:
        if self.kind == "none":
            return ()
        if self.kind != "multi":
            if not row.labels and row.split in self.labelled_splits:
                raise Rejected(Reason.NO_LABEL, "the row has no label, and others like it have")
            if len(row.labels) > 1:
                raise Rejected(Reason.LABEL_CONFLICT, f"it has the labels {listing(row.labels)}")
        if self.kind == "float":
            if row.labels and not (is_number(row.labels[0]) and abs(float(row.labels[0])) < 3.4e38):
                raise Rejected(Reason.BAD_ROW, f"the target {row.labels[0]!r} is no float32 number")
            return row.labels
        ids = self.classes.label_map.ids
        for label in row.labels:
            if label not in ids:
                near = did_you_mean(label, ids) if self.ledger.rejected < 100 else ""
                raise Rejected(Reason.UNKNOWN_LABEL, f"{label!r} is not among the classes.{near}")
        if len(row.labels) < 2:
            return row.labels
        return tuple(sorted(set(row.labels), key=ids.__getitem__))

    def _objects(self, row: Row) -> Objects | None:
        if row.objects is None:
            return None
        ids = self.classes.label_map.ids
        for box in row.objects.boxes:
            if box.label not in ids:
                detail = f"a box of {box.label!r} was dropped: it is not among the classes"
                self.ledger.add(Problem(row.id, Fault.UNKNOWN_CLASS, detail))
        return replace(row.objects, boxes=tuple(b for b in row.objects.boxes if b.label in ids))

    def _spec(self) -> RecordSpec:
        source, varying = self.source, self.merger.varying_columns
        schema = make_schema(
            image=source.has_images,
            label=self.kind,
            boxes=source.has_boxes,
            masks=source.has_masks,
            columns={name: kind for name, kind in self.column_types.items() if name not in varying},
        )
        image = self.options.image.resolved(
            annotated=source.has_boxes or source.has_masks, arrays=source.arrays
        )
        return RecordSpec(schema.renamed(self.options.shards.rename), image)

    def _report(self, spec: RecordSpec) -> None:
        say, warn = self.reporter.say, self.reporter.warn
        if self.kind == "float":
            say("Label: a regression target (float)")
        elif ids := self.classes.label_map.ids:
            say(f"Classes ({len(ids):,}): {listing(ids, 12)}")
        if columns := spec.schema.columns:
            say(f"Other columns: {listing((f'{c.key} ({c.dtype})' for c in columns), 12)}")
        renamed = dict(self.options.shards.rename).values()
        for column in columns:
            if column.key != column.name and column.key not in renamed:
                taker = "load" if column.name in LOADER_NAMES else "a standard feature"
                say(
                    f"The column {column.name!r} is stored as {column.key!r}: {taker} has its name."
                )
        for note in [*self.source.notes, *self.columns.notes]:
            say(note)
        for warning in [*self.source.warnings, *self.columns.warnings]:
            warn(warning)
        if varying := self.merger.varying_columns & self.column_types.keys():
            warn(
                f"Not stored, as the rows of one image disagree on it: {listing(sorted(varying))}."
            )
        if groups := self.splitter.straddling_groups:
            warn(
                f"The source itself puts {count(len(groups), 'group')} in several splits: "
                f"{listing(sorted(groups), 5)}. --group-by only divides its train split."
            )
        if self.options.splits.split and TRAIN not in self.source_splits:
            warn("--split divides the source's train split, and this source has none.")
        if self.options.source.group_by and not self.options.splits.split:
            warn("--group-by changes nothing without --split.")


def _fingerprint(row: Row, files: list[FileInfo]) -> str:
    """With the names, as an id may come to mean another file that has the same size and time."""
    names = [row.filename] if isinstance(row.image, str) and row.filename != row.id else []
    if isinstance(row.mask, str):
        names += row.mask.rsplit("/", 2)[-2:]
    stamps = " ".join([file.stamp for file in files])
    return f"{stamps} {zlib.crc32(ascii(names).encode()):08x}" if names else stamps


def _with_names(row: Row, names: dict[str, str]) -> Row:
    if row.objects is None:
        return replace(row, labels=tuple(names[label] for label in row.labels))
    boxes = tuple(replace(box, label=names[box.label]) for box in row.objects.boxes)
    return replace(row, objects=replace(row.objects, boxes=boxes))


def _measure(size: SplitSize, row: PlannedRow) -> None:
    size.rows += 1
    if isinstance(row.image, str | bytes):
        size.file_bytes += row.size
    else:
        size.array_bytes += row.size
    size.column_bytes += row.column_bytes
