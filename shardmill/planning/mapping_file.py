"""The pairs of `--map-labels`, where they are in a file."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.options.choice import label_name
from shardmill.sources.encoding import decode
from shardmill.storage import locate

_MAX_BYTES = 64 << 20
_FORMS = "Write OLD=NEW on each line, a table of two columns, or one JSON object."
_HEADERS = (("old", "new"), ("from", "to"))


def read_mapping(given: str | tuple[tuple[str, str], ...], encoding: str | None) -> dict[str, str]:
    """Returns the new name of each old one."""
    if not isinstance(given, str):
        return dict(given)
    place, mapping = f"--map-labels {given}", dict[str, str]()
    try:
        text = decode(locate(given).read_bytes(_MAX_BYTES), place, encoding)
    except OSError as error:
        raise UsageError(
            f"{place}: {error.strerror or error}. Give a file, or pairs as OLD=NEW."
        ) from None
    is_json = text.lstrip().startswith("{")
    for where, cells in _entries(text, place) if is_json else _lines(text, place):
        is_pair = len(cells) == 2 and all(type(cell) in (str, int) for cell in cells)
        if not is_pair or not all(map(label_name, cells)):
            raise UsageError(f"{where} is not an old and a new name. {_FORMS}")
        old, new = map(label_name, cells)
        if mapping.setdefault(old, new) != new:
            raise UsageError(f"{where}: {old!r} is mapped to {mapping[old]!r} already. Keep one.")
    if not mapping:
        raise UsageError(f"{place} maps no label. {_FORMS}")
    return mapping


def _entries(text: str, place: str) -> Iterator[tuple[str, list[Any]]]:
    try:
        entries = json.loads(text, object_pairs_hook=list)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place} is not valid JSON: {error}. {_FORMS}") from None
    return ((f"{place}, key {old!r}", [old, new]) for old, new in entries)


def _lines(text: str, place: str) -> Iterator[tuple[str, list[Any]]]:
    """The separator is that of a header, or else the first that cuts the most lines in two."""
    lines = {n: line.rstrip(" \t,;") for n, line in enumerate(text.splitlines(), 1)}
    lines = {n: line for n, line in lines.items() if line and (n, line) != (1, "sep=")}
    try:
        readings = [
            [
                next(csv.reader([line], delimiter=d, skipinitialspace=True))
                for line in lines.values()
            ]
            for d in "\t=;,"
        ]
    except csv.Error as error:
        raise UsageError(f"{place} cannot be read: {error}. {_FORMS}") from None
    places = [f"{place}, line {number:,}" for number in lines]
    for (first, *rows), names in product(filter(None, readings), _HEADERS):
        if set(names) <= set(header := [cell.strip().lower() for cell in first]):
            columns = [header.index(name) for name in names]
            pairs = ([cells[n] for n in columns if n < len(cells) <= len(header)] for cells in rows)
            return zip(places[1:], pairs, strict=True)
    best = max(readings, key=lambda rows: sum(len(cells) == 2 for cells in rows))
    return zip(places, best, strict=True)
