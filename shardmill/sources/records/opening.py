"""Opening records as a source: what their features mean, and what the options make of that."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from shardmill.inspecting.record import RecordFormat, record_format
from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean, listing
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.records import features as keys
from shardmill.records.features import Feature, Schema
from shardmill.sources.base import PART_ROWS, OpenedSource, SourcePart, batched
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.records.boxes import BoxLayout
from shardmill.sources.records.defaults import OWN
from shardmill.sources.records.rows import RowsOfRecords, SourceFile
from shardmill.storage import Location
from shardmill.versions.version import Version

_PART_BYTES = 256 << 20
_SHAPES = {"instances": (keys.INSTANCE_MASK,), "keypoints": keys.PER_POINT}
_LABELS = (keys.LABEL, keys.LABEL_TEXT)


def open_own(version: Version, options: SourceOptions) -> OpenedSource:
    metadata, files, before = version.metadata, [], 0
    for shard in metadata.shards:
        location = version.shard_file(shard.name)
        file = SourceFile(location, shard.name, metadata.compression, shard.split)
        files.append((file._replace(before=before, records=shard.records), shard.bytes))
        before += shard.records
    format = record_format(metadata)
    boxes = BoxLayout() if keys.XMIN in metadata.features else None
    source, reader = open_files(OWN, files, before, format, boxes, options)
    source.detected = {"version": version.folder.name} | source.detected
    source.arrays = bool(metadata.image and metadata.image.encoding != "jpeg")
    is_as_built = (source.has_boxes, source.has_masks) == (bool(boxes), keys.MASK in format.schema)
    if metadata.classes and reader.label is None and (is_as_built or source.has_labels):
        source.classes = metadata.label_map
    if metadata.features.label_kind == "multi" and reader.label is None:
        doubt_several_labels(source, options)
    return source


def doubt_several_labels(source: OpenedSource, options: SourceOptions) -> None:
    if not options.multi_label:
        confirm = Choice("it so", {"multi_label": True})
        source.doubts.append(Doubt("A record has any number of labels.", [], confirm, True))


def open_files(
    name: str,
    files: list[tuple[SourceFile, int]],
    rows: int,
    format: RecordFormat,
    boxes: BoxLayout | None,
    options: SourceOptions,
) -> tuple[OpenedSource, RowsOfRecords]:
    """Takes each file with its size, and about how many `rows` they have together."""
    for option in ("path_column", "image_root"):
        if getattr(options, option):
            raise UsageError(f"Records hold their images, so {flag(option)} has no use. Drop it.")
    reader = _reader(format, boxes, options, is_own=name == OWN)
    schema = reader.format.schema
    source = OpenedSource(
        name,
        partial(_parts, reader, files, rows),
        has_images=reader.format.image is not None,
        has_boxes=reader.boxes is not None,
        has_masks=keys.MASK in schema,
        has_instances=keys.INSTANCE_MASK in schema,
        keypoints=reader.format.keypoints,
        has_splits=bool(reader.split) or (reader.split is None and any(f.split for f, _ in files)),
        heeded={"column_type", "split_names"} if reader.split else {"column_type"},
    )
    label = reader.label or next((schema[n].key for n in _LABELS if n in schema), None)
    source.has_labels = bool(label) or source.has_boxes or source.has_masks
    if label:
        forced = dict(options.column_type).get(options.label_column or label)
        source.label_type = "float" if (forced or reader.dtypes[label]) == "float" else "class"
    shown = {"label column": reader.label, "split column": reader.split, "id column": reader.id}
    source.detected = {role: key for role, key in shown.items() if key}
    return source, reader


def _parts(
    reader: RowsOfRecords,
    files: list[tuple[SourceFile, int]],
    rows: int,
    workers: Workers,
    _: Location,
) -> list[SourcePart]:
    total = sum(size for _, size in files) or 1
    wanted = max(workers.parts_for(rows, PART_ROWS), min(total // _PART_BYTES, 4 * workers.count))
    return [
        SourcePart(
            partial(reader.rows, [file for file, _ in batch]),
            True,
            sum(file.records or -(-rows * size // total) for file, size in batch),
        )
        for batch in batched(files, lambda file: file[1], -(-total // wanted))
    ]


def _key_of(schema: Schema, option: str, name: str | None) -> str | None:
    """Returns the key of the feature that a flag names, or "" for `none`."""
    if name is None:
        return None
    known = {f.key: f.key for f in schema} | {f.name: f.key for f in schema.columns}
    if name not in known and name.lower() != "none":
        raise UsageError(
            f"{flag(option)}: the records have no feature {name!r}.{did_you_mean(name, known)} "
            f"They have {listing(sorted(known), 20)}."
        )
    return known.get(name, "")


def _reader(
    format: RecordFormat, boxes: BoxLayout | None, options: SourceOptions, *, is_own: bool
) -> RowsOfRecords:
    schema, task = format.schema, options.task
    label, split, id, group = (
        _key_of(schema, option, getattr(options, option))
        for option in ("label_column", "split_column", "id_column", "group_by")
    )
    for name, _ in options.column_type:
        _key_of(schema, "column_type", name)
    wanted = options.columns and {_key_of(schema, "columns", name) for name in options.columns}
    read_boxes = boxes if task not in ("classify", "segment") and not options.no_image else None
    if read_boxes and label:
        raise UsageError("The records have boxes. For --label-column, add --task classify.")

    unasked = {
        name for kind, names in _SHAPES.items() for name in names if task not in (None, kind)
    }

    def as_read(feature: Feature) -> Feature | None:
        if boxes and feature.key.startswith(boxes.prefix) and feature.is_column and not is_own:
            return None  # It would no longer fit once a box is dropped.
        if feature.name.startswith("image/object/") and not feature.is_column:
            return feature if read_boxes and feature.name not in unasked else None
        if feature.name == keys.MASK and not feature.is_column:
            return None if task in ("classify", "detect") or options.no_image else feature
        if feature.name in _LABELS and not feature.is_column:
            if label is not None:
                return None
            # An image with boxes has no label of its own.
            feature = replace(feature, name=feature.key, is_column=True) if read_boxes else feature
        is_left_out = (
            feature.key in (label, split, id) if wanted is None else feature.key not in wanted
        )
        return None if feature.is_column and is_left_out else feature

    read = Schema(tuple(filter(None, map(as_read, schema))))
    image = None if options.no_image else format.image
    points = format.keypoints if keys.POINT_X in read else None
    return RowsOfRecords(
        replace(format, schema=read, image=image, keypoints=points),
        is_own,
        read_boxes,
        label,
        split,
        id,
        group,
        {value.lower(): name for value, name in options.split_names},
        {f.key: f.dtype for f in schema}
        | ({boxes.packed: "float"} if boxes and boxes.packed else {}),
        takes_others=not is_own and wanted is None,
    )
