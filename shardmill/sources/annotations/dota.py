"""DOTA's label file: four corners in pixels, the class, and whether the object is difficult."""

from __future__ import annotations

from shardmill.options.source import SourceOptions
from shardmill.sources.tables.boxes.drawn import Drawn, by_line
from shardmill.sources.tables.boxes.values import enclosing, number
from shardmill.sources.tables.cells import is_number


def parse(text: str, name: str, options: SourceOptions) -> Drawn:
    return by_line(text, name, _object)


def _object(fields: list[str], drawn: Drawn) -> None:
    if fields[0].startswith(("imagesource:", "gsd:")):
        return
    if len(fields) < 9 or is_number(fields[8]):
        raise ValueError("DOTA has eight coordinates, and then the name of the class")
    has_flag = len(fields) > 9 and fields[-1] in ("0", "1", "2")
    label = " ".join(fields[8 : len(fields) - has_flag])
    corners = enclosing(list(map(number, fields[:8])))
    drawn.add(label, corners, difficult=has_flag and fields[-1] != "0")
