"""One YOLO label file: a line for each object, in fractions of the image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from shardmill.model.annotations import Box, Fault
from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.tables.boxes.values import (
    MAX_CLASS_ID,
    are_fractions,
    decode,
    enclosing,
    number,
    read_annotation,
)
from shardmill.storage import Location


@dataclass
class YoloFile:
    boxes: list[Box] = field(default_factory=list)
    faults: list[tuple[Fault, str]] = field(default_factory=list)


def read_yolo(file: Location, names: Mapping[int, str] | None, *, keypoints: bool) -> YoloFile:
    """Reads a file. Without `names`, a class is named by its number.

    Raises `Rejected` if it has lines and none is YOLO's, so that it cannot pass for a negative.
    """
    result = YoloFile()
    for place, line in enumerate(decode(read_annotation(file)).splitlines(), 1):
        line = line.strip(" \t\x1a\0")
        if not line or line.startswith("#"):
            continue
        where = f"{file.name} line {place}"
        try:
            index, corners = _parse(line, keypoints)
        except ValueError as error:
            result.faults.append((Fault.MALFORMED, f"{where}: {error}"))
            continue
        label = names.get(index) if names else str(index) if 0 <= index < MAX_CLASS_ID else None
        if label is None:
            result.faults.append((Fault.UNKNOWN_CLASS, f"{where}: class {index} has no name"))
        else:
            result.boxes.append(Box(label, *corners, relative=True))
    if not result.boxes and {fault for fault, _ in result.faults} == {Fault.MALFORMED}:
        raise Rejected(Reason.BAD_ANNOTATION, result.faults[0][1])
    return result


def _parse(line: str, keypoints: bool) -> tuple[int, tuple[float, float, float, float]]:
    fields = line.replace(";", " ").split()
    fields = line.split(",") if len(fields) == 1 else [text.rstrip(",") for text in fields]
    index, *values = map(number, fields)
    if not index.is_integer():
        raise ValueError(f"the class {fields[0]} is no whole number")
    # A fifth value is a prediction's confidence or a track's id.
    if len(values) in (4, 5) or (keypoints and len(values) > 4):
        x, y, width, height = values = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) > 5 and len(values) % 2 == 0:
        corners = enclosing(values)
    else:
        raise ValueError(f"{len(values)} values follow the class, where a box has 4")
    if not are_fractions(max(values)):
        raise ValueError(f"{max(values):g} is no fraction of the image; YOLO has no pixels")
    return int(index), corners
