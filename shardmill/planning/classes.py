"""Deciding what the labels are, and giving each class an id that it keeps."""

from __future__ import annotations

import heapq
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.progress import Reporter
from shardmill.model.summaries import Summary
from shardmill.model.text import listing
from shardmill.records.features import LabelKind
from shardmill.sources.base import OpenedSource
from shardmill.sources.tables.cells import NOT_AVAILABLE
from shardmill.versions.metadata import Metadata

MAX_NUMBERED = 100_000
_MOST_PAIRS = 100
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def is_number(label: str) -> bool:
    return _NUMBER.fullmatch(label) is not None


@dataclass
class SeenLabels(Summary):
    """The distinct labels of a source, short of the millions that a regression target has.

    `fractions` are kept apart where they would make the labels one.
    """

    names: set[str] = field(default_factory=set)
    fractions: set[str] = field(default_factory=set)

    def add(self, labels: Iterable[str], label_type: str | None) -> None:
        for name in labels:
            if name in self.names:
                continue
            if label_type == "class" or not (label_type or is_fraction(name)):
                self.names.add(name)
            elif len(self.fractions) < MAX_NUMBERED:
                self.fractions.add(name)

    def merge(self, other: Self) -> None:
        super().merge(other)
        if len(self.fractions) > MAX_NUMBERED:
            self.fractions = set(heapq.nsmallest(MAX_NUMBERED, self.fractions))


def is_fraction(label: str) -> bool:
    return is_number(label) and not float(label).is_integer()


def label_kind(
    source: OpenedSource, seen: SeenLabels, *, multi_label: bool, previous: Metadata | None
) -> LabelKind:
    """Returns what a record's own label is. Boxes carry labels of their own."""
    unlabelled = not (seen.names or seen.fractions)
    if source.has_boxes or (unlabelled and (source.has_masks or not source.has_images)):
        return "none"
    if multi_label:
        return "multi"
    if source.label_type is not None:
        return "float" if source.label_type == "float" else "class"
    words = sorted(name for name in seen.names if not is_number(name))
    if not words:
        if seen.fractions and previous is not None and previous.classes:
            fractions = sorted(seen.fractions)
            raise UsageError(
                f"The labels of {previous.version} are classes, but now some have a fraction: "
                f"{listing(fractions, 3)}. Correct them, or pass --column-type COLUMN=float if the "
                "label has become a regression target."
            )
        _check_spellings(seen.fractions)
        was_float = previous is not None and previous.features.label_kind == "float"
        return "float" if seen.fractions or (was_float and seen.names) else "class"
    if len(seen.fractions) > max(10, len(words)):
        raise UsageError(
            f"Most labels are decimal numbers, but some are not: {listing(map(repr, words), 3)}. "
            "Pass --column-type COLUMN=float for a regression target, which rejects those rows, or "
            "--column-type COLUMN=bytes if every value is a class."
        )
    return "class"


def _check_spellings(fractions: set[str]) -> None:
    """Refuses to make one number of two labels, such as the sections 1.1 and 1.10."""
    first: dict[float, str] = {}
    for label in sorted(fractions):
        if (other := first.setdefault(float(label), label)) != label:
            raise UsageError(
                f"The labels {other} and {label} are one number. If they are two classes, pass "
                "--column-type COLUMN=bytes; for a regression target, --column-type COLUMN=float."
            )


@dataclass(frozen=True)
class Classes:
    """A version's classes.

    Attributes:
        numbered: Whether whole-number labels keep their value, in later versions too.
        aliases: The name that `--labels` gives to each label of a source that has only numbers.
    """

    label_map: LabelMap
    numbered: bool = False
    aliases: dict[str, str] = field(default_factory=dict)


def choose_classes(
    seen: Collection[str],
    source: OpenedSource,
    given: tuple[str, ...] | None,
    previous: Metadata | None,
    reporter: Reporter,
) -> Classes:
    """Returns the classes: as `given`, else the last version's with new ones appended."""
    detection = source.has_boxes
    if previous is not None and (previous.task == "detect") != detection:
        previous = None
    ids = dict(previous.label_map.ids) if previous else {}
    _warn_of_lookalikes(seen, {*ids, *(given or ())}, reporter)
    if given is not None:
        label_map = _given_classes(given, detection=detection)
        if moved := [name for name, n in ids.items() if label_map.ids.get(name, n) != n]:
            reporter.warn(
                f"--labels gives {listing(moved)} other ids than the last version did. "
                "Models trained on that version will mistake them."
            )
        aliases = _names_for_numbers(seen, source, label_map)
        if aliases:
            named = (f"{number} is {name}" for number, name in aliases.items())
            reporter.say(f"The labels are numbers, which --labels names: {listing(named, 3)}")
        return Classes(label_map, aliases=aliases)

    if source.classes is not None:
        wanted, numbered = source.classes.ids, False
    else:
        numbered = previous.numbered_classes if previous and ids else _all_numbered(seen)
        wanted = _own_values(seen, ids, detection=detection) if numbered else {}
        _warn_of_no_values(seen, ids, reporter)
    taken = set(ids.values())
    for name, number in wanted.items():
        if name not in ids and number not in taken:
            ids[name] = number
            taken.add(number)
    first_free = max(ids.values(), default=0 if detection else -1) + 1
    new = sorted({*seen, *wanted} - ids.keys())
    ids |= {name: number for number, name in enumerate(new, first_free)}
    if moved := [f"{name} (id {ids[name]})" for name, n in wanted.items() if ids[name] != n]:
        reporter.warn(
            f"Classes keep the ids of earlier versions, so {listing(moved)} cannot have the id "
            "that the source gives. Build into a new OUTPUT to take the source's ids."
        )
    return Classes(LabelMap.from_ids(ids, detection=detection), numbered)


def aliases_for(
    labels: Collection[str], source: OpenedSource, given: tuple[str, ...] | None
) -> dict[str, str]:
    """Returns the names that `--labels` would give to the numbers among these labels."""
    if given is not None and set(given).isdisjoint(labels):
        classes = _given_classes(given, detection=source.has_boxes)
        lines = len(classes.names)
        numbers = [name for name in labels if _value(name) in range(lines)]
        with suppress(UsageError):  # `choose_classes` raises it, if it holds of those that stay
            return _names_for_numbers(numbers, source, classes)
    return {}


def _names_for_numbers(
    seen: Collection[str], source: OpenedSource, given: LabelMap
) -> dict[str, str]:
    if not seen or not given.ids.keys().isdisjoint(seen):
        return {}
    if _all_numbered(seen):
        ids = (
            source.classes.ids
            if source.classes
            else _own_values(seen, {}, detection=source.has_boxes)
        )
        if all(ids.get(label, len(given.names)) < len(given.names) for label in seen):
            return {label: given.names[ids[label]] for label in sorted(seen, key=int)}
    raise UsageError(
        f"None of the source's labels ({listing(sorted(seen), 5)}) is among those of --labels "
        f"({listing(given.ids, 5)}). Spell them alike. If the labels are numbers, --labels must "
        "have a line for each, starting with class 0."
    )


def _value(name: str) -> int | None:
    whole = name.isascii() and name.isdecimal() and len(name) < 20
    return int(name) if whole and int(name) < MAX_NUMBERED else None


def _all_numbered(names: Collection[str]) -> bool:
    values = {_value(name) for name in names}
    return None not in values and len(values) == len(names) > 0


def _own_values(names: Iterable[str], ids: dict[str, int], *, detection: bool) -> dict[str, int]:
    values = {name: value for name in sorted(names) if (value := _value(name)) is not None}
    if not detection:
        return values
    # Boxes count from 1, so labels that the first version counted from 0 all move up.
    shifted = ids.get("0") == 1 if ids else 0 in values.values()
    return {name: value + shifted for name, value in values.items() if value + shifted > 0}


def _given_classes(names: tuple[str, ...], *, detection: bool) -> LabelMap:
    if detection and names[0].lower().strip("_") == "background":
        names = names[1:]
    ids = {name: number for number, name in enumerate(names, int(detection))}
    return LabelMap.from_ids(ids, detection=detection)


def _warn_of_lookalikes(names: Iterable[str], classes: Collection[str], reporter: Reporter) -> None:
    """The spelling that it offers to keep is that of a class already, or else the plainest."""
    alike = defaultdict(list)
    for name in sorted(names):
        alike["".join(name.casefold().split())].append(name)
    if not (groups := [group for group in alike.values() if len(group) > 1]):
        return
    pairs = []
    for group in groups:
        best = min(group, key=lambda n: (n not in classes, n != " ".join(n.lower().split())))
        pairs += [f"{name}={best}" for name in group if name != best]
    more = ", and so on" * (len(pairs) > _MOST_PAIRS)
    reporter.warn(
        f"Some labels differ only by case or spaces, and are separate classes: "
        f"{listing((' and '.join(map(repr, group)) for group in groups), 5)}. If they are the "
        f"same, pass --map-labels {shlex.quote(','.join(pairs[:_MOST_PAIRS]))}{more}"
    )


def _warn_of_no_values(
    names: Collection[str], classes: Collection[str], reporter: Reporter
) -> None:
    """Among words, `NA` or `none` is as good a class as any."""
    empty = {name for name in names if name.lower() in NOT_AVAILABLE}
    new, others = sorted(empty.difference(classes)), set(names) - empty
    if new and others and all(map(is_number, others)):
        reporter.warn(
            f"The labels are numbers apart from {listing(map(repr, new))}, which is taken as a "
            "class. If it means no label, empty those cells, or leave the rows out with "
            f"--drop-labels={shlex.quote(','.join(new))}"
        )
