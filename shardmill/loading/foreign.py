"""Other people's records as a source for `load`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

from shardmill.inspecting.foreign import ForeignRecords, infer_records
from shardmill.inspecting.foreign.agreement import disagreement
from shardmill.inspecting.foreign.files import Paths, RecordFile
from shardmill.loading import source as keys
from shardmill.loading.files import file_records
from shardmill.loading.slices import EVERY_SPLIT, parse_split
from shardmill.loading.source import ShardFile, StoredSplit, sliced
from shardmill.model.errors import DataError, UsageError
from shardmill.model.splits import TRAIN, canonical_split, split_order
from shardmill.model.text import count, listing, printable
from shardmill.records import features as f
from shardmill.versions.metadata import Metadata, StoredImage


def foreign_source(
    path: Paths, split: str | None, shape: Sequence[int] | None, channels: int | None, resized: bool
) -> StoredSplit:
    """Returns the files whose names show `split`, with the schema that their records suggest."""
    records = infer_records(path, shape=shape)
    if fault := disagreement(records.files):
        raise UsageError(fault)
    if records.clash:
        warnings.warn(f"{printable(records.path)}: {records.clash}", stacklevel=4)
    # Numbers without a shape are still of use as a flat list. Bytes are not.
    if any(c.key == records.unshaped and (resized or c.dtype == "bytes") for c in records.schema):
        raise UsageError(records.no_image)
    files: list[RecordFile] = []
    shards: tuple[ShardFile, ...] = ()
    for part in [None] if split is None else parse_split(split):
        named = _files_of(records, part.name if part else None)
        for finding in records.damage:
            if any(file.name == finding.file for file in named):
                raise DataError(
                    printable(f"{finding}. `shardmill validate` checks the other files.")
                )
        whole = [
            ShardFile(s.location, s.compression, _size(s), records.counts.get(s)) for s in named
        ]
        files += named
        shards += tuple(whole if not part or part.is_whole else sliced(_counted(whole), part))
    if all(shard.records == 0 for shard in shards) or not records.schema.features:
        raise DataError(f"There is no record in {records.path}.")
    image = _image(records, resized)
    if channels is not None:
        image = _with_channels(image, channels, records.path)
    metadata = Metadata(_schema(records.schema), image=image)
    splits = {file.split or TRAIN for file in files}
    joins_train = TRAIN in splits and "+" in (split or "")
    name = TRAIN if joins_train else splits.pop() if len(splits) == 1 else EVERY_SPLIT
    seems_grey = channels is None and records.shape[2] in (1, 2)
    return StoredSplit(records.path, shards, metadata, None, name, records.image, seems_grey)


def _files_of(records: ForeignRecords, split: str | None) -> list[RecordFile]:
    named = sorted({file.split for file in records.files if file.split}, key=split_order)
    if split == EVERY_SPLIT or (split is None and len({file.split for file in records.files}) == 1):
        return list(records.files)
    wanted = canonical_split(str(split or TRAIN))
    if not named and wanted == TRAIN:
        return list(records.files)
    if wanted not in named:
        raise UsageError(
            f"No file at {records.path} is named as the split {printable(repr(split or TRAIN))}. "
            f"Give one of {', '.join(map(repr, [*named, EVERY_SPLIT]))}."
        )
    if wanted == TRAIN and (unnamed := [file.name for file in records.files if not file.split]):
        warnings.warn(
            printable(
                f"The train split leaves out {count(len(unnamed), 'file')} named as no split: "
                f"{listing(unnamed)}. Choose the files with a glob, and give split='all'."
            ),
            stacklevel=5,
        )
    return [file for file in records.files if file.split == wanted]


def _counted(files: list[ShardFile]) -> list[ShardFile]:
    """Reads the files whose records the sample has not counted."""
    return [
        replace(file, records=sum(1 for _ in file_records(file))) if file.records is None else file
        for file in files
    ]


def _size(file: RecordFile) -> int:
    info = file.location.info() if file.location.is_local else None
    return info.size if info else 0


def _image(records: ForeignRecords, resized: bool) -> StoredImage | None:
    if records.image is None:
        return None
    height, width, channels = records.shape
    if resized and not records.counts and not records.image.height:
        height = width = None  # a record beyond the sample may have another size
    if channels is None and records.image.kind != "encoded":
        raise UsageError(
            f"The raw images at {records.path} differ in their number of channels. Write them "
            "out with `shardmill inspect --export`, and build a dataset from that."
        )
    by_pillow = {"tiff", "avif"} & {*records.file_format.split(", ")}
    return StoredImage(
        keys.BY_PILLOW if by_pillow else records.image.kind, channels or 3, height, width
    )


def _with_channels(image: StoredImage | None, channels: int, path: str) -> StoredImage:
    if type(channels) is not int or channels not in (1, 3):
        raise UsageError(f"channels= takes 1 for grey or 3 for colour, not {channels!r}.")
    if image is None or image.encoding not in ("encoded", keys.BY_PILLOW):
        raise UsageError(f"The records at {path} hold no image files to decode. Drop channels=.")
    return replace(image, channels=channels)


def _schema(schema: f.Schema) -> f.Schema:
    """Lets the nearest thing to a label or an id stand in for one, and keeps the other names."""
    by_key = {feature.key: feature for feature in schema.columns}
    stand_ins = {
        f.LABEL: by_key.get(keys.LABEL) or schema.standard.get(f.LABEL_TEXT),
        f.BOX_LABEL: schema.standard.get(f.BOX_TEXT),
        f.ID: by_key.get(keys.ID) or schema.standard.get(f.FILENAME),
    }
    promoted = {found: name for name, found in stand_ins.items() if found and name not in schema}

    def place(feature: f.Feature) -> f.Feature:
        if feature in promoted:
            return replace(feature, name=promoted[feature], is_column=False)
        some_masks = feature.name == f.MASK and feature.arity != "scalar"
        if some_masks or feature.name in (f.LABEL_TEXT, f.FILENAME, f.SOURCE_ID):
            return replace(feature, is_column=True)
        return feature

    return f.Schema(tuple(map(place, schema)))
