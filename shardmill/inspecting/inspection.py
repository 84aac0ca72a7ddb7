"""`shardmill.inspect`: what a dataset, or any TFRecord files, hold."""

from __future__ import annotations

import dataclasses
import math
import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shardmill.inspecting.dataset import Dataset
from shardmill.inspecting.export import FORMATS, Export, check_export_folder, export_records
from shardmill.inspecting.foreign import ForeignRecords, Scanned, infer_records
from shardmill.inspecting.foreign.agreement import disagreement
from shardmill.inspecting.foreign.files import Paths, RecordFile, as_locations
from shardmill.inspecting.foreign.image import Looks
from shardmill.inspecting.foreign.schema import SeenFeatures
from shardmill.inspecting.record import (
    Record,
    RecordFormat,
    as_written,
    record_format,
    text_or_bytes,
)
from shardmill.inspecting.sheet import check_sheet_file, contact_sheet
from shardmill.model.errors import DataError, EnvironmentFailure, UsageError
from shardmill.model.findings import Finding
from shardmill.model.splits import canonical_split, split_order
from shardmill.model.text import count, listing
from shardmill.records import features as keys
from shardmill.storage import Location, locate_given, real
from shardmill.versions.version import Version, find_version

_TILES = 36
_MOST_TILES = 400
_LONGEST_TEXT = 1000


@dataclass
class Inspection:
    """What `inspect` found. The fields are the keys of `--json`.

    Attributes:
        path: The version's folder, or the path that was given.
        version: The version's name. None for other people's records.
        records: How many there are. With `split`, this and all other counts are of that split.
        shards: The number of files.
        bytes: Their size.
        compression: `none`, `gzip`, `zlib` or `mixed`.
        splits: The records in each split. Files whose names show no split are in none.
        features: For each stored key, its standard name, type and arity.
        image: The image's key and encoding, and its sides where all images share them.
        classes: The class names by id. Empty for other people's records.
        class_counts: The records, or boxes, of each class.
        rejected: The rows that the build did not write.
        shown: The features of the first `show` records. Bytes that are no text give their size.
        sheet: The path of the contact sheet.
        export: What was exported.
        findings: The first damaged record of each file. What follows it is not counted.
        notes: What else the reader should know.
    """

    path: str
    version: str | None
    records: int
    shards: int
    bytes: int
    compression: str
    splits: dict[str, int]
    features: dict[str, dict[str, Any]]
    image: dict[str, Any] | None
    classes: list[str] = field(default_factory=list)
    class_counts: dict[str, int] = field(default_factory=dict)
    rejected: int | None = None
    shown: list[dict[str, Any]] = field(default_factory=list)
    sheet: str | None = None
    export: Export | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """False if a file is damaged, or the export left a record out."""
        return not self.findings and not (self.export and self.export.skipped)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass
class _Subject:
    """Either kind of records, once counted. `first` and `spread` are small selections."""

    inspection: Inspection
    format: RecordFormat
    everything: Callable[[], Iterable[Record]]
    first: Sequence[Record]
    spread: Sequence[Record]
    mask_ignore: int | None = 255


def inspect(
    path: Paths,
    *,
    split: str | None = None,
    show: int = 0,
    sheet: str | os.PathLike[str] | None = None,
    export: str | os.PathLike[str] | None = None,
    export_format: str | None = None,
    shape: str | Sequence[int] | None = None,
) -> Inspection:
    """Describes a dataset, a version, or any TFRecord files, folders or globs.

    Args:
        path: What to look at. Other people's records are read from end to end.
        split: Look at this split alone.
        show: Give the features of this many records.
        sheet: Draw a PNG of the records shown, or else of 36 that are spread over the whole.
        export: Write the images and a manifest into this new or empty folder.
        export_format: `jpeg` or `png`. By default files keep their bytes and pixels become JPEG.
        shape: The (height, width, channels) of raw pixels that do not state their own.
    """
    if not isinstance(show, int) or show < 0:
        raise UsageError(f"--show takes a number of records, such as 5, not {show!r}.")
    if export_format is not None and (export is None or export_format not in FORMATS):
        raise UsageError("--export-format is jpeg or png, and needs --export DIR.")
    paths = as_locations(path)
    version = find_version(paths[0]) if len(paths) == 1 else None
    sheet_file = None if sheet is None else _outside(locate_given(sheet), version)
    folder = None if export is None else _outside(locate_given(export), version)
    if sheet_file:
        check_sheet_file(sheet_file)
    if folder:
        check_export_folder(folder)
    tiles = _TILES if sheet_file and not show else 0
    if version is not None:
        subject = _own(version, split, show, tiles)
    else:
        records = infer_records(paths, shape=shape)
        if records.unshaped and (sheet_file or folder):
            raise UsageError(records.no_image)
        if split is not None:
            records.files = _files_of(records, split)
        subject = _foreign(records, show, tiles)
    result = subject.inspection
    result.shown = [_shown(record, subject.format) for record in subject.first]
    if sheet_file and not (subject.format.image and result.records):
        raise UsageError(f"There are no images to draw at {result.path}. Leave out --sheet.")
    try:
        if folder:
            result.export = export_records(
                subject.everything(),
                subject.format,
                folder,
                image_format=export_format,
                unique_ids=version is not None,
            )
            if any(name in subject.format.schema for name in keys.OPTIONAL_NAMES):
                result.notes.append(
                    "The manifest has the boxes, but not their masks or keypoints. To keep those, "
                    "give the dataset itself as SOURCE."
                )
        if sheet_file:
            drawn = subject.first[:_MOST_TILES] or subject.spread
            sheet_file.write_bytes(contact_sheet(drawn, subject.format, subject.mask_ignore))
            result.sheet = str(sheet_file)
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot write {listing(map(str, filter(None, (folder, sheet_file))))}: "
            f"{error.strerror or error}. Choose a place that can be written and has room."
        ) from None
    return result


def _outside(target: Location, version: Version | None) -> Location:
    if version is not None and f"{real(target).path}/".startswith(f"{version.folder}/"):
        raise UsageError(
            f"{target} lies in a published version, which never changes. Choose a place outside it."
        )
    return target


def _own(version: Version, split: str | None, show: int, tiles: int) -> _Subject:
    metadata, dataset = version.metadata, Dataset(version)
    if split is not None:
        dataset = dataset.split(split)
    shards = tuple(shard for shard in metadata.shards if shard.split in dataset.counts)
    labels = Counter(dict.fromkeys(metadata.label_map.ids, 0))
    if metadata.classes:
        for table in replace(version, metadata=replace(metadata, shards=shards)).tables(["labels"]):
            labels.update(name for names in table["labels"].to_pylist() for name in names)
    format, stored = record_format(metadata), metadata.image
    image = None
    if format.image and stored:
        sides = {side: getattr(stored, side) for side in ("height", "width", "channels")}
        image = {"key": format.image.key, "encoding": stored.encoding, **sides}
    inspection = Inspection(
        path=dataset.path,
        version=metadata.version,
        records=len(dataset),
        shards=len(shards),
        bytes=sum(shard.bytes for shard in shards),
        compression=metadata.compression,
        splits=dataset.counts,
        features=metadata.features.to_json(),
        image=image,
        classes=dataset.classes,
        class_counts=dict(labels),
        rejected=metadata.rejected,
    )
    tiles = min(tiles, len(dataset))
    spread = dataset.fetch(number * len(dataset) // tiles for number in range(tiles))
    ignore = stored.mask_ignore if stored else None
    return _Subject(inspection, format, lambda: dataset, dataset[:show], spread, ignore)


def _files_of(records: ForeignRecords, split: str) -> tuple[RecordFile, ...]:
    files = tuple(file for file in records.files if file.split == (canonical_split(split) or split))
    if not files:
        known = listing(sorted({file.split for file in records.files if file.split}))
        raise UsageError(
            f"No file name at {records.path} shows the split {split!r}. "
            + (f"They show {known}." if known else "Choose the files with a glob.")
        )
    return files


def _foreign(records: ForeignRecords, show: int, tiles: int) -> _Subject:
    seen, splits, labels = SeenFeatures(), Counter[str](), Counter[str]()
    findings, first, spread = [], list[Record](), list[tuple[int, Record]]()
    mistyped: dict[str, str] = {}
    looks, chance = Looks(records.image), random.Random(0)
    for item in records.scan():
        if isinstance(item, Finding):
            findings.append(item)
            continue
        seen.add(item.features)
        mistyped |= records.mistyped(item)
        record = records.record(item)
        looks.add(record.features)
        splits.update(filter(None, [record.split]))
        labels.update(_class_names(record))
        first += [record] * (len(first) < show)
        # A reservoir, because such files are often sorted by class.
        if len(spread) < tiles:
            spread.append((seen.records, record))
        elif (slot := chance.randrange(seen.records)) < tiles:
            spread[slot] = seen.records, record
    notes = [records.no_image] * bool(records.unshaped)
    notes += [f"In some records {message}." for message in mistyped.values()]
    if doubt := disagreement(records.files) or records.clash:
        notes.append(doubt)
    if splits and (rest := seen.records - splits.total()):
        notes.append(f"The file names show no split for {count(rest, 'record')}.")
    records.widen(seen)
    inspection = Inspection(
        path=records.path,
        version=None,
        records=seen.records,
        shards=len(records.files),
        bytes=sum(info.size for file in records.files if (info := file.location.info())),
        compression=records.compression,
        splits={name: splits[name] for name in sorted(splits, key=split_order)},
        features=records.schema.to_json(),
        image=_foreign_image(looks),
        class_counts={name: labels[name] for name in sorted(labels, key=_natural)},
        findings=findings,
        notes=notes,
    )

    def everything() -> Iterator[Record]:
        return (records.record(item) for item in records.scan() if isinstance(item, Scanned))

    in_order = [record for _, record in sorted(spread, key=lambda pair: pair[0])]
    return _Subject(inspection, records.format, everything, first, in_order)


def _class_names(record: Record) -> list[str]:
    try:
        return record.labels + [box.label for box in record.boxes if box.label]
    except DataError:  # lists of unequal length, which `validate` names
        return record.labels


def _natural(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() and len(name) < 20 else math.inf, name


def _foreign_image(looks: Looks) -> dict[str, Any] | None:
    if (storage := looks.image) is None:
        return None
    sides = dict(zip(("height", "width", "channels"), looks.shape, strict=True))
    encoding = looks.formats if storage.kind == "encoded" else storage.kind
    pixel: dict[str, Any] = {} if storage.dtype == "uint8" else {"dtype": storage.dtype}
    if storage.channels_first:
        pixel["channels_first"] = True
    return {"key": storage.key, "encoding": encoding, **sides, **pixel}


def _shown(record: Record, format: RecordFormat) -> dict[str, Any]:
    binary = {
        format.schema[name].key
        for name in (keys.ENCODED, keys.MASK, keys.INSTANCE_MASK)
        if name in format.schema
    }

    def plain(key: str, value: Any) -> Any:
        if isinstance(value, float):  # JSON has no NaN
            return as_written(value) if math.isfinite(value) else str(value)
        if not isinstance(value, bytes):
            return value
        text = None if key in binary or len(value) > _LONGEST_TEXT else text_or_bytes(value)
        return text if isinstance(text, str) and "\0" not in text else {"bytes": len(value)}

    features = {key: [plain(key, v) for v in values] for key, values in record.features.items()}
    return {"id": record.id, "split": record.split, "features": dict(sorted(features.items()))}
