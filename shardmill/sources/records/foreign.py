"""Other people's TFRecords as a source: TensorFlow Datasets', the Object Detection API's, any."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from shardmill.inspecting.foreign import ForeignRecords, Scanned, infer_records
from shardmill.inspecting.foreign.files import RecordFile, find_files, missing_shards
from shardmill.inspecting.pixels import BadImage, open_file
from shardmill.inspecting.record import RecordFormat
from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap, is_one_to_one
from shardmill.model.splits import canonical_split
from shardmill.model.text import count, listing
from shardmill.options.source import SourceOptions
from shardmill.records import features as keys
from shardmill.records.features import Schema
from shardmill.sources.base import MOST_LABELS, OpenedSource, Remarks
from shardmill.sources.doubts import Choice, Doubt, Unsettled
from shardmill.sources.paths.files import read_each
from shardmill.sources.records.boxes import BoxLayout, find_boxes
from shardmill.sources.records.defaults import FOREIGN
from shardmill.sources.records.opening import doubt_several_labels, open_files
from shardmill.sources.records.rows import RowsOfRecords, SourceFile
from shardmill.storage import Location
from shardmill.versions import layout

_TFDS_NAME = re.compile(r"[^-]+-(.+)\.tfrecord-\d+-of-\d+")
_SAMPLE_RECORDS, _SAMPLE_BYTES = 256, 16 << 20


def open_foreign(path: Location, options: SourceOptions, exclude: Location | None) -> OpenedSource:
    records, files = _records(path, options, exclude)
    sample = _sample(records)
    if records.image is None and not options.no_image:
        raise UsageError(f"{records.no_image} For records without images, pass --no-image.")
    format, boxes = find_boxes(records.format, files[0].location.parent)
    pictures = _picture_columns(format.schema, sample)
    if options.task == "segment" and keys.MASK not in format.schema and len(pictures) == 1:
        format = _with_mask(format, pictures.pop())
    splits = list(map(_split_of, files))
    if not (any(splits) or options.split_column) and "split" in [f.key for f in format.schema]:
        options = replace(options, split_column="split")
    infos = read_each(lambda file: file.location.info(), files, path)
    sized = [
        (SourceFile(file.location, file.name, file.compression, split), info.size if info else 0)
        for file, split, info in zip(files, splits, infos, strict=True)
    ]
    rows = sum(size for _, size in sized) * len(sample) // (sum(s.size for s in sample) or 1)
    source, reader = open_files(FOREIGN, sized, rows, format, boxes, options)
    source.heeded.add("shape")
    source.detected = _described(files, reader) | source.detected
    source.arrays = records.file_format in ("", "png")
    _tell(source, records, reader, format, boxes, pictures)
    if any(splits) and None in splits and reader.split is None:
        name = files[splits.index(None)].name
        source.warnings.append(f"The name of {name} gives no split, so it is read as train.")
    _doubt(source, reader, sample, options)
    if reader.label is None and source.label_type != "float":
        _take_class_ids(source, format.box_classes if source.has_boxes else format.classes)
    return source


def _records(
    path: Location, options: SourceOptions, exclude: Location | None
) -> tuple[ForeignRecords, list[RecordFile]]:
    """Returns the files of one dataset, and what a sample of them shows."""
    found = find_files(path)
    output = exclude.path.rstrip("/") + "/" if exclude else "\0"
    files = [file for file in found if not file.location.path.startswith(output)] or found
    folders = sorted({file.location.parent for file in files}, key=str)
    marks = (layout.METADATA, "features.json")
    whole = [f for f in folders[:20] if len(folders) > 1 and any((f / m).is_file() for m in marks)]
    if whole:
        raise Unsettled(
            f"{path} holds the records of several datasets. Give one, or each as a source.",
            [Choice(f"those in {folder.name}", source=folder.path) for folder in whole],
        )
    if path.is_dir() and (missing := list(islice(missing_shards(files), 4))):
        raise UsageError(
            f"{path} lacks {listing(missing, 3)}. Copy them too, or give a glob in quotes to read "
            "the files that are there."
        )
    chosen = path if len(files) == len(found) else [file.location for file in files]
    return infer_records(chosen, shape=options.shape), files


def _sample(records: ForeignRecords) -> list[Scanned]:
    sample, size = [], 0
    for item in islice(records.scan(), _SAMPLE_RECORDS):
        if isinstance(item, Scanned):
            sample.append(item)
            if (size := size + item.size) > _SAMPLE_BYTES:
                break
    return sample


def _split_of(file: RecordFile) -> str | None:
    """TensorFlow Datasets has splits of any name, such as `extra` or `test2015`."""
    match = _TFDS_NAME.fullmatch(file.location.name)
    is_tfds = match and (file.location.parent / "dataset_info.json").is_file()
    return canonical_split(match[1]) if match and is_tfds else file.split


def _picture_columns(schema: Schema, sample: list[Scanned]) -> list[str]:
    pictures = []
    for column in schema.columns:
        values = (v for item in sample for v in item.features.get(column.key, (None, ()))[1])
        if isinstance(first := next(values, None), bytes) and column.arity != "list":
            with suppress(BadImage):
                open_file(first)
                pictures.append(column.key)
    return pictures


def _with_mask(format: RecordFormat, key: str) -> RecordFormat:
    features = (
        replace(f, name=keys.MASK, is_column=False) if f.key == key else f for f in format.schema
    )
    return replace(format, schema=Schema(tuple(features)))


def _described(files: list[RecordFile], reader: RowsOfRecords) -> dict[str, str]:
    schema = reader.format.schema
    roles = {"image": keys.ENCODED, "label": keys.LABEL, "mask": keys.MASK}
    described = {f"{role} feature": schema[n].key for role, n in roles.items() if n in schema}
    return described | ({"parts": f"{len(files):,}"} if len(files) > 1 else {})


def _tell(
    source: OpenedSource,
    records: ForeignRecords,
    reader: RowsOfRecords,
    format: RecordFormat,
    boxes: BoxLayout | None,
    pictures: list[str],
) -> None:
    stored = {column.key for column in reader.format.schema.columns}
    if pictures := [key for key in pictures if key in stored]:
        remedy = " If it is the mask, pass --task segment." * (len(pictures) == 1)
        source.warnings.append(
            f"Pictures in {listing(pictures)} are copied as they are, and never resized.{remedy}"
        )
    others = [c.key for c in format.schema.columns if boxes and c.key.startswith(boxes.prefix)]
    if others and source.has_boxes:
        what = count(len(others), "feature")
        source.warnings.append(f"Not stored: {what} for each box, {listing(others, 8)}.")
    if source.has_images and records.shape[2] == 1:
        source.notes.append(
            "The images are grey: they are stored as three equal channels, or as one with "
            "--channels 1."
        )


def _doubt(
    source: OpenedSource, reader: RowsOfRecords, sample: list[Scanned], options: SourceOptions
) -> None:
    schema = reader.format.schema

    def values(*names: str) -> list[tuple[object, ...]]:
        key = next((schema[name].key for name in names if name in schema), "")
        return [tuple(item.features.get(key, (None, ()))[1]) for item in sample]

    if any(len(labels) > 1 for labels in values(keys.LABEL, keys.LABEL_TEXT)):
        doubt_several_labels(source, options)
    ids = values(keys.ID, keys.FILENAME, keys.SOURCE_ID)
    images = Counter(id for id, _ in {*zip(ids, values(keys.ENCODED), strict=True)} if any(id))
    if reader.id is None and (shared := [id for id, number in images.items() if number > 1]):
        name = min(map(repr, (id[0] for id in shared))).removeprefix("b")
        by_content = Choice("each under a hash of its content", {"id_column": "none"})
        cause = f"Records with different images have the same name, such as {name}."
        source.doubts.append(Doubt(cause, [], by_content, is_about_cells=True))
    columns = [c for c in schema.columns if c.arity != "list" and "label" in c.key.lower()]
    if not source.has_labels and columns and options.label_column is None:
        choices = [Choice(f"the label from {c.key}", {"label_column": c.key}) for c in columns]
        cause = f"{listing([column.key for column in columns])} may be the label."
        source.doubts.append(Doubt(cause, choices, Choice("no label", {"label_column": "none"})))


def _label_map(pairs: set[tuple[str, int]], *, detection: bool) -> LabelMap | None:
    """Returns None unless each name has one id of its own."""
    ids = dict(pairs)
    if not (is_one_to_one(pairs) and all(0 <= number < MOST_LABELS for number in ids.values())):
        return None
    shift = detection and 0 in ids.values()  # Boxes count from 1.
    return LabelMap.from_ids({name: n + shift for name, n in ids.items()}, detection=detection)


def _take_class_ids(source: OpenedSource, known: Mapping[int, str]) -> None:
    """Gives each class the id that the records have for it, or else the files beside them."""
    first = source.classes = LabelMap()

    def settle(remarks: Remarks) -> None:
        if source.classes is not first:  # The labels come from elsewhere.
            return
        pairs, detection = remarks.class_ids, source.has_boxes
        names, ids = {name for name, _ in pairs}, {number for _, number in pairs}
        unused = {(name, n) for n, name in known.items() if name not in names and n not in ids}
        unused -= {(name, 0) for name, _ in unused if detection and "background" in name.lower()}
        source.classes = _label_map(pairs | unused, detection=detection) if pairs else None
        if pairs and source.classes is None:
            source.warnings.append(
                "The records do not give each class one id of its own, so the classes are "
                "numbered anew, by their names."
            )

    source.then(settle)
