"""A row with everything decided but its pixels, and the Example that it becomes."""

from __future__ import annotations

from binascii import hexlify
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any

import google_crc32c

from shardmill.imaging.boxes import place_boxes
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.model.annotations import Box, Problem
from shardmill.model.hashes import numeric_id
from shardmill.model.keypoints import UNLABELLED, Keypoints
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.records import features as keys
from shardmill.records.example import Column, serialize_examples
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
    classes = _classes_text(tuple(row.named), row.class_ids)
    text = f"({row.id!r}, {row.filename!r}, {row.source_id!r}, {classes})"
    return row.annotation_hash + text.encode("utf-8", "backslashreplace")


@lru_cache(maxsize=1 << 12)
def _classes_text(names: tuple[str, ...], ids: tuple[int, ...]) -> str:
    return repr(sorted(dict(zip(names, ids, strict=False)).items()))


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

    @cached_property
    def digest(self) -> bytes:
        """Stands for what shapes every record, apart from the pixel recipe."""
        settings = self.schema.to_json(), self.keypoints and astuple(self.keypoints)
        return blake2b(ascii(settings).encode(), digest_size=16).digest()

    def record_hashes(self, digests: Iterable[bytes], records: Iterable[bytes]) -> list[bytes]:
        """Returns what ties each serialized record to the `record_digest` of its row."""
        shared, checksums = self.digest, map(google_crc32c.value, records)
        return [
            blake2b(b"%b%d %b" % (shared, checksum, digest)).digest()[:8]
            for digest, checksum in zip(digests, checksums, strict=True)
        ]

    def serialize(
        self, rows: Sequence[Row], images: Sequence[PreparedImage], boxes: Sequence[list[Box]]
    ) -> list[bytes]:
        """Returns each row's `tf.train.Example`. With `--no-image`, `images` is empty."""
        columns = self._image_columns(rows, images) if keys.ENCODED in self.schema else {}
        columns[keys.ID] = zip([row.id.encode() for row in rows])
        kind = self.schema.label_kind
        if kind == "class":
            columns[keys.LABEL] = zip(map(only_class, rows))
            columns[keys.LABEL_TEXT] = zip(
                [r.labels[0].encode() if r.labels else b"" for r in rows]
            )
        elif kind == "multi":
            columns[keys.LABEL] = [row.class_ids for row in rows]
            columns[keys.LABEL_TEXT] = [[name.encode() for name in row.labels] for row in rows]
        elif kind == "float":
            columns[keys.LABEL] = zip([float(r.labels[0] if r.labels else "nan") for r in rows])
        if keys.XMIN in self.schema:
            values = [
                _box_values(own, class_ids(row)) | (_point_values(own) if self.keypoints else {})
                for row, own in zip(rows, boxes, strict=True)
            ]
            columns |= {key: [own[key] for own in values] for key in values[0]}
        return serialize_examples(
            (
                f.key,
                f.dtype,
                [row.columns.get(f.name, ()) for row in rows] if f.is_column else columns[f.name],
            )
            for f in self.schema
        )

    def _image_columns(
        self, rows: Sequence[Row], images: Sequence[PreparedImage]
    ) -> dict[str, Column]:
        facts = [image.facts for image in images]
        numbers = [numeric_id(row.id) if row.source_id is None else row.source_id for row in rows]
        return {
            keys.ENCODED: zip([image.encoded for image in images]),
            keys.FORMAT: (str(self.image.encoding).encode(),),
            keys.FILENAME: zip([row.filename.encode("utf-8", "surrogateescape") for row in rows]),
            keys.SHA256: zip([hexlify(own.sha256) for own in facts]),
            keys.SOURCE_ID: zip([b"%d" % number for number in numbers]),
            keys.HEIGHT: _side([own.height for own in facts]),
            keys.WIDTH: _side([own.width for own in facts]),
            keys.CHANNELS: (self.image.channels,),
            keys.MASK: zip(image.mask for image in images),
            keys.MASK_FORMAT: (b"png",),
        }


def _side(sides: list[int]) -> Column:
    return (sides[0],) if len(set(sides)) == 1 else zip(sides)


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
