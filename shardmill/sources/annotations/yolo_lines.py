"""One YOLO label file: a line for each object, in fractions of the image."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shardmill.model.annotations import MOST_BOXES, Box, Fault
from shardmill.model.keypoints import NO_POINT
from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.annotations.outlines import polygons
from shardmill.sources.annotations.points import points_of
from shardmill.sources.tables.boxes.values import (
    MAX_CLASS_ID,
    annotation_text,
    are_fractions,
    enclosing,
    number,
)
from shardmill.storage import Location


@dataclass
class YoloFile:
    boxes: list[Box] = field(default_factory=list)
    faults: list[tuple[Fault, str]] = field(default_factory=list)


class Pose(NamedTuple):
    """Ultralytics' `kpt_shape`: how many points follow a box, and the values of each, 2 or 3."""

    points: int
    width: int


def read_yolo(
    file: Location,
    names: Mapping[int, str] | None,
    encoding: str | None,
    *,
    keypoints: bool,
    shape: Pose | Literal["mask"] | None = None,
) -> YoloFile:
    """Reads a file. Without `names`, a class is named by its number.

    With `keypoints`, a long line starts with its box. `shape` is what to keep of the rest.

    Raises `Rejected` if it has lines and none is YOLO's, so that it cannot pass for a negative.
    """
    result = YoloFile()
    for place, line in enumerate(_lines(file, encoding), 1):
        line = line.strip(" \t\x1a\0")
        if not line or line.startswith("#"):
            continue
        where = f"{file.name} line {place}"
        try:
            index, corners, rest = _parse(line, names or {}, keypoints)
            mask = polygons([rest]) if shape == "mask" else None
            points = _points(rest, shape) if isinstance(shape, Pose) else ()
        except ValueError as error:
            result.faults.append((Fault.MALFORMED, f"{where}: {error}"))
            continue
        label = names.get(index) if names else str(index) if 0 <= index < MAX_CLASS_ID else None
        if label is None:
            result.faults.append((Fault.UNKNOWN_CLASS, f"{where}: class {index} has no name"))
        else:
            result.boxes.append(Box(label, *corners, relative=True, mask=mask, points=points))
    if not result.boxes and {fault for fault, _ in result.faults} == {Fault.MALFORMED}:
        raise Rejected(Reason.BAD_ANNOTATION, result.faults[0][1])
    return result


def pose_in(files: Iterable[Location], encoding: str | None, least: int) -> Pose | None:
    """Says whether the long lines of these files are a box and its keypoints, and no polygons.

    They then have one length, and each point has a visibility or, in at `least` so many lines, lies
    in the box.
    """
    lines = []
    for file in files:
        with suppress(Rejected, ValueError):
            fields = (_fields(line) for line in _lines(file, encoding))
            lines += [list(map(number, own[1:])) for own in fields if len(own) > 6]
    if len({len(values) for values in lines}) != 1:
        return None
    seen, after = [value for values in lines for value in values[6::3]], len(lines[0]) - 4
    if after % 3 == 0 and {*seen} <= {0, 1, 2} and (2 in seen or len(seen) > 3):
        return Pose(after // 3, 3)
    inside = len(lines) >= least and all(_holds(values[:4], values[4:]) for values in lines)
    return Pose(after // 2, 2) if inside else None


def _lines(file: Location, encoding: str | None) -> list[str]:
    lines = annotation_text(file, encoding).splitlines()
    if (filled := len(lines) - lines.count("")) > MOST_BOXES:
        detail = f"{file.name} has {filled:,} lines; the limit is {MOST_BOXES:,} objects"
        raise Rejected(Reason.BAD_ANNOTATION, detail)
    return lines


def _points(values: list[float], pose: Pose) -> tuple[float, ...]:
    if not values:
        return NO_POINT * pose.points
    if len(values) != pose.points * pose.width:
        raise ValueError(
            f"{len(values)} values follow the box, where {pose.points} keypoints have "
            f"{pose.points * pose.width}"
        )
    points = points_of(values, pose.width)
    _check_fractions(points[::3] + points[1::3])
    return tuple(points)


def _check_fractions(values: list[float]) -> None:
    if not are_fractions(max(values)):
        raise ValueError(f"{max(values):g} is no fraction of the image; YOLO has no pixels")


def _holds(box: list[float], points: list[float]) -> bool:
    x, y, width, height = box
    return all(
        (abs(across - x) <= 0.6 * width and abs(down - y) <= 0.6 * height) or across == down == 0
        for across, down in zip(points[::2], points[1::2], strict=False)
    )


def _fields(line: str) -> list[str]:
    fields = line.replace(";", " ").split()
    return line.split(",") if len(fields) == 1 else [text.rstrip(",") for text in fields]


def _parse(
    line: str, names: Mapping[int, str], keypoints: bool
) -> tuple[int, tuple[float, float, float, float], list[float]]:
    """Returns the class, the box, and the values of the polygon or the keypoints."""
    fields = _fields(line)
    if not line[0].isdigit():  # some tools write the class's name, which may have spaces
        named = (n for n, name in names.items() if line.startswith(name + " "))
        if (found := max(named, key=lambda n: len(names[n]), default=None)) is not None:
            fields = [str(found), *_fields(line[len(names[found]) :])]
    index, *values = map(number, fields)
    if not index.is_integer():
        raise ValueError(f"the class {fields[0]} is no whole number")
    # A fifth value is a prediction's confidence or a track's id.
    if len(values) in (4, 5) or (len(values) > 4 and (keypoints or _repeats_as_polygon(values))):
        rest = values[4:] if len(values) > 5 else []
        x, y, width, height = values = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) > 5 and len(values) % 2 == 0:
        corners, rest = enclosing(values), values
    else:
        raise ValueError(f"{len(values)} values follow the class, where a box has 4")
    _check_fractions(values)
    return int(index), corners, rest


def _repeats_as_polygon(values: list[float]) -> bool:
    """Whether the first four values are the box around all the others."""
    if len(values) < 10 or len(values) % 2:
        return False
    xmin, ymin, xmax, ymax = enclosing(values[4:])
    box = (xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin
    return all(abs(own - around) < 0.005 for own, around in zip(values, box, strict=False))
