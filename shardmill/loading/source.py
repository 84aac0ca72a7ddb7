"""What `load` reads: some files, and what their records hold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from shardmill.inspecting.pixels import ImageStorage, storage_of
from shardmill.model.errors import DataError, UsageError
from shardmill.model.splits import TRAIN, canonical_split, split_order
from shardmill.model.text import did_you_mean, printable
from shardmill.records import features as f
from shardmill.storage import Location
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

# The keys of an element. The standard ones are reserved in `features.LOADER_NAMES`.
IMAGE, LABEL, ID, MASK = "image", "label", "id", "mask"
BOXES, BOX_LABELS, IS_CROWD, NUM_BOXES = "boxes", "box_labels", "is_crowd", "num_boxes"
PER_BOX = (BOXES, BOX_LABELS, IS_CROWD)

# The order in which TensorFlow's own image functions take a box.
CORNERS = (f.YMIN, f.XMIN, f.YMAX, f.XMAX)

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
    """One file to read. `records` is None where nobody has counted them."""

    location: Location
    compression: str
    bytes: int
    records: int | None = None


@dataclass(frozen=True)
class StoredSplit:
    """The files of one split. `name` is how messages refer to them.

    With `seems_grey`, only a sample says that the images are grey.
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
            while key in f.LOADER_NAMES or (key != column.key and key in stored):
                key = f"column_{key}"
            columns[key] = column
        return columns

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Every key that an element can have."""
        schema = self.metadata.features
        boxes = (*PER_BOX, NUM_BOXES) if all(name in schema for name in CORNERS) else ()
        absent = {key for key, name in AS_STORED.items() if name not in schema}
        return (*(k for k in (IMAGE, LABEL, ID, *boxes, MASK) if k not in absent), *self.columns)

    @property
    def records(self) -> int | None:
        counts = [file.records for file in self.files]
        return None if None in counts else sum(filter(None, counts))


def split_source(version: Version, split: str) -> StoredSplit:
    """Returns one split of a version. A local shard that is missing or cut is named at once."""
    metadata = version.metadata
    known = sorted({shard.split for shard in metadata.shards}, key=split_order)
    name = canonical_split(split) if isinstance(split, str) else None
    if name is None or name not in known:
        raise UsageError(
            f"{version.folder} has no split {printable(repr(split))}."
            f"{did_you_mean(str(split), known)} It has {', '.join(known)}."
            + (" Build with --split to hold records out." if len(known) == 1 else "")
        )
    files = tuple(
        ShardFile(version.shard_file(s.name), metadata.compression, s.bytes, s.records)
        for s in metadata.shards_of(name)
    )
    # In an object store this would cost a request for each shard before the first batch.
    for file in files if version.folder.is_local else ():
        if (info := file.location.info()) is None or info.size != file.bytes:
            fault = f"has {info.size:,} bytes instead of {file.bytes:,}" if info else "is missing"
            raise DataError(
                f"The shard {file.location} {fault}. Restore it, or build the dataset again; "
                "`shardmill validate` checks the others."
            )
    return StoredSplit(f"the {name} split of {version.folder}", files, metadata, version, name)
