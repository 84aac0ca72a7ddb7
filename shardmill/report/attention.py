"""What the report opens with: the things to look into, the gravest first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from shardmill.health.statistics import TINY_SIDE
from shardmill.model.text import count, listing
from shardmill.report.charts import ClassRow
from shardmill.versions.metadata import Metadata

Level = Literal["serious", "warning", "note"]
_LEVELS = ("serious", "warning", "note")
_MOST_WARNINGS = 20
_CHANGES = {
    **{kind: kind for kind in ("added", "removed", "edited", "relabelled")},
    "moved": "moved to another split",
}


@dataclass(frozen=True)
class Notice:
    """`section` is the anchor of the part of the page that has more."""

    level: Level
    title: str
    detail: str = ""
    section: str = ""


def notices(metadata: Metadata, classes: list[ClassRow]) -> list[Notice]:
    found = [
        *_duplicates(metadata.duplicates),
        *_losses(metadata),
        *_classes(classes, "box" if metadata.task == "detect" else "record"),
        *_pictures(metadata),
        *(Notice("warning", "", warning) for warning in metadata.warnings[:_MOST_WARNINGS]),
        *_changes(metadata),
    ]
    return sorted(found, key=lambda notice: _LEVELS.index(notice.level))


def _tally(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return listing((f"{number:,} {name.replace('_', ' ')}" for name, number in ranked), 5) + "."


def _duplicates(counts: Mapping[str, int]) -> Iterator[Notice]:
    dropped = counts.get("dropped", 0)
    if leaks := counts.get("leaks"):
        title = f"{count(leaks, 'image leaks', 'images leak')} between splits"
        detail = "Scores will look better than they are. --dedupe near keeps the evaluation copy."
        yield Notice("serious", title, detail, "duplicates")
    if conflicts := counts.get("label_conflicts"):
        title = f"{count(conflicts, 'picture')} with conflicting labels"
        yield Notice("serious", title, "Copies of one picture disagree on its label.", "duplicates")
    if groups := counts.get("groups"):
        detail = f"{counts.get('exact', 0):,} exact and {counts.get('near', 0):,} near. "
        detail += f"{count(dropped, 'copy', 'copies')} left out." if dropped else "All are stored."
        yield Notice("note", f"{count(groups, 'group')} of duplicates", detail, "duplicates")


def _losses(metadata: Metadata) -> Iterator[Notice]:
    if rejected := sum(metadata.faults.values()):
        title = f"{rejected:,} of {count(metadata.rows, 'row')} rejected"
        yield Notice("warning", title, _tally(metadata.faults), "rejections")
    if problems := sum(metadata.annotation_problems.values()):
        title = count(problems, "annotation problem")
        yield Notice("warning", title, _tally(metadata.annotation_problems), "annotations")


def _classes(classes: list[ClassRow], noun: str) -> Iterator[Notice]:
    if rare := [row for row in reversed(classes) if row.rare]:
        names = listing((f"{row.name} ({row.total:,})" for row in rare), 6)
        yield Notice("warning", count(len(rare), "rare class", "rare classes"), names, "classes")
    if empty := [row.name for row in classes if not row.total]:
        title = f"{count(len(empty), 'class', 'classes')} with no {noun}"
        yield Notice("note", title, listing(empty, 6), "classes")


def _pictures(metadata: Metadata) -> Iterator[Notice]:
    if blank := metadata.statistics.get("blank"):
        yield Notice("warning", count(blank, "blank image"), "One flat colour, or nearly.", "odd")
    # Where most are tiny, as digits are, that is what the dataset is.
    if 0 < (tiny := metadata.statistics.get("tiny", 0)) < metadata.written / 2:
        detail = f"A side is under {TINY_SIDE} pixels. --min-size {TINY_SIDE} rejects them."
        yield Notice("warning", count(tiny, "tiny image"), detail, "odd")


def _changes(metadata: Metadata) -> Iterator[Notice]:
    if not (changes := metadata.changes):
        return
    counts = {words: changes[kind] for kind, words in _CHANGES.items() if changes.get(kind)}
    detail = _tally(counts) if counts else "The rows are the same."
    if added := changes.get("classes_added"):
        detail += f" New classes: {listing(added, 6)}."
    yield Notice("note", f"Since {changes['since']}", detail)
