"""Create ML's JSON for object detection. A box is its centre and its size, in pixels."""

from __future__ import annotations

import re

from shardmill.options.source import SourceOptions
from shardmill.sources.tables.boxes.drawn import DRAWN, Drawn
from shardmill.sources.tables.boxes.notation import corners
from shardmill.sources.tables.boxes.values import number
from shardmill.sources.tables.formats.jsonl import read_json
from shardmill.sources.tables.table import Cells, Table, mapped
from shardmill.storage import Location

_SIGN = re.compile(r'"annotations?"\s*:\s*\[\s*\{[^\[\]{}]*"coordinates"\s*:\s*\{')


def is_in(head: str) -> bool:
    return _SIGN.search(head) is not None


def read(file: Location, options: SourceOptions) -> Table:
    table = mapped(read_json(file, options), ("image", DRAWN), _record)
    table.format, table.open_ended = "createml", False
    return table


def _record(item: Cells) -> Cells:
    drawn, objects = Drawn(), item.get("annotations", item.get("annotation")) or []
    for place, found in enumerate(objects if isinstance(objects, list) else [objects], 1):
        with drawn.reading(f"annotation {place}"):
            values = [number(found["coordinates"][key]) for key in ("x", "y", "width", "height")]
            drawn.add(found["label"], corners(values, "cxcywh"))
    return {"image": item.get("image", item.get("imagefilename")), DRAWN: drawn}
