"""One record, seen through its schema, so that its parts have the same names in every dataset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.inspecting.pixels import BadImage, ImageStorage, decode_file, only_bytes, storage_of
from shardmill.model.annotations import Box
from shardmill.model.errors import DataError, UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.records import features as keys
from shardmill.records.features import Feature, Schema
from shardmill.versions.metadata import Metadata

T = TypeVar("T")

CORNERS = (keys.XMIN, keys.YMIN, keys.XMAX, keys.YMAX)


@dataclass(frozen=True)
class RecordFormat:
    """What it takes to understand the records of one dataset.

    `classes` and `box_classes` map ids to names. Other people's records may number them apart.
    """

    schema: Schema
    image: ImageStorage | None
    classes: Mapping[int, str]
    box_classes: Mapping[int, str]
    keypoints: Keypoints | None = None


def record_format(metadata: Metadata) -> RecordFormat:
    classes = dict(enumerate(metadata.classes))
    return RecordFormat(
        metadata.features, storage_of(metadata), classes, classes, metadata.keypoints
    )


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """One record. The image and the mask are decoded each time that they are asked for.

    Attributes:
        features: Every feature's list of values, under the key that the record stores.
        split: The record's split. None where other people's records do not show one.
        place: Its file and its number there, for messages.
    """

    features: dict[str, list[Any]]
    split: str | None
    place: str
    _format: RecordFormat

    def __repr__(self) -> str:
        return f"Record(id={self.id!r}, split={self.split!r}, labels={self.labels!r})"

    @property
    def id(self) -> str:
        """The row's id. For other people's records, the stored name or else the place."""
        return self._text(keys.ID) or self.filename or self._text(keys.SOURCE_ID) or self.place

    @property
    def filename(self) -> str:
        return self._text(keys.FILENAME)

    @property
    def label(self) -> int | float | list[int] | None:
        """The class id (-1 for none), a multi-label record's ids, or a regression's target."""
        values = self._values(keys.LABEL)
        if self._format.schema.label_kind == "multi" or len(values) > 1:
            return list(values)
        return values[0] if values else None

    @property
    def labels(self) -> list[str]:
        """The names of the image's classes. Empty for no label, and for a regression."""
        if self._format.schema.label_kind == "float":
            return []
        names = self._names(keys.LABEL, keys.LABEL_TEXT, self._format.classes)
        return [name for name in names if name]

    @property
    def image(self) -> Image.Image:
        """The picture as stored. Raises `DataError` if it cannot be decoded."""
        return self._decoded("image", self._storage().picture)

    @property
    def pixels(self) -> NDArray[Any]:
        """The picture as an array of height x width x channels."""
        return self._decoded("image", self._storage().pixels)

    @property
    def image_file(self) -> bytes | None:
        """The stored JPEG or PNG itself. None for raw pixels."""
        storage = self._storage()
        if storage.kind != "encoded":
            return None
        return self._decoded("image", lambda features: only_bytes(features, storage.key))

    @property
    def boxes(self) -> list[Box]:
        """The objects, each with its class name and with corners from 0 to 1."""
        corners = [self._values(key) for key in CORNERS]
        names = self._names(keys.BOX_LABEL, keys.BOX_TEXT, self._format.box_classes)
        names = names or [""] * len(corners[0])
        if len({len(values) for values in (names, *corners)}) > 1:
            raise DataError(f"{self.place}: its lists of box corners and classes differ in length.")

        def detail(key: str) -> list[Any]:
            values = self._values(key)
            return values if len(values) == len(names) else [None] * len(names)

        flags = (map(bool, detail(key)) for key in (keys.IS_CROWD, keys.DIFFICULT, keys.TRUNCATED))
        shapes = detail(keys.INSTANCE_MASK), self._points(len(names))
        return list(map(Box, names, *corners, repeat(True), detail(keys.AREA), *flags, *shapes))

    @property
    def instance_masks(self) -> NDArray[np.uint8] | None:
        """1 where each object is, as objects x height x width. None without `--task instances`."""
        if keys.INSTANCE_MASK not in self._format.schema:
            return None
        files = self._values(keys.INSTANCE_MASK)
        masks = self._decoded("object's mask", lambda _: [np.array(decode_file(f)) for f in files])
        sides = self._values(keys.HEIGHT)[0], self._values(keys.WIDTH)[0]
        if any(mask.shape != sides for mask in masks):
            raise DataError(f"{self.place}: an object's mask has another size than the image.")
        return np.array(masks, np.uint8).reshape(-1, *sides)

    @property
    def keypoints(self) -> NDArray[np.float32] | None:
        """Objects x points x 3: y and x from 0 to 1, and COCO's visibility. Or None."""
        if (described := self._format.keypoints) is None:
            return None
        points = np.array([box.points for box in self.boxes], np.float32)
        return points.reshape(-1, len(described.names), 3)[..., [1, 0, 2]]

    def _points(self, boxes: int) -> list[tuple[float, ...]]:
        each = len(self._format.keypoints.names) if self._format.keypoints else 0
        y, x, seen = map(self._values, keys.PER_POINT)
        if {len(x), len(y), len(seen)} != {boxes * each}:
            raise DataError(f"{self.place}: its boxes and their keypoints differ in number.")
        flat = [float(value) for point in zip(x, y, seen, strict=True) for value in point]
        return [tuple(flat[3 * each * n : 3 * each * (n + 1)]) for n in range(boxes)]

    @property
    def box_labels(self) -> list[int]:
        """The class id of each box."""
        return list(self._values(keys.BOX_LABEL))

    @property
    def mask(self) -> NDArray[Any] | None:
        """The class id of each pixel, as height x width. None if the record has no mask."""
        if not any(self._values(keys.MASK)):
            return None
        key = self._format.schema[keys.MASK].key
        return np.array(self._decoded("mask", lambda found: decode_file(only_bytes(found, key))))

    @property
    def columns(self) -> dict[str, Any]:
        """The other columns by name: text as `str`, an empty cell as None, a list as a list."""
        return {column.name: self._cell(column) for column in self._format.schema.columns}

    def _cell(self, column: Feature) -> Any:
        values = [text_or_bytes(value) for value in self.features.get(column.key, ())]
        if column.arity == "list" or len(values) > 1:
            return values
        return values[0] if values else None

    def _values(self, name: str) -> list[Any]:
        feature = self._format.schema.standard.get(name)
        return self.features.get(feature.key, []) if feature else []

    def _text(self, name: str) -> str:
        values = self._values(name)
        return _as_text(values[0]) if values else ""

    def _names(self, ids_name: str, texts_name: str, classes: Mapping[int, str]) -> list[str]:
        ids, texts = self._values(ids_name), self._values(texts_name)
        if any(texts):
            return [_as_text(text) for text in texts]
        return ["" if n == keys.NO_LABEL else classes.get(n, str(n)) for n in ids]

    def _storage(self) -> ImageStorage:
        if self._format.image is None:
            raise UsageError(f"{self.place}: these records have no image.")
        return self._format.image

    def _decoded(self, what: str, decode: Callable[[dict[str, list[Any]]], T]) -> T:
        try:
            return decode(self.features)
        except BadImage as fault:
            raise DataError(f"{self.place}: the {what} {fault}.") from None


def text_or_bytes(value: Any) -> Any:
    """Returns bytes that are UTF-8 as text, and any other value as it is."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def as_written(value: float) -> float:
    """Returns a stored float32 by its shortest digits: 0.1, and not 0.10000000149011612."""
    return float(str(np.float32(value)))


def _as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
