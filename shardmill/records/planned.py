"""A row with everything decided but its pixels, and the Example that it becomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.model.annotations import Box, Problem
from shardmill.model.hashes import numeric_id
from shardmill.model.keypoints import UNLABELLED, Keypoints
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.records import features as keys
from shardmill.records.example import ExampleForm
from shardmill.records.features import NO_LABEL, Schema


def only_class(row: Row) -> int:
    """Returns the class id, where the row has exactly one label."""
    return row.class_ids[0] if len(row.labels) == 1 and row.class_ids else NO_LABEL


def class_ids(row: Row) -> dict[str, int]:
    """Returns the id of each class that the row's labels or boxes name."""
    return dict(zip(row.named, row.class_ids, strict=False))  # a regression target has none


def column_bytes(row: Row) -> int:
    """Returns roughly what the other columns take in the record."""
    size = 0
    for values in row.columns.values():
        text = values and isinstance(values[0], bytes)
        size += 20 + (sum(map(len, values)) if text else 4 * len(values))
    return size


def record_digest(row: Row) -> bytes:
    """Returns bytes that differ wherever the record would, apart from its image. It is frozen."""
    text = repr((row.id, row.filename, row.source_id, sorted(class_ids(row).items())))
    return row.annotation_hash + text.encode(errors="backslashreplace")


@dataclass(frozen=True)
class RecordSpec:
    """What all records of a dataset share. `image` has been `resolved`.

    Where a step made the images, `remake` stands in for decoding those whose record is lost.
    """

    schema: Schema
    image: ImageOptions
    class_count: int
    keypoints: Keypoints | None = None
    remake: Callable[[list[Row]], list[Any]] | None = None

    def boxes(self, row: Row, facts: ImageFacts | None) -> tuple[list[Box], list[Problem]]:
        """Returns the row's boxes as stored, and what was wrong with the others."""
        if row.objects is None or facts is None:
            return [], []
        return place_boxes(row.id, row.objects, facts, self.image, self.keypoints)

    def form(self) -> ExampleForm:
        return ExampleForm((feature.key, feature.dtype) for feature in self.schema)

    def values(
        self, row: Row, image: PreparedImage | None, boxes: list[Box]
    ) -> list[Sequence[Any]]:
        """Returns what the row's `tf.train.Example` holds for each feature."""
        values = {} if image is None else self._image_values(row, image)
        values[keys.ID] = (row.id.encode(),)
        kind = self.schema.label_kind
        if kind == "class":
            values[keys.LABEL] = (only_class(row),)
            values[keys.LABEL_TEXT] = (row.labels[0].encode() if row.labels else b"",)
        elif kind == "multi":
            values[keys.LABEL] = row.class_ids
            values[keys.LABEL_TEXT] = [name.encode() for name in row.labels]
        elif kind == "float":
            values[keys.LABEL] = (float(row.labels[0] if row.labels else "nan"),)
        if keys.XMIN in self.schema:
            values |= _box_values(boxes, class_ids(row))
        if self.keypoints:
            values |= _point_values(boxes)
        columns = row.columns
        return [
            columns.get(f.name, ()) if f.is_column else values[f.name] for f in self.schema.features
        ]

    def _image_values(self, row: Row, image: PreparedImage) -> dict[str, Sequence[Any]]:
        source_id = numeric_id(row.id) if row.source_id is None else row.source_id
        return {
            keys.ENCODED: (image.encoded,),
            keys.FORMAT: (str(self.image.encoding).encode(),),
            keys.FILENAME: (row.filename.encode(errors="surrogateescape"),),
            keys.SHA256: (image.facts.sha256.hex().encode(),),
            keys.SOURCE_ID: (b"%d" % source_id,),
            keys.HEIGHT: (image.facts.height,),
            keys.WIDTH: (image.facts.width,),
            keys.CHANNELS: (self.image.channels,),
            keys.MASK: (image.mask,),
            keys.MASK_FORMAT: (b"png",),
        }


def _box_values(boxes: list[Box], class_ids: Mapping[str, int]) -> dict[str, Sequence[Any]]:
    return {
        keys.XMIN: [box.xmin for box in boxes],
        keys.YMIN: [box.ymin for box in boxes],
        keys.XMAX: [box.xmax for box in boxes],
        keys.YMAX: [box.ymax for box in boxes],
        keys.AREA: [box.area for box in boxes],
        keys.BOX_LABEL: [class_ids[box.label] for box in boxes],
        keys.BOX_TEXT: [box.label.encode() for box in boxes],
        keys.IS_CROWD: [int(box.is_crowd) for box in boxes],
        keys.DIFFICULT: [int(box.difficult) for box in boxes],
        keys.TRUNCATED: [int(box.truncated) for box in boxes],
        keys.INSTANCE_MASK: [box.mask for box in boxes],
    }


def _point_values(boxes: list[Box]) -> dict[str, Sequence[Any]]:
    points = [value for box in boxes for value in box.points]
    return {
        keys.POINT_X: points[::3],
        keys.POINT_Y: points[1::3],
        keys.POINT_VISIBILITY: list(map(int, points[2::3])),
        keys.POINT_COUNT: [sum(v != UNLABELLED for v in box.points[2::3]) for box in boxes],
    }
