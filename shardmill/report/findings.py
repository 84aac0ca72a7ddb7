"""The first few rejections, annotation problems, copies and poor images, from their files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from shardmill.health.quality import ISSUES
from shardmill.model.annotations import Fault
from shardmill.model.rejections import REMEDIES
from shardmill.versions import layout
from shardmill.versions.version import Version

_EXAMPLES = 5
_GROUPS = 12
_MEMBERS = 4
_SIMILAR_PAIRS = 18
_POOR_IMAGES = 8  # of each issue
_MOST_LINES = 50_000  # looked through for examples; the counts come from the metadata

_OUTCOMES = {
    Fault.CLIPPED: "The box passed the edge of its image, and was cut to it.",
    Fault.INVERTED: "The box ends before it starts, and was dropped. Check the order of corners.",
    Fault.EMPTY: "The box has no area, and was dropped. It is often a stray click.",
    Fault.OUTSIDE: "The box lies outside its image, and was dropped.",
    Fault.CROPPED_AWAY: "The crop left nothing of the box. --fit pad keeps the whole image.",
    Fault.MALFORMED: "The annotation cannot be read, and was dropped. Correct it.",
    Fault.REPEATED: "It is listed twice, and was kept once.",
    Fault.UNKNOWN_CLASS: "The box was dropped. Correct its class, or add that to the classes.",
    Fault.NO_IMAGE: "The annotation has no image. Restore the image or remove the annotation.",
    Fault.NOT_LISTED: "The image was left out. Annotate it, or add it to a split's list.",
    Fault.SIZE_MISMATCH: "The annotation states another size than the image has. Check its boxes.",
}


@dataclass(frozen=True)
class Cause:
    """One reason or problem. An example is an id and its detail."""

    code: str
    count: int
    remedy: str
    examples: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Pictured:
    id: str
    split: str
    label: str
    dropped: bool


@dataclass(frozen=True)
class Group:
    """`members` are the first few of `size` copies. Only a similar pair has a `score`."""

    kind: str
    size: int
    leaks: bool
    label_conflict: bool
    members: list[Pictured]
    score: float = 0


def rejections(version: Version) -> list[Cause]:
    return _causes(version, layout.REJECTS, "reason", version.metadata.rejections, REMEDIES)


def annotation_problems(version: Version) -> list[Cause]:
    counts = version.metadata.annotation_problems
    return _causes(version, layout.PROBLEMS, "problem", counts, _OUTCOMES)


def _causes(
    version: Version, file: str, key: str, counts: Mapping[str, int], remedies: Mapping[Any, str]
) -> list[Cause]:
    causes = {code: Cause(code, n, remedies.get(code, "")) for code, n in counts.items() if n}
    wanted = sum(min(cause.count, _EXAMPLES) for cause in causes.values())
    for line in islice(version.lines(file), _MOST_LINES if wanted else 0):
        cause = causes.get(line[key])
        if cause and len(cause.examples) < _EXAMPLES:
            cause.examples.append((line["id"], line["detail"]))
            if not (wanted := wanted - 1):
                break
    return sorted(causes.values(), key=lambda cause: (-cause.count, cause.code))


def duplicate_groups(version: Version) -> list[Group]:
    """Returns the groups that matter most: leaks, then label conflicts."""
    first: defaultdict[tuple[bool, bool], list[Group]] = defaultdict(list)
    for line in islice(version.lines(layout.DUPLICATES), _MOST_LINES):
        if line["kind"] == "similar":  # these come last
            break
        if len(alike := first[line["crosses_splits"], line["label_conflict"]]) < _GROUPS:
            alike.append(_group(line))
    return [group for flags in sorted(first, reverse=True) for group in first[flags]][:_GROUPS]


def similar_pairs(version: Version) -> list[Group]:
    """Returns the best pair of each of the surest groups."""
    lines = (line for line in version.lines(layout.DUPLICATES) if line["kind"] == "similar")
    pairs = []
    for line in islice(lines, min(_SIMILAR_PAIRS, version.metadata.duplicates.get("similar", 0))):
        one, other = members = _members(line)[:2]
        conflict = bool(one.label and other.label) and one.label != other.label
        pairs.append(
            Group("similar", 2, one.split != other.split, conflict, members, line["score"])
        )
    return pairs


def poor_images(version: Version) -> dict[str, list[tuple[str, float]]]:
    """Returns the ids and scores of the worst images of each issue that some have."""
    counts = version.metadata.quality
    worst: dict[str, list[tuple[str, float]]] = {issue: [] for issue in ISSUES if counts.get(issue)}
    for line in islice(version.lines(layout.QUALITY), _MOST_LINES):
        if len(images := worst[line["issue"]]) < _POOR_IMAGES:
            images.append((line["id"], line["score"]))
    return worst


def _members(line: dict[str, Any]) -> list[Pictured]:
    dropped = set(line["dropped"])
    return [
        Pictured(id, split, ", ".join(labels), id in dropped)
        for id, split, labels in zip(line["ids"], line["splits"], line["labels"], strict=True)
    ]


def _group(line: dict[str, Any]) -> Group:
    members = _members(line)
    # Of many copies, show those that differ in split or label, and the one that was kept.
    members.sort(key=lambda member: member.dropped)
    distinct = {(member.split, member.label): member for member in reversed(members)}
    members.sort(key=lambda member: distinct[member.split, member.label] is not member)
    flags = line["crosses_splits"], line["label_conflict"]
    return Group(line["kind"], len(members), *flags, members[:_MEMBERS])
