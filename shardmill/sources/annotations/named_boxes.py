"""A text file with the name of a class and four corners in pixels on each line."""

from __future__ import annotations

from shardmill.options.source import SourceOptions
from shardmill.sources.tables.boxes.drawn import Drawn, by_line
from shardmill.sources.tables.boxes.notation import corners
from shardmill.sources.tables.boxes.values import are_fractions, number
from shardmill.sources.tables.cells import is_number


def parse(text: str, name: str, options: SourceOptions) -> Drawn:
    form = options.box_format

    def read(fields: list[str], drawn: Drawn) -> None:
        if len(fields) < 5 or (is_number(fields[-5]) and (len(fields) > 5 or not form)):
            raise ValueError("it is not the name of a class and four numbers")
        values = list(map(number, fields[-4:]))
        relative = are_fractions(max(values))
        if not form and (relative or values[0] > values[2] or values[1] > values[3]):
            raise ValueError("its values are no corners in pixels; say what with --box-format")
        drawn.add(" ".join(fields[:-4]), corners(values, form or "xyxy"), relative=relative)

    return by_line(text, name, read)
