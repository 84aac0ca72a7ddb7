"""CVAT's own XML for images. Every shape that has an area gives the box around it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.options.source import SourceOptions
from shardmill.sources.encoding import xml_text
from shardmill.sources.tables.boxes.drawn import DRAWN, Drawn
from shardmill.sources.tables.boxes.values import ellipse, enclosing, number, rotated, stated_size
from shardmill.sources.tables.lines import open_bytes
from shardmill.sources.tables.table import Cells, Table, held_table
from shardmill.storage import Location

_SIGN = re.compile(r"<annotations[\s>].*<(version|image\s)", re.DOTALL)
_REMEDY = "Export the task again, as CVAT for images."


def is_in(head: str) -> bool:
    return head.lstrip().startswith("<") and _SIGN.search(head) is not None


def read(file: Location, options: SourceOptions) -> Table:
    with open_bytes(file) as stream:
        text = xml_text(stream.read(), file, options.text_encoding)
    if not is_in(text[:100_000]):
        raise UsageError(f"{file} is not CVAT's XML, and no other XML is a manifest.")
    try:
        records = list(_records(text, file))
    except DefusedXmlException:
        raise UsageError(f"{file} declares XML entities, which are never expanded.") from None
    except ParseError as error:
        raise UsageError(f"{file} is not valid XML: {error}. {_REMEDY}") from None
    has_shapes = any(row[DRAWN].boxes or row[DRAWN].malformed for row in records)
    wants_tags = options.task == "classify" or not has_shapes
    has_tags = wants_tags and any(row["label"] for row in records)
    has_splits = any(row["split"].lower() in STANDARD_SPLITS for row in records)
    for row in records:
        del row[DRAWN if has_tags else "label"]
        if not has_splits:
            del row["split"]
    return held_table("cvat", file, records)


def _records(text: str, file: Location) -> Iterator[Cells]:
    for _, element in ElementTree.iterparse(io.StringIO(text)):
        if element.tag == "track":
            raise UsageError(f"{file} has the tracks of a video, which are not read. {_REMEDY}")
        if element.tag != "image":
            continue
        drawn, name = (
            Drawn(size=stated_size(element.get("width"), element.get("height"))),
            element.get("name"),
        )
        for place, shape in enumerate((s for s in element if s.tag != "tag"), 1):
            with drawn.reading(f"shape {place} of image {element.get('id')}"):
                drawn.add(shape.get("label"), _corners(shape))
        tags = [tag.get("label") for tag in element.findall("tag")]
        split = element.get("subset", "").removeprefix("default")
        yield {"image": name, "split": split, "label": tags, DRAWN: drawn}
        element.clear()


def _corners(shape: Element) -> tuple[float, float, float, float]:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    turn = number(shape.get("rotation") or 0)
    if shape.tag == "box":
        return rotated(values("xtl", "ytl", "xbr", "ybr"), turn)
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        return ellipse(x, y, across, down, turn)
    if shape.tag == "polygon":
        return enclosing([number(value) for value in re.split("[,;]", shape.get("points", ""))])
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    raise ValueError(f"a <{shape.tag}> gives no box")
