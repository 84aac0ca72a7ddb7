"""The features of a record: their keys, and the schema that a dataset stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean

ENCODED = "image/encoded"
FORMAT = "image/format"
FILENAME = "image/filename"
ID = "image/id"
SHA256 = "image/key/sha256"
SOURCE_ID = "image/source_id"
HEIGHT = "image/height"
WIDTH = "image/width"
CHANNELS = "image/channels"
LABEL = "image/class/label"
LABEL_TEXT = "image/class/text"
XMIN = "image/object/bbox/xmin"
YMIN = "image/object/bbox/ymin"
XMAX = "image/object/bbox/xmax"
YMAX = "image/object/bbox/ymax"
AREA = "image/object/area"
BOX_LABEL = "image/object/class/label"
BOX_TEXT = "image/object/class/text"
IS_CROWD = "image/object/is_crowd"
DIFFICULT = "image/object/difficult"
TRUNCATED = "image/object/truncated"
INSTANCE_MASK = "image/object/mask"
POINT_X = "image/object/keypoint/x"
POINT_Y = "image/object/keypoint/y"
POINT_VISIBILITY = "image/object/keypoint/visibility"
POINT_COUNT = "image/object/keypoint/num"
MASK = "image/segmentation/class/encoded"
MASK_FORMAT = "image/segmentation/class/format"

NO_LABEL = -1

# The keys under which `shardmill.load` returns the features above.
LOADER_NAMES = frozenset(
    {"image", "label", "id", "boxes", "box_labels", "is_crowd", "num_boxes", "mask"}
)
# These are taken only in a dataset that has the feature. In any other, a column may be so named.
OPTIONAL_NAMES = {INSTANCE_MASK: "instance_masks", POINT_X: "keypoints"}

# The features with a value for each point of each object, in the order in which `load` gives them.
PER_POINT = (POINT_Y, POINT_X, POINT_VISIBILITY)

DType = Literal["int64", "float", "bytes"]
# One value in every record; one value or none (an empty cell); any number of values.
Arity = Literal["scalar", "optional", "list"]
LabelKind = Literal["none", "class", "multi", "float"]


@dataclass(frozen=True)
class Feature:
    """`name` is the standard key or the manifest's column; `key` is what the record calls it."""

    name: str
    key: str
    dtype: DType
    arity: Arity
    is_column: bool = False


@dataclass(frozen=True)
class Schema:
    """Every feature of a dataset's records."""

    features: tuple[Feature, ...]

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __contains__(self, name: str) -> bool:
        return name in self.standard

    def __getitem__(self, name: str) -> Feature:
        return self.standard[name]

    @cached_property
    def standard(self) -> dict[str, Feature]:
        """The features that are no manifest column, by their standard key."""
        return {feature.name: feature for feature in self if not feature.is_column}

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        return tuple(feature for feature in self if feature.is_column)

    @cached_property
    def label_kind(self) -> LabelKind:
        if LABEL not in self:
            return "none"
        if self[LABEL].dtype == "float":
            return "float"
        return "multi" if self[LABEL].arity == "list" else "class"

    def renamed(self, renames: Iterable[tuple[str, str]]) -> Schema:
        """Returns the schema after `--rename`."""
        keys, new_keys = [feature.key for feature in self], dict(renames)
        for old in new_keys:
            if old not in keys:
                raise UsageError(
                    f"--rename: this dataset has no feature {old!r}.{did_you_mean(old, keys)} "
                    f"It has {', '.join(keys)}."
                )
        features = tuple(replace(f, key=new_keys.get(f.key, f.key)) for f in self)
        for feature in features:
            if sum(other.key == feature.key for other in features) > 1:
                raise UsageError(f"--rename: two features would be stored as {feature.key!r}.")
        return Schema(features)

    def to_json(self) -> dict[str, dict[str, Any]]:
        return {
            f.key: {"name": f.name, "dtype": f.dtype, "arity": f.arity, "is_column": f.is_column}
            for f in self
        }

    @staticmethod
    def from_json(stored: Mapping[str, Mapping[str, Any]]) -> Schema:
        return Schema(
            tuple(
                Feature(f["name"], key, f["dtype"], f["arity"], f["is_column"])
                for key, f in stored.items()
            )
        )


def make_schema(
    *,
    image: bool = True,
    label: LabelKind = "class",
    boxes: bool = False,
    masks: bool = False,
    instances: bool = False,
    keypoints: bool = False,
    columns: Mapping[str, tuple[DType, Arity]] | None = None,
) -> Schema:
    """Returns the schema of records with these parts.

    A column whose name is taken, by a standard feature or by `load`, is stored as `column_NAME`.
    """
    features: list[Feature] = []

    def add(dtype: DType, arity: Arity, *keys: str) -> None:
        features.extend(Feature(key, key, dtype, arity) for key in keys)

    add("bytes", "scalar", ID)
    if image:
        add("bytes", "scalar", ENCODED, FORMAT, FILENAME, SHA256, SOURCE_ID)
        add("int64", "scalar", HEIGHT, WIDTH, CHANNELS)
    if label == "float":
        add("float", "scalar", LABEL)
    elif label != "none":
        add("int64", "list" if label == "multi" else "scalar", LABEL)
        add("bytes", "list" if label == "multi" else "scalar", LABEL_TEXT)
    if boxes:
        add("float", "list", XMIN, YMIN, XMAX, YMAX, AREA)
        add("int64", "list", BOX_LABEL, IS_CROWD, DIFFICULT, TRUNCATED)
        add("bytes", "list", BOX_TEXT)
    if instances:
        add("bytes", "list", INSTANCE_MASK)
    if keypoints:
        add("float", "list", POINT_X, POINT_Y)
        add("int64", "list", POINT_VISIBILITY, POINT_COUNT)
    if masks:
        add("bytes", "scalar", MASK, MASK_FORMAT)
    columns = columns or {}
    taken = {*LOADER_NAMES, *(feature.key for feature in features)}
    taken |= {name for key, name in OPTIONAL_NAMES.items() if key in taken}
    for name, (dtype, arity) in sorted(columns.items()):
        if any("\ud800" <= letter <= "\udfff" for letter in name):
            raise UsageError(
                f"The column {name!a} has half a character in its name, which no record can "
                "hold. Correct the name in the source."
            )
        key = name
        while key in taken or (key != name and key in columns):
            key = f"column_{key}"
        taken.add(key)
        features.append(Feature(name, key, dtype, arity, is_column=True))
    return Schema(tuple(features))
