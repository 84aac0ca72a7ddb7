"""What `load` reads: some files, and what their records hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shardmill.inspecting.pixels import ImageStorage, storage_of
from shardmill.loading.slices import EVERY_SPLIT, Slice, parse_split
from shardmill.model.errors import DataError, UsageError
from shardmill.model.splits import TRAIN, canonical_split, split_order
from shardmill.model.text import did_you_mean, printable
from shardmill.records import features as f
from shardmill.storage import Location
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.version import Version

# The keys of an element. The standard ones are reserved in `features.LOADER_NAMES`.
IMAGE, LABEL, ID, MASK = "image", "label", "id", "mask"
BOXES, BOX_LABELS, IS_CROWD, NUM_BOXES = "boxes", "box_labels", "is_crowd", "num_boxes"
PER_BOX = (BOXES, BOX_LABELS, IS_CROWD)
INSTANCE_MASKS, KEYPOINTS = f.OPTIONAL_NAMES[f.INSTANCE_MASK], f.OPTIONAL_NAMES[f.POINT_X]

# The order in which TensorFlow's own image functions take a box.
CORNERS = (f.YMIN, f.XMIN, f.YMAX, f.XMAX)

# What pads a mask where the dataset names no such value.
DEFAULT_IGNORE = 255

# The encoding of other people's images in a format that TensorFlow does not decode.
BY_PILLOW = "pillow"

# The keys that one feature holds.
AS_STORED = {
    IMAGE: f.ENCODED,
    LABEL: f.LABEL,
    ID: f.ID,
    BOX_LABELS: f.BOX_LABEL,
    IS_CROWD: f.IS_CROWD,
    MASK: f.MASK,
}


@dataclass(frozen=True)
class ShardFile:
    """One file to read.

    Attributes:
        records: How many it holds. None where nobody has counted them.
        index: Its part of a version's index.
        chosen: The ascending numbers of the records to read, unless all are.
    """

    location: Location
    compression: str
    bytes: int
    records: int | None = None
    index: Location | None = None
    chosen: range | NDArray[np.int64] | None = field(default=None, compare=False)

    @property
    def numbers(self) -> range | NDArray[np.int64]:
        return range(self.records or 0) if self.chosen is None else self.chosen


@dataclass(frozen=True)
class StoredSplit:
    """The files of a split, a slice or a union. `name` is how messages refer to them.

    `split` is `train` if any of them is of that split. With `seems_grey`, only a sample says
    that the images are grey.
    """

    name: str
    files: tuple[ShardFile, ...]
    metadata: Metadata
    version: Version | None = None
    split: str = TRAIN
    foreign_image: ImageStorage | None = None
    seems_grey: bool = False

    @cached_property
    def storage(self) -> ImageStorage | None:
        """How a record holds its image, if it has one."""
        return self.foreign_image or storage_of(self.metadata)

    @cached_property
    def columns(self) -> dict[str, f.Feature]:
        """The features that are no standard ones, by their key in an element."""
        stored = {column.key for column in self.metadata.features.columns}
        columns = {}
        for column in self.metadata.features.columns:
            key = column.key
            while key in (*f.LOADER_NAMES, *self.shapes) or (key != column.key and key in stored):
                key = f"column_{key}"
            columns[key] = column
        return columns

    @cached_property
    def shapes(self) -> tuple[str, ...]:
        """Which of `INSTANCE_MASKS` and `KEYPOINTS` it has. Otherwise a column may be so named."""
        return tuple(
            key for name, key in f.OPTIONAL_NAMES.items() if name in self.metadata.features
        )

    @property
    def per_box(self) -> tuple[str, ...]:
        """The keys that have something for each box."""
        return (*PER_BOX, *self.shapes)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Every key that an element can have."""
        schema = self.metadata.features
        boxes = (*self.per_box, NUM_BOXES) if all(name in schema for name in CORNERS) else ()
        absent = {key for key, name in AS_STORED.items() if name not in schema}
        return (*(k for k in (IMAGE, LABEL, ID, *boxes, MASK) if k not in absent), *self.columns)

    @property
    def records(self) -> int | None:
        """How many records are read, if that is known."""
        if any(file.records is None for file in self.files):
            return None
        return sum(len(file.numbers) for file in self.files)


def split_source(version: Version, split: str, *, check_sizes: bool = True) -> StoredSplit:
    """Returns what `split` names of a version.

    With `check_sizes`, a local shard that is missing or cut is named at once.
    """
    metadata = version.metadata
    known = sorted({shard.split for shard in metadata.shards}, key=split_order)
    files: list[ShardFile] = []
    names: list[str] = []
    for part in parse_split(split):
        name = canonical_split(part.name)
        if name not in (*known, EVERY_SPLIT):
            raise UsageError(
                f"{version.folder} has no split {printable(repr(part.name))}."
                f"{did_you_mean(part.name, known)} It has {', '.join(known)}."
                + (" Build with --split to hold records out." if len(known) == 1 else "")
            )
        named = [name] if name in known else known
        shards = [shard for each in named for shard in metadata.shards_of(each)]
        files += sliced([_shard_file(version, shard) for shard in shards], part)
        names += named
    # In an object store this would cost a request for each shard before the first batch.
    for file in files if check_sizes and version.folder.is_local else ():
        check_size(file)
    name = f"the {printable(split.strip())} split of {version.folder}"
    return StoredSplit(name, tuple(files), metadata, version, TRAIN if TRAIN in names else names[0])


def _shard_file(version: Version, shard: ShardInfo) -> ShardFile:
    location, index = version.shard_file(shard.name), version.index_file(shard)
    return ShardFile(location, version.metadata.compression, shard.bytes, shard.records, index)


def sliced(files: Sequence[ShardFile], part: Slice) -> list[ShardFile]:
    """Returns the files that hold some of the slice, each with its share of it."""
    if part.is_whole:
        return list(files)
    shares = part.in_shards([file.records or 0 for file in files])
    return [replace(file, chosen=share) for file, share in zip(files, shares, strict=True) if share]


def check_size(file: ShardFile) -> None:
    """Raises `DataError` if a version's shard is missing, or has another size than it had."""
    if (info := file.location.info()) is None or info.size != file.bytes:
        fault = f"has {info.size:,} bytes instead of {file.bytes:,}" if info else "is missing"
        raise DataError(
            f"The shard {file.location} {fault}. Restore it, or build the dataset again; "
            "`shardmill validate` checks the others."
        )
