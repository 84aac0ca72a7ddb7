"""One COCO JSON file: recognising it, and streaming it into a compact form."""

from __future__ import annotations

import codecs
import io
import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.sources.annotations.files import plain_path
from shardmill.sources.annotations.json_stream import BadJson, TrailingText, list_items
from shardmill.sources.tables.boxes.values import (
    class_name,
    decode,
    enclosing,
    flag,
    number,
    stated_size,
)
from shardmill.sources.tables.lines import first_bytes, open_bytes
from shardmill.storage import Location

_HEAD = 1 << 18
_TELLING_KEYS = {
    "images": ({"id", "file_name"}, {"id", "coco_url"}),
    "annotations": ({"image_id", "category_id"},),
    "categories": ({"id", "name"},),
}
# What `CocoFile.boxes` holds for each box: category, xmin, ymin, xmax, ymax, area, is_crowd.
BOX_FIELDS = 7


@dataclass(frozen=True, slots=True)
class CocoImage:
    key: str
    name: str
    size: tuple[int, int] | None


@dataclass
class CocoFile:
    """All that is kept of a file: 56 bytes for a box, and nothing of its polygons.

    Images and categories are known by `id_key`. A box's category is its place in `used`.
    """

    location: Location
    images: list[CocoImage] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)
    boxes: defaultdict[str, array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    malformed: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    largest: float = 0.0

    def add_image(self, item: dict[str, Any]) -> None:
        # LVIS has only the address, which ends as the path in COCO's folders does.
        name = item.get("file_name") or "/".join(str(item.get("coco_url") or "").split("/")[-2:])
        size = stated_size(item.get("width"), item.get("height"))
        self.images.append(CocoImage(id_key(item.get("id")), plain_path(str(name)), size))

    def add_category(self, item: dict[str, Any]) -> None:
        key = id_key(item.get("id"))
        name = class_name(item.get("name")) or key
        if self.categories.setdefault(key, name) != name:
            raise UsageError(
                f"{self.location} gives the category id {key} to both {self.categories[key]!r} "
                f"and {name!r}. Give each category its own id."
            )

    def add_annotation(self, item: dict[str, Any]) -> None:
        image = id_key(item.get("image_id"))
        try:
            corners = _corners(item)
        except ValueError as error:
            self.malformed[image].append(f"annotation {item.get('id')!s:.40}: {error}")
            return
        try:
            area = number(item.get("area"))
        except ValueError:
            area = math.nan
        category = self.used.setdefault(id_key(item.get("category_id")), len(self.used))
        self.boxes[image].extend((category, *corners, area, flag(item.get("iscrowd"))))
        self.largest = max(self.largest, corners[2], corners[3])


def id_key(value: object) -> str:
    """Returns one spelling for the ids 7, 7.0 and "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value).strip()
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _corners(item: dict[str, Any]) -> tuple[float, float, float, float]:
    box, polygons = item.get("bbox"), item.get("segmentation")
    if box:
        if not isinstance(box, list) or len(box) != 4:
            raise ValueError(f"its bbox {box!r:.60} is not [x, y, width, height]")
        x, y, width, height = map(number, box)
        return x, y, x + width, y + height
    if polygons and isinstance(polygons, list):
        parts = (part if isinstance(part, list) else [part] for part in polygons)
        return enclosing([number(value) for part in parts for value in part])
    raise ValueError("it has no bbox and no polygon")


def is_coco(file: Location) -> bool:
    """Whether the file starts as COCO does. The first line of JSON Lines does not."""
    with open_bytes(file) as stream:
        head = decode(stream.read(_HEAD))
    try:
        return any(
            isinstance(item, dict) and keys <= item.keys()
            for section, item in list_items(io.StringIO(head))
            for keys in _TELLING_KEYS.get(section, ())
        )
    except TrailingText:
        return False
    except BadJson:
        # The head ended, or the file is damaged, in which case reading it will say where.
        return '"images"' in head and '"file_name"' in head


def read_coco(file: Location) -> CocoFile:
    """Reads a file, holding one of its items at a time. Raises `UsageError` if it is damaged."""
    is_utf16 = first_bytes(file).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return _read(file, "utf-16", "replace") if is_utf16 else _read(file, "utf-8-sig", "strict")
    except UnicodeDecodeError:
        return _read(file, "cp1252", "replace")


def _read(file: Location, encoding: str, errors: str) -> CocoFile:
    coco = CocoFile(file)
    sections = {
        "images": coco.add_image,
        "annotations": coco.add_annotation,
        "categories": coco.add_category,
    }
    try:
        with open_bytes(file) as stream:
            for section, item in list_items(io.TextIOWrapper(stream, encoding, errors)):
                if section not in sections:
                    continue
                if not isinstance(item, dict):
                    raise UsageError(f"{file}: {section!r} holds {item!r:.40}, which is no object.")
                sections[section](item)
    except BadJson as error:
        raise UsageError(f"{file} is not valid JSON: {error}. Export it again.") from None
    return coco
