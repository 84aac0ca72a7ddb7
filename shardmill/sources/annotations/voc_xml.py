"""One Pascal VOC annotation file."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from shardmill.model.annotations import Box, Objects
from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.encoding import NotText, xml_text
from shardmill.sources.paths.files import plain_path
from shardmill.sources.tables.boxes.values import (
    are_fractions,
    class_name,
    enclosing,
    flag,
    number,
    read_annotation,
    rotated,
    stated_size,
)
from shardmill.storage import Location

_MOST_TAGS = 2_000_000  # opening and closing ones


@dataclass(frozen=True, slots=True)
class VocFile:
    """`filename` is the image's name as stated, and `malformed` says what was left out.

    `numbers` has each box's place among the file's objects, from 1.
    """

    filename: str
    objects: Objects
    malformed: tuple[str, ...]
    numbers: tuple[int, ...]


def read_voc(file: Location, encoding: str | None) -> VocFile:
    """Reads a file with no entity expanded and nothing fetched. Raises `Rejected` if it is bad."""
    root = _parse(file, encoding)
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    boxes, malformed, numbers = [], [], []
    # Only children of the root are objects, and only an object's own box: not those of its parts.
    for place, element in enumerate(root.findall("object"), 1):
        try:
            boxes.append(_box(element))
            numbers.append(place)
        except ValueError as error:
            malformed.append(f"object {place} of {file.name}: {error}")
    if malformed and not boxes:  # storing it would make a negative of an image that has objects
        raise Rejected(Reason.BAD_ANNOTATION, malformed[0])
    corners = [value for box in boxes for value in (box.xmin, box.ymin, box.xmax, box.ymax)]
    if any(value % 1 for value in corners) and are_fractions(max(corners)):
        boxes = [replace(box, relative=True) for box in boxes]
    filename = plain_path(root.findtext("filename") or root.findtext("path") or "")
    objects = Objects(tuple(boxes), size)
    return VocFile(filename.rpartition("/")[2], objects, tuple(malformed), tuple(numbers))


def _parse(file: Location, encoding: str | None) -> Element:
    try:
        text = xml_text(read_annotation(file), file.name, encoding)
    except NotText as error:
        raise Rejected(Reason.BAD_ANNOTATION, str(error)) from None
    if text.count("<") > _MOST_TAGS:
        raise Rejected(Reason.BAD_ANNOTATION, f"{file.name} has over {_MOST_TAGS:,} tags")
    try:
        root: Element = ElementTree.fromstring(text)
    except DefusedXmlException:
        detail = f"{file.name} declares XML entities, which are never expanded"
        raise Rejected(Reason.BAD_ANNOTATION, detail) from None
    except (ParseError, ValueError) as error:
        raise Rejected(Reason.BAD_ANNOTATION, f"{file.name} is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        detail = f"{file.name} starts with <{root.tag}>, where Pascal VOC has <annotation>"
        raise Rejected(Reason.BAD_ANNOTATION, detail)
    return root


def _box(element: Element) -> Box:
    label = class_name(element.findtext("name"))
    if not label:
        raise ValueError("it has no <name>")
    if (box := element.find("bndbox")) is not None:
        xmin, ymin, xmax, ymax = (number(box.findtext(n)) for n in ("xmin", "ymin", "xmax", "ymax"))
    elif (polygon := element.find("polygon")) is not None:
        points = [number(e.text) for e in polygon.iter() if re.fullmatch(r"[xy]\d*", e.tag)]
        xmin, ymin, xmax, ymax = enclosing(points)
    else:
        raise ValueError("it has no <bndbox>")
    if angle := element.findtext("attributes/attribute[name='rotation']/value"):  # CVAT's
        xmin, ymin, xmax, ymax = rotated((xmin, ymin, xmax, ymax), number(angle))
    difficult, truncated = flag(element.findtext("difficult")), flag(element.findtext("truncated"))
    return Box(label, xmin, ymin, xmax, ymax, difficult=difficult, truncated=truncated)
