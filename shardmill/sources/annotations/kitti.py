"""KITTI's label file: type, truncation, occlusion, angle, the box in pixels, and 3D values."""

from __future__ import annotations

from shardmill.options.source import SourceOptions
from shardmill.sources.tables.boxes.drawn import Drawn, by_line
from shardmill.sources.tables.boxes.values import number
from shardmill.sources.tables.cells import is_number


def parse(text: str, name: str, options: SourceOptions) -> Drawn:
    return by_line(text, name, _object)


def _object(fields: list[str], drawn: Drawn) -> None:
    if len(fields) not in (15, 16) or is_number(fields[0]):  # a result has its score too
        raise ValueError(f"it has {len(fields)} values, where KITTI has a type and 14 numbers")
    values = list(map(number, fields[1:]))
    if fields[0].lower() != "dontcare":  # a region that nobody labelled
        drawn.add(fields[0], values[3:7], truncated=values[0] > 0)
