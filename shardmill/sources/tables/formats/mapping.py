"""One JSON object that maps images to labels, as FiftyOne writes it, or classes to their images."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.options.source import SourceOptions
from shardmill.sources.encoding import decode
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.tables.boxes.drawn import DRAWN, Drawn
from shardmill.sources.tables.boxes.notation import corners
from shardmill.sources.tables.boxes.values import number
from shardmill.sources.tables.lines import open_bytes
from shardmill.sources.tables.table import Cells, Table, held_table
from shardmill.storage import Location

_FIRST = re.compile(r'\s*\{\s*"([^"]*)"\s*:\s*(?:\[\s*"([^"]*)")?')
_NEXT_LINE = re.compile(r"\}[ \t]*\r?\n\{")
_LABELS = re.compile(r'"labels"\s*:\s*\{')


def is_in(head: str) -> bool:
    if not (first := _FIRST.match(head)) or _NEXT_LINE.search(head):
        return False
    key, item = first[1], first[2] or ""
    if key in ("classes", "labels"):
        return _LABELS.search(head) is not None
    return is_image_name(key) or is_image_name(item) or bool(item and key in STANDARD_SPLITS)


def read(file: Location, options: SourceOptions) -> Table:
    with open_bytes(file) as stream:
        text = decode(stream.read(), file, options.text_encoding)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}. Correct the file.") from None
    if not isinstance(stored, dict):
        raise UsageError(f"{file} is no JSON object. Leave out --source-format.")
    if not isinstance(stored.get("labels"), dict):
        by_image = is_image_name(next(iter(stored), ""))
        return held_table("json-map", file, _by_image(stored) if by_image else _by_class(stored))
    classes = stored.get("classes")
    names = tuple(map(str, classes)) if isinstance(classes, list) else ()
    table = held_table("json-map", file, _by_image(stored["labels"], names))
    table.class_names = {"label": names} if names else {}
    return table


def _by_image(labels: dict[str, Any], names: tuple[str, ...] = ()) -> Iterator[Cells]:
    items = [item for value in labels.values() if isinstance(value, list) for item in value]
    has_boxes = any(isinstance(item, dict) and "bounding_box" in item for item in items)
    for image, value in labels.items():
        if has_boxes:
            yield {"image": image, DRAWN: _drawn(value, names)}
        else:
            yield (value if isinstance(value, dict) else {"label": value}) | {"image": image}


def _drawn(objects: Any, names: tuple[str, ...]) -> Drawn:
    drawn, objects = Drawn(), objects or []
    for place, found in enumerate(objects if isinstance(objects, list) else [objects], 1):
        with drawn.reading(f"object {place}"):
            label = found["label"]
            if names and type(label) is int:
                label = names[label] if label >= 0 else None
            box = corners(list(map(number, found["bounding_box"])), "xywh")
            drawn.add(label, box, relative=True)
    return drawn


def _by_class(lists: dict[str, Any]) -> Iterator[Cells]:
    role = "split" if all(key.lower() in STANDARD_SPLITS for key in lists) else "label"
    for key, images in lists.items():
        yield from ({"image": i, role: key} for i in (images if type(images) is list else [images]))
