"""Keypoints as annotation files give them, and one list of names for all classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.keypoints import (
    HIDDEN,
    NO_POINT,
    UNLABELLED,
    VISIBLE,
    Keypoints,
    mirrored_by_name,
)
from shardmill.sources.tables.boxes.values import class_name

MOST_POINTS = 10_000


def points_of(values: Sequence[float], width: int = 3) -> list[float]:
    """Returns x, y and visibility for each point of `width` values. Raises `ValueError`.

    Without a visibility, a point at 0, 0 or at a negative place is not labelled.
    """
    if len(values) % width:
        raise ValueError(f"its keypoints are {len(values)} values, and not {width} for each")
    points: list[float] = []
    for start in range(0, len(values), width):
        x, y, *stated = values[start : start + width]
        seen = stated[0] if stated else VISIBLE if min(x, y) >= 0 < max(x, y) else UNLABELLED
        if seen not in (UNLABELLED, HIDDEN, VISIBLE):
            raise ValueError(f"a keypoint has the visibility {seen:g}, which is not 0, 1 or 2")
        points += NO_POINT if seen == UNLABELLED else (x, y, float(seen))
    return points


def named_points(names: Any, skeleton: Any = None) -> Keypoints | None:
    """Returns the points of one class, from a list of names and COCO's pairs of their numbers."""
    if not (names and isinstance(names, list)):
        return None
    own, seen = [], Counter[str]()
    for place, name in enumerate(names):
        name = class_name(name) or str(place)
        seen[name] += 1
        own.append(name if seen[name] == 1 else f"{name} ({place})")
    pairs = [
        pair
        for pair in (skeleton if isinstance(skeleton, list) else ())
        if isinstance(pair, list) and [type(end) for end in pair] == [int, int]
    ]
    first = 0 if any(0 in pair for pair in pairs) else 1  # COCO counts from 1, and some tools not
    ends = [(one - first, other - first) for one, other in pairs]
    return Keypoints(tuple(own), None, tuple(e for e in ends if 0 <= min(e) <= max(e) < len(own)))


def numbered_points(count: int) -> Keypoints:
    return Keypoints(tuple(map(str, range(count))))


def joined_points(classes: Iterable[Keypoints]) -> Keypoints:
    """Returns the points of all classes. Those that share a name are one."""
    numbers: dict[str, int] = {}
    skeleton: dict[tuple[int, int], None] = {}
    for own in classes:
        places = [numbers.setdefault(name, len(numbers)) for name in own.names]
        skeleton |= {(places[one], places[other]): None for one, other in own.skeleton}
    if len(numbers) > MOST_POINTS:
        raise UsageError(
            f"The classes have {len(numbers):,} keypoints in all, and a record holds at most "
            f"{MOST_POINTS:,} for each object. Build fewer classes at once."
        )
    return Keypoints(tuple(numbers), mirrored_by_name(list(numbers)), tuple(skeleton))


def among_all(points: Sequence[float], own: Sequence[str], every: Keypoints) -> tuple[float, ...]:
    """Returns an object's points, named `own`, in the dataset's order. Raises `ValueError`."""
    if points and len(points) != 3 * len(own):
        raise ValueError(f"it has {len(points) // 3} keypoints, and its class has {len(own)}")
    by_name = {name: points[3 * n : 3 * n + 3] for n, name in enumerate(own)}
    return tuple(value for name in every.names for value in by_name.get(name) or NO_POINT)
