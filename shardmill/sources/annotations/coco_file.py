"""One COCO JSON file: recognising it, and streaming it into a compact form."""

from __future__ import annotations

import io
import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.annotations import Polygons, Runs
from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.json_stream import BadJson, TrailingText, list_items
from shardmill.sources.annotations.outlines import box_around, coco_mask
from shardmill.sources.annotations.points import named_points, points_of
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.encoding import glimpse
from shardmill.sources.paths.files import plain_path
from shardmill.sources.tables.boxes.notation import WITH_ANGLE, corners
from shardmill.sources.tables.boxes.values import (
    class_name,
    enclosing,
    flag,
    number,
    rotated,
    stated_size,
)
from shardmill.sources.tables.lines import TextFile, open_bytes
from shardmill.storage import Location

_HEAD = 1 << 18
_TELLING_KEYS = {
    "images": ({"id", "file_name"}, {"id", "coco_url"}),
    "annotations": ({"image_id", "category_id"}, {"image_id", "segments_info"}),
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
    """All that is kept of a file: 56 bytes for a box, and its mask or points if `task` wants.

    Images and categories are known by `id_key`. A box's category is its place in `used`.
    `labels` has the categories of annotations without a place, which a file with no box has for
    its whole images. `masks` and `points` have an item for each box.
    """

    location: Location
    box_format: str | None = None
    task: str | None = None
    images: list[CocoImage] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)
    boxes: defaultdict[str, array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    malformed: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    captions: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    labels: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    masks: defaultdict[str, list[Polygons | Runs]] = field(
        default_factory=lambda: defaultdict(list)
    )
    points: defaultdict[str, list[array[float]]] = field(default_factory=lambda: defaultdict(list))
    keypoints: dict[str, Keypoints] = field(default_factory=dict)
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
        if own := named_points(item.get("keypoints"), item.get("skeleton")):
            self.keypoints[key] = own

    def add_annotation(self, item: dict[str, Any]) -> None:
        image = id_key(item.get("image_id"))
        if isinstance(segments := item.get("segments_info"), list):  # panoptic
            for segment in segments:
                self.add_annotation(
                    (segment if type(segment) is dict else {}) | {"image_id": image}
                )
            return
        if isinstance(item.get("caption"), str) and "bbox" not in item:
            self.captions[image].append(item["caption"].strip())
            return
        if "category_id" in item and not any(map(item.get, ("bbox", "segmentation", "keypoints"))):
            self.labels[image].append(id_key(item["category_id"]))
        try:
            box = self._corners(item)
            if self.task == "instances":
                self.masks[image].append(coco_mask(item.get("segmentation")))
            elif self.task == "keypoints":
                self.points[image].append(array("d", _points(item)))
        except Unsettled:
            raise
        except ValueError as error:
            self.malformed[image].append(f"annotation {item.get('id')!s:.40}: {error}")
            return
        try:
            area = number(item.get("area"))
        except ValueError:
            area = math.nan
        category = self.used.setdefault(id_key(item.get("category_id")), len(self.used))
        self.boxes[image].extend((category, *box, area, flag(item.get("iscrowd"))))
        self.largest = max(self.largest, box[2], box[3])

    def _corners(self, item: dict[str, Any]) -> tuple[float, float, float, float]:
        box, polygons, form = item.get("bbox"), item.get("segmentation"), self.box_format
        if not box and self.task == "keypoints" and not polygons:
            values = _points(item)
            labelled = [n for n in range(0, len(values), 3) if values[n + 2]]
            if len(labelled) > 1:
                return enclosing([value for n in labelled for value in values[n : n + 2]])
        if not box and isinstance(polygons, dict) and self.task == "instances":
            return box_around(coco_mask(polygons))
        if not box:
            if not (polygons and isinstance(polygons, list)):
                raise ValueError("it has no bbox and no polygon")
            parts = (part if isinstance(part, list) else [part] for part in polygons)
            return enclosing([number(value) for part in parts for value in part])
        if isinstance(box, list) and len(box) == 5 and form not in WITH_ANGLE and not self.boxes:
            raise Unsettled(
                f"The boxes of {self.location} have five values, such as {box}, which COCO does "
                "not define.",
                [Choice(meaning, {"box_format": name}) for name, meaning in WITH_ANGLE.items()],
            )
        if not isinstance(box, list) or len(box) not in (4, 4 + (form in WITH_ANGLE)):
            raise ValueError(f"its bbox {box!r:.60} is not [x, y, width, height]")
        found = corners(list(map(number, box)), form or "xywh")
        attributes = item.get("attributes")  # CVAT's, in degrees about the centre
        angle = attributes.get("rotation") if isinstance(attributes, dict) else None
        return rotated(found, number(angle)) if angle else found


def _points(item: dict[str, Any]) -> list[float]:
    values = item.get("keypoints") or []
    if not isinstance(values, list):
        raise ValueError(f"its keypoints {values!r:.60} are no list")
    return points_of(list(map(number, values)))


def id_key(value: object) -> str:
    """Returns one spelling for the ids 7, 7.0 and "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value).strip()
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def is_coco(file: Location) -> bool:
    """Whether the file starts as COCO does. The first line of JSON Lines does not."""
    with open_bytes(file) as stream:
        head = glimpse(stream.read(_HEAD))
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
        has_categories = len(head) > _HEAD // 4 and '"categories"' in head[:10_000]
        return has_categories or ('"images"' in head and '"file_name"' in head)


def read_coco(file: Location, options: SourceOptions) -> CocoFile:
    """Reads a file, holding one of its items at a time. Raises `UsageError` if it is damaged."""
    coco, text = CocoFile(file, options.box_format, options.task), TextFile.detect(file, options)
    text.settle(0)
    sections = {
        "images": coco.add_image,
        "annotations": coco.add_annotation,
        "categories": coco.add_category,
    }
    try:
        with text.open() as stream:
            for section, item in list_items(stream):
                if section not in sections:
                    continue
                if not isinstance(item, dict):
                    raise UsageError(f"{file}: {section!r} holds {item!r:.40}, which is no object.")
                sections[section](item)
    except BadJson as error:
        raise UsageError(f"{file} is not valid JSON: {error}. Export it again.") from None
    return coco
