"""One COCO JSON file: recognising it, and streaming it into a compact form."""

from __future__ import annotations

import codecs
import gzip
import json
import math
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import ijson

from shardmill.errors import UsageError
from shardmill.sources.detection.files import plain_path
from shardmill.sources.detection.values import (
    class_name,
    decode,
    enclosing,
    flag,
    number,
    stated_size,
)
from shardmill.storage import Location

_HEAD = 1 << 18
_CHUNK = 1 << 18
_LARGEST_HELD = 128_000_000  # a file that is not strict JSON is read whole, up to this size
_TELLING_KEYS = {
    "images.item": ({"id", "file_name"}, {"id", "coco_url"}),
    "annotations.item": ({"image_id", "category_id"},),
    "categories.item": ({"id", "name"},),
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

    def sections(self) -> dict[str, Callable[[dict[str, Any]], None]]:
        return {
            "images": self.add_image,
            "annotations": self.add_annotation,
            "categories": self.add_category,
        }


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


@contextmanager
def _opened(file: Location) -> Iterator[IO[bytes] | gzip.GzipFile]:
    try:
        with file.open() as raw:
            yield gzip.GzipFile(fileobj=raw) if file.name.lower().endswith(".gz") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {file}: {error}. Copy or export it again.") from None


def is_coco(file: Location) -> bool:
    """Whether the file starts as COCO does. The first line of JSON Lines does not."""
    with _opened(file) as stream:
        head = decode(stream.read(_HEAD)).encode()
    keys: defaultdict[str, set[str]] = defaultdict(set)
    try:
        for prefix, event, value in ijson.parse(head, buf_size=256):
            if event == "map_key" and prefix in _TELLING_KEYS:
                keys[prefix].add(value)
                if any(wanted <= keys[prefix] for wanted in _TELLING_KEYS[prefix]):
                    return True
            elif not prefix and event in ("end_map", "start_array"):
                return False
    except ijson.JSONError:
        # The head ended, or the file is damaged, in which case reading it will say where.
        return b'"images"' in head and b'"file_name"' in head
    return False


def read_coco(file: Location) -> CocoFile:
    """Reads a file once, holding one of its items at a time. Raises `UsageError` if damaged."""
    try:
        return _streamed(file)
    except (ijson.JSONError, UnicodeDecodeError) as error:
        return _held(file, error)


def _add_all(file: Location, section: str, items: Any, add: Callable[[Any], None]) -> None:
    for item in items:
        if not isinstance(item, dict):
            raise UsageError(f"{file}: {section!r} holds {item!r:.40} where an object should be.")
        add(item)


def _streamed(file: Location) -> CocoFile:
    coco = CocoFile(file)
    found = {section: ijson.sendable_list() for section in coco.sections()}
    # A parser for each section is faster than one whose every event passes through Python.
    parsers = [ijson.items_coro(found[name], f"{name}.item", use_float=True) for name in found]
    with _opened(file) as stream:
        chunk = stream.read(_CHUNK).removeprefix(codecs.BOM_UTF8)
        while chunk:
            for parser in parsers:
                parser.send(chunk)
            for section, add in coco.sections().items():
                _add_all(file, section, found[section], add)
                found[section].clear()
            chunk = stream.read(_CHUNK)
    for parser in parsers:
        parser.close()
    return coco


def _held(file: Location, strict_error: Exception) -> CocoFile:
    """Reads what the streaming parser refuses (NaN, UTF-16), or says where the damage is."""
    with _opened(file) as stream:
        data = stream.read(_LARGEST_HELD + 1)
    if len(data) > _LARGEST_HELD:
        cause = str(strict_error).partition("\n")[0]
        raise UsageError(f"{file} is not valid JSON in UTF-8 ({cause}). Export it again.")
    try:
        whole = json.loads(decode(data))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}. Export it again.") from None
    coco = CocoFile(file)
    for section, add in coco.sections().items():
        items = whole.get(section) if isinstance(whole, dict) else None
        _add_all(file, section, items if isinstance(items, list) else (), add)
    return coco
