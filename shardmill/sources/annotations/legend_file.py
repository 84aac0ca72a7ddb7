"""A file that names the classes of masks: text, CSV, YAML or JSON, with ids, colours or both."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardmill.imaging.legend import with_legend
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.legend_table import has_header, table_entries
from shardmill.sources.annotations.yolo_config import load_yaml
from shardmill.sources.encoding import read_text
from shardmill.sources.paths.names import is_image_name, suffix_of, words
from shardmill.sources.tables.boxes.values import class_name, read_annotation
from shardmill.storage import Location

IGNORED = 255  # a mask's value for pixels that training ignores

_VOC_FILES = ("labelmap.txt", "class_names.txt")
_LEGEND_WORDS = frozenset({
    "class", "classes", "labelmap", "colors", "colours", "color", "colour", "colormap", "legend",
    "palette", "codes", "labels", "label", "dict", "names", "map", "to", "id", "ids", "seg", "rgb",
})  # fmt: skip
_LARGEST = 200_000  # bytes
_BETWEEN = r"""\s,;:|()\[\]"'"""
_NUMBER = re.compile(rf"(?<![^{_BETWEEN}])\d{{1,9}}(?![^{_BETWEEN}])")
_HEX = re.compile(r"#([0-9a-fA-F]{6})\b")


class _LegendClass(NamedTuple):
    name: str
    id: int | None = None
    colour: int | None = None

    @property
    def is_bare(self) -> bool:
        return self.id is None and self.colour is None


@dataclass
class Legend:
    """`ids` is by name, and `colours` by red << 16 | green << 8 | blue."""

    ids: dict[str, int] = field(default_factory=dict)
    colours: dict[int, int] = field(default_factory=dict)

    def applied(self, mask: Location) -> str | bytes:
        """Returns a mask that carries the class ids of its colours, or raises `Rejected`."""
        if not self.colours:
            return mask.path
        return with_legend(read_annotation(mask), {0: 0} | self.colours)


def may_be_legend(name: str) -> bool:
    stem, _, suffix = name.lower().rpartition(".")
    is_named = bool(words(stem)) and _LEGEND_WORDS.issuperset(words(stem))
    return suffix in ("yaml", "yml") or (is_named and suffix in ("txt", "csv", "tsv", "json"))


def read_legend(file: Location, options: SourceOptions, *, ids_last: bool = False) -> Legend:
    """Returns an empty legend for a file that is none.

    Of four numbers on a line that no header explains, the id is the first, unless `ids_last`.
    """
    legend, is_given = Legend(), bool(options.legend)
    if not is_given and ((info := file.info()) is None or info.size > _LARGEST):
        return legend
    entries, is_voc = list(_entries(file, options, ids_last)), file.name in _VOC_FILES
    if not (is_given or is_voc) and any(
        is_image_name(word) for e in entries for word in e.name.split()
    ):
        return legend
    if entries and all(entry.is_bare for entry in entries) and not is_voc:
        # Nothing says whether the first name is that of 0 or of 1, unless it is the background.
        if not is_given and entries[0].name.lower().strip("_") != "background":
            return legend
        entries = [_LegendClass(entry.name, number) for number, entry in enumerate(entries)]
    for name, number, colour in entries:
        if number is not None:
            legend.ids |= {name: number} if number <= IGNORED and name not in legend.ids else {}
        elif (number := {"background": 0, "ignore": IGNORED}.get(name.lower().strip("_"))) is None:
            number = legend.ids.setdefault(name, len(legend.ids) + 1)
        if colour is not None and number <= IGNORED:
            legend.colours[colour] = legend.ids.get(name, number)
    return legend


def _entries(file: Location, options: SourceOptions, ids_last: bool) -> Iterable[_LegendClass]:
    suffix = suffix_of(file.name)
    if suffix in ("yaml", "yml"):
        return _of_structure(load_yaml(file, options, strict=False), whole=bool(options.legend))
    text, stored = read_text(file, options.text_encoding), None
    if suffix != "json" and has_header(text):
        found = table_entries(file, options)
        return (
            _LegendClass(class_name(name), n, colour) for name, n, colour in found if (n or 0) >= 0
        )
    if suffix != "json":
        return _of_lines(text, ids_last)
    with suppress(ValueError, RecursionError):
        stored = json.loads(text)
    return _of_structure(stored, whole=True)


def _of_lines(text: str, ids_last: bool) -> list[_LegendClass]:
    """Reads lines of a name with its id, its colour or both."""
    filled = filter(None, map(str.strip, text.splitlines()))
    lines = [line for line in filled if not line.startswith(("#", "```")) or _HEX.match(line)]
    readings = [[_entry(line, kept, ids_last) for line in lines] for kept in (False, True)]
    # The 2 of `grade 2` belongs to the name, if without it two classes would be one.
    entries = max(readings, key=lambda entries: len({entry.name for entry in entries}))
    # Lines without a number above the first that has one are titles.
    start = next((place for place, entry in enumerate(entries) if not entry.is_bare), 0)
    return [entry for entry in entries[start:] if entry.name]


def _entry(line: str, keeps_number: bool, ids_last: bool) -> _LegendClass:
    """`keeps_number` leaves the name the number that follows it after a single space."""
    if voc := re.fullmatch(r"([^:]*):(?:(\d+),(\d+),(\d+))?:[^:]*:[^:]*", line):
        return _LegendClass(class_name(voc[1]), None, _colour(voc.groups()[1:]))
    spelt, rest = _HEX.search(line), _HEX.sub(" ", line)
    found = list(_NUMBER.finditer(rest))
    if len(found) in (2, 5) or (keeps_number and len(found) in (1, 4)):
        own = [m for m in found if re.search(r"[^\W\d] $", rest[: m.start()])][:1]
        found = [match for match in found if match not in own]
    for match in reversed(found):
        rest = rest[: match.start()] + " " + rest[match.end() :]
    numbers = [match[0] for match in found]
    if ids_last and len(numbers) == 4:
        numbers.insert(0, numbers.pop())
    colour = int(spelt[1], 16) if spelt else _colour(numbers[-3:])
    name = class_name(re.sub(rf"[{_BETWEEN}]+", " ", rest)) or (spelt[0].lower() if spelt else "")
    return _LegendClass(name, int(numbers[0]) if len(numbers) in (1, 4) else None, colour)


def _colour(values: Sequence[Any]) -> int | None:
    with suppress(ValueError, TypeError, OverflowError):
        return int.from_bytes(bytes(map(int, values))) if len(values) == 3 else None
    return None


def _of_structure(stored: Any, *, whole: bool) -> Iterator[_LegendClass]:
    """Reads names, alone or beside their ids or colours, under a key or as the `whole`."""
    if isinstance(stored, dict):
        keys = ("names", "classes", "labels", "categories")
        stored = next((stored[key] for key in keys if key in stored), stored if whole else None)
    items = stored.items() if isinstance(stored, dict) else ()
    for key, value in enumerate(stored) if isinstance(stored, list) else items:
        fields = value if isinstance(value, dict) else {}
        paint = fields.get("color", fields.get("colour", value))
        spelt = _HEX.fullmatch(paint) if isinstance(paint, str) else None
        colour = int(spelt[1], 16) if spelt else _colour(paint) if isinstance(paint, list) else None
        if isinstance(value, str) and not spelt and str(key).isdecimal():
            yield _LegendClass(class_name(value), int(key[:100]) if isinstance(key, str) else None)
        elif name := fields.get("name", fields.get("title", isinstance(key, str) and key)):
            number = str(fields.get("id", value))[:100]
            if colour is not None or number.isdecimal():
                yield _LegendClass(
                    class_name(name), int(number) if number.isdecimal() else None, colour
                )
