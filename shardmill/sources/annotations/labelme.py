"""LabelMe's JSON file. A shape that has an area is an object, with the box around it."""

from __future__ import annotations

import base64
import cmath
import json
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from shardmill.imaging.masks import read_ids
from shardmill.model.annotations import Polygons, Runs
from shardmill.model.rejections import Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.outlines import MOST_PIXELS, polygons, runs_of
from shardmill.sources.tables.boxes.drawn import Drawn
from shardmill.sources.tables.boxes.values import class_name, enclosing, number, stated_size

_NO_AREA = ("point", "points", "line", "linestrip")
_IGNORED = ("__ignore__", "_background_")
_CORNERS = 72  # of a circle


class _Shape(NamedTuple):
    """`painted` is the PNG, in base64, with which a shape of the type `mask` fills its box."""

    box: tuple[float, float, float, float]
    outline: list[float]
    painted: str | None = None


def parse(text: str, name: str, options: SourceOptions) -> Drawn:
    try:
        stored = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(stored, dict) or not isinstance(stored.get("shapes"), list):
        raise ValueError("it has no list of 'shapes'")
    drawn = Drawn(size=stated_size(stored.get("imageWidth"), stored.get("imageHeight")))
    # The shapes of one class and group are the pieces of one object.
    objects: defaultdict[tuple[str, object], list[_Shape]] = defaultdict(list)
    for place, shape in enumerate(stored["shapes"], 1):
        with drawn.reading(f"shape {place} of {name}"):
            label, piece = class_name(shape["label"]), _shape(shape)
            if not label:
                raise ValueError("it has no class")
            if label not in _IGNORED:
                group = shape.get("group_id")
                objects[label, place if group is None else str(group)].append(piece)
    for (label, _), pieces in objects.items():
        with drawn.reading(f"a shape of {label!r} in {name}"):
            mask = _mask(pieces, drawn.size) if options.task == "instances" else None
            drawn.add(label, enclosing([v for piece in pieces for v in piece.box]), mask=mask)
    return drawn


def _shape(shape: dict[str, Any]) -> _Shape:
    kind = shape.get("shape_type") or "polygon"
    points = [number(value) for x, y in shape["points"] for value in (x, y)]
    if kind in _NO_AREA:
        raise ValueError(f"a {kind} has no area")
    if kind == "circle":  # its centre, and a point on it
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        rim = [cmath.rect(radius, math.tau * n / _CORNERS) for n in range(_CORNERS)]
        outline = [value for point in rim for value in (x + point.real, y + point.imag)]
        return _Shape((x - radius, y - radius, x + radius, y + radius), outline)
    left, top, right, bottom = box = enclosing(points)
    if kind == "rectangle" and len(points) == 4:
        points = [left, top, right, top, right, bottom, left, bottom]
    return _Shape(box, points, shape.get("mask") if kind == "mask" else None)


def _mask(pieces: list[_Shape], size: tuple[int, int] | None) -> Polygons | Runs:
    if all(piece.painted is None for piece in pieces):
        return polygons(piece.outline for piece in pieces)
    if size is None or math.prod(size) > MOST_PIXELS:
        raise ValueError("it is a mask, and imageWidth and imageHeight give no size")
    canvas = Image.new("1", size)
    for piece in pieces:
        if piece.painted is None:
            ImageDraw.Draw(canvas).polygon(piece.outline, fill=1)
            continue
        try:
            patch = Image.fromarray(read_ids(base64.b64decode(piece.painted)) > 0)
        except Rejected as rejected:
            raise ValueError(rejected.detail) from None
        if max(map(abs, piece.box)) < MOST_PIXELS:
            canvas.paste(1, (int(piece.box[0]), int(piece.box[1])), patch)
    return runs_of(np.asarray(canvas.convert("L")) > 0)
