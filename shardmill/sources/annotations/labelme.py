"""LabelMe's JSON file. Every shape that has an area gives the box around it."""

from __future__ import annotations

import json
import math
from collections import defaultdict

from shardmill.options.source import SourceOptions
from shardmill.sources.tables.boxes.drawn import Drawn
from shardmill.sources.tables.boxes.values import class_name, enclosing, number, stated_size

_NO_AREA = ("point", "points", "line", "linestrip")
_IGNORED = ("__ignore__", "_background_")


def parse(text: str, name: str, options: SourceOptions) -> Drawn:
    try:
        stored = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(stored, dict) or not isinstance(stored.get("shapes"), list):
        raise ValueError("it has no list of 'shapes'")
    drawn = Drawn(size=stated_size(stored.get("imageWidth"), stored.get("imageHeight")))
    # The shapes of one class and group are the pieces of one object.
    objects: defaultdict[tuple[str, object], list[float]] = defaultdict(list)
    for place, shape in enumerate(stored["shapes"], 1):
        with drawn.reading(f"shape {place} of {name}"):
            kind, label = shape.get("shape_type") or "polygon", class_name(shape["label"])
            points = [number(value) for x, y in shape["points"] for value in (x, y)]
            if kind in _NO_AREA:
                raise ValueError(f"a {kind} has no area")
            if kind == "circle":  # its centre, and a point on it
                x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
                points = [x - radius, y - radius, x + radius, y + radius]
            if not label:
                raise ValueError("it has no class")
            group, corners = shape.get("group_id"), enclosing(points)
            if label not in _IGNORED:
                objects[label, place if group is None else str(group)] += corners
    for (label, _), pieces in objects.items():
        drawn.add(label, enclosing(pieces))
    return drawn
