"""The statistics, shaped for the report's tables and histograms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from shardmill.versions.metadata import Metadata

MOST_CLASSES = 1_000
RARE_COUNT = 5  # a class is rare with fewer than this, or under a tenth of the median class


@dataclass(frozen=True)
class ClassRow:
    """`counts` is by split: of records, or of boxes in a detection dataset."""

    name: str
    id: int | None
    counts: dict[str, int]
    total: int
    rare: bool


@dataclass(frozen=True)
class Histogram:
    """`bars` holds a label, a longer description and a count for each."""

    title: str
    unit: str
    bars: list[tuple[str, str, int]]


def class_rows(metadata: Metadata) -> list[ClassRow]:
    """Returns every class, the largest first. Empty where the index counts none, as for masks."""
    by_split: dict[str, dict[str, int]] = metadata.statistics.get("classes", {})
    if not any(by_split.values()):
        return []
    ids = metadata.label_map.ids
    names = dict.fromkeys([*ids, *(name for counts in by_split.values() for name in counts)])
    counts = {name: {split: by_split[split].get(name, 0) for split in by_split} for name in names}
    totals = {name: sum(counts[name].values()) for name in names}
    enough = max(RARE_COUNT, median(filter(None, totals.values())) / 10)
    return [
        ClassRow(name, ids.get(name), counts[name], totals[name], 0 < totals[name] < enough)
        for name in sorted(names, key=lambda name: -totals[name])
    ]


def shown_classes(rows: list[ClassRow]) -> list[ClassRow]:
    """Returns the classes with examples; of too many, the largest and the smallest."""
    rows = [row for row in rows if row.total]
    half = MOST_CLASSES // 2
    return rows if len(rows) <= MOST_CLASSES else rows[:half] + rows[-half:]


def histograms(statistics: Mapping[str, Any]) -> list[Histogram]:
    found = []
    if target := statistics.get("target"):
        found.append(_histogram("Target", "records by value", target["histogram"], "{:.3g}".format))
    if sources := statistics.get("sources"):
        found += [
            _histogram("Shorter side", "source images, by pixels", sources["shorter_side"]),
            _histogram("Aspect ratio", "source images, by width / height", sources["aspect_ratio"]),
        ]
    if boxes := statistics.get("boxes"):
        found += [
            _histogram("Boxes in an image", "images, by their boxes", boxes["per_image"]),
            _histogram("Box size", "boxes, by the root of their stored area", boxes["side"]),
        ]
    return found


def _histogram(
    title: str, unit: str, bins: list[dict[str, Any]], spell: Callable[[float], str] = str
) -> Histogram:
    bars = []
    for one in bins:
        start = spell(one["from"])
        end = "or more" if one["below"] is None else f"to under {spell(one['below'])}"
        bars.append((start, f"{start} {end}", one["count"]))
    return Histogram(title, unit, bars)
