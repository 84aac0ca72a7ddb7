"""A record as named plain values, which is what Parquet and WebDataset hold of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shardmill.imaging.encode import encode_png
from shardmill.model.box_formats import converted
from shardmill.records import features as f
from shardmill.versions.metadata import Metadata

Kind = Literal["image", "class", "box", "text", "binary", "int64", "float"]

# By the keys of `load`, in the order of an export's columns.
_NAMED: dict[str, tuple[str, Kind]] = {
    f.ENCODED: ("image", "image"),
    f.LABEL: ("label", "class"),
    f.ID: ("id", "text"),
    f.XMIN: ("boxes", "box"),
    f.BOX_LABEL: ("box_labels", "class"),
    f.IS_CROWD: ("is_crowd", "int64"),
    f.INSTANCE_MASK: ("instance_masks", "binary"),
    f.MASK: ("mask", "image"),
}
# What the image files, the boxes and the list of classes already say.
_IMPLIED = {
    f.FORMAT, f.SHA256, f.CHANNELS, f.LABEL_TEXT, f.BOX_TEXT, f.MASK_FORMAT, f.YMIN, f.XMAX, f.YMAX,
}  # fmt: skip


class NotUtf8(Exception):
    """A value that was taken for text is not UTF-8."""


@dataclass(frozen=True)
class ExportColumn:
    name: str
    kind: Kind
    feature: f.Feature

    @property
    def is_list(self) -> bool:
        return self.feature.arity == "list"


@dataclass(frozen=True)
class CellMaker:
    """`binary` names the columns of bytes that hold something other than text."""

    metadata: Metadata
    box_format: str
    binary: frozenset[str] = frozenset()

    @cached_property
    def columns(self) -> list[ExportColumn]:
        schema = self.metadata.features
        columns = [
            ExportColumn(
                name,
                "float" if schema[stored].dtype == "float" and kind == "class" else kind,
                schema[stored],
            )
            for stored, (name, kind) in _NAMED.items()
            if stored in schema
        ]
        details = [s for name, s in schema.standard.items() if name not in {*_NAMED, *_IMPLIED}]
        taken = {column.name for column in columns}
        for feature in (*schema.columns, *details):
            name = feature.key if feature.is_column else feature.name
            while name in taken:
                name = f"column_{name}"
            taken.add(name)
            kind: Kind = "binary" if name in self.binary else "text"
            columns.append(
                ExportColumn(name, kind if feature.dtype == "bytes" else feature.dtype, feature)
            )
        return columns

    @property
    def image_suffix(self) -> str:
        image = self.metadata.image
        return "jpg" if image and image.encoding == "jpeg" else "png"

    def __call__(self, features: dict[str, Any]) -> dict[str, Any]:
        """Returns a value for each column: None for an empty cell, and a file for a picture."""
        cells = {}
        for column in self.columns:
            values = features.get(column.feature.key, [])
            if column.kind == "text":
                try:
                    values = [value.decode() for value in values]
                except UnicodeDecodeError:
                    raise NotUtf8 from None
            elif column.kind == "box":
                values = self._boxes(features)
            elif column.name == "image" and column.kind == "image":
                values = [self._image_file(values[0], features)]
            cell = values if column.is_list else values[0] if values else None
            cells[column.name] = None if isinstance(cell, float) and math.isnan(cell) else cell
        return cells

    def not_text(self, features: dict[str, Any]) -> Iterator[str]:
        """Yields the columns of text for which this record has other bytes."""
        for column in self.columns:
            for value in features.get(column.feature.key, ()) if column.kind == "text" else ():
                if value.decode(errors="ignore").encode() != value:
                    yield column.name

    def _sides(self, features: dict[str, Any]) -> list[int]:
        schema = self.metadata.features
        return [features[schema[s].key][0] if s in schema else 1 for s in (f.HEIGHT, f.WIDTH)]

    def _boxes(self, features: dict[str, Any]) -> list[list[float]]:
        schema = self.metadata.features
        stored = [features[schema[name].key] for name in (f.YMIN, f.XMIN, f.YMAX, f.XMAX)]
        corners = [np.array(values, np.float32) for values in stored]
        numbers = converted(corners, self.box_format, *self._sides(features))
        boxes: list[list[float]] = np.stack(numbers, axis=1).tolist()
        return boxes

    def _image_file(self, stored: bytes, features: dict[str, Any]) -> bytes:
        image = self.metadata.image
        if not image or image.encoding != "raw":
            return stored
        pixels = np.frombuffer(stored, np.uint8).reshape(*self._sides(features), image.channels)
        return encode_png(pixels[..., 0] if image.channels == 1 else pixels)
