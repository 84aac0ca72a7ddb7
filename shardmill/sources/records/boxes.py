"""The boxes of a record, as the Object Detection API or TensorFlow Datasets stores them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from shardmill.imaging.geometry import TURNS, Size, to_upright, turned
from shardmill.inspecting.foreign.schema import find_classes
from shardmill.inspecting.pixels import BadImage, open_file
from shardmill.inspecting.record import CORNERS, Record, RecordFormat
from shardmill.model.annotations import Box
from shardmill.records import features as keys
from shardmill.records.features import Feature, Schema, make_schema
from shardmill.sources.tables.boxes.fields import ONE_CLASS
from shardmill.storage import Location

_OBJECT = "image/object/"
_STANDARD = make_schema(boxes=True).standard
# What TensorFlow Datasets keeps beside `objects/bbox`.
_BESIDE_BBOX = {
    "label": keys.BOX_LABEL,
    "area": keys.AREA,
    "is_crowd": keys.IS_CROWD,
    "is_difficult": keys.DIFFICULT,
    "is_truncated": keys.TRUNCATED,
}
_ORIENTATION = 0x0112


@dataclass(frozen=True)
class BoxLayout:
    """Where the boxes are.

    Attributes:
        prefix: Of the features that have a value for each box.
        packed: The feature with each box's ymin, xmin, ymax and xmax in a row, if that is so.
    """

    prefix: str = _OBJECT
    packed: str | None = None
    in_pixels: bool = False

    def spread(self, features: dict[str, list[Any]]) -> None:
        """Gives each corner a feature of its own."""
        if self.packed:
            numbers = features.pop(self.packed, [])
            for start, key in enumerate((keys.YMIN, keys.XMIN, keys.YMAX, keys.XMAX)):
                features[key] = numbers[start::4]


def find_boxes(format: RecordFormat, folder: Location) -> tuple[RecordFormat, BoxLayout | None]:
    """Returns the format with boxes under their standard names, if other people's have any."""
    schema = format.schema
    if keys.XMIN in schema:
        return format, BoxLayout()
    columns = {column.key: column for column in schema.columns}
    if all(key in columns and columns[key].dtype != "bytes" for key in CORNERS):
        layout = BoxLayout(in_pixels=True)
        names = {key: key for key in columns if key in _STANDARD and key.startswith(_OBJECT)}
    else:
        prefixes = (k.removesuffix("bbox") for k in columns if k.endswith("/bbox"))
        prefix = next((p for p in prefixes if f"{p}label" in columns), None)
        if prefix is None or columns[f"{prefix}bbox"].dtype != "float":
            return format, None
        layout = BoxLayout(prefix, packed=f"{prefix}bbox")
        names = {prefix + word: name for word, name in _BESIDE_BBOX.items()}
    features = [
        replace(f, name=names[f.key], arity="list", is_column=False) if f.key in names else f
        for f in schema
        if f.key != layout.packed
    ]
    features += [_STANDARD[key] for key in CORNERS if layout.packed]
    schema = Schema(tuple(features))
    classes = find_classes(schema, [], folder)[1]
    if layout.packed:  # Its names are in a file, like those of an image's label.
        as_label = Feature(keys.LABEL, f"{layout.prefix}label", "int64", "list")
        classes = find_classes(Schema((as_label,)), [], folder)[0]
    return replace(format, schema=schema, box_classes=classes), layout


def boxes_of(record: Record, schema: Schema, layout: BoxLayout) -> list[Box]:
    """Raises `DataError` where the lists differ in length. A box of no class has the label ""."""
    boxes = record.boxes
    if keys.BOX_LABEL not in schema and keys.BOX_TEXT not in schema:
        boxes = [replace(box, label=ONE_CLASS) for box in boxes]
    return [replace(box, relative=False) for box in boxes] if layout.in_pixels else boxes


def on_upright_image(boxes: list[Box], image: bytes, stated: Mapping[str, int]) -> list[Box]:
    """Turns boxes with their image. TensorFlow ignores EXIF, so they are on the file's pixels.

    The exception is a record that states the size which the image has only when it is upright.
    """
    with suppress(BadImage, OSError, SyntaxError, ValueError):  # A decoder will reject it.
        picture = open_file(image)
        has_exif = "exif" in picture.info or picture.format != "PNG"  # or all would be decoded
        orientation = picture.getexif().get(_ORIENTATION, 1) if has_exif else 1
        size = stated.get(keys.WIDTH), stated.get(keys.HEIGHT)
        if orientation in TURNS and orientation != 1:
            is_upright = picture.size != size == turned(picture.size, orientation)
            if not is_upright:
                return [_turned(box, picture.size, orientation) for box in boxes]
    return boxes


def _turned(box: Box, size: Size, orientation: int) -> Box:
    corners = box.xmin, box.ymin, box.xmax, box.ymax
    xmin, ymin, xmax, ymax = to_upright(corners, (1, 1) if box.relative else size, orientation)
    return replace(box, xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
