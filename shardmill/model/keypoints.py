"""What the keypoints of a dataset's objects are, and which trade places in a mirror."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean, listing

# COCO's visibilities. A point that is not labelled lies at 0, 0.
UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2
NO_POINT = (0.0, 0.0, float(UNLABELLED))

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_OTHER_SIDE = {"left": "right", "right": "left"}


@dataclass(frozen=True)
class Keypoints:
    """Every object has a point for each name. Points are numbered from 0.

    Attributes:
        mirrored: For each point, the one whose place it takes in a mirror. None if nothing says.
        skeleton: The pairs of points that are drawn joined.
    """

    names: tuple[str, ...]
    mirrored: tuple[int, ...] | None = None
    skeleton: tuple[tuple[int, int], ...] = ()

    def with_swaps(self, pairs: Iterable[tuple[str, str]]) -> Keypoints:
        """Returns these points with the pairs of `--swap-points`."""
        mirrored = list(range(len(self.names)))
        for pair in pairs:
            one, other = map(self._number, pair)
            if (mirrored[one], mirrored[other]) not in ((one, other), (other, one)):
                raise UsageError(f"--swap-points: {'='.join(pair)} has a point of another pair.")
            mirrored[one], mirrored[other] = other, one
        return replace(self, mirrored=tuple(mirrored))

    def _number(self, name: str) -> int:
        if name not in self.names:
            raise UsageError(
                f"--swap-points: there is no point {name!r}.{did_you_mean(name, self.names)} "
                f"The source has {listing(self.names, 20)}."
            )
        return self.names.index(name)


def mirrored_by_name(names: Sequence[str]) -> tuple[int, ...] | None:
    """Pairs `left_eye` with `right_eye`, or `LHip` with `RHip`.

    Returns None unless every name that has a side has its other, and some have.
    """
    words = [[word.lower() for word in _WORDS.findall(name)] for name in names]
    spelt = [tuple(_SIDES.get(word, word) for word in own) for own in words]
    numbers = {own: number for number, own in enumerate(spelt)}
    others = [tuple(_OTHER_SIDE.get(word, word) for word in own) for own in spelt]
    if len(numbers) < len(names) or not numbers.keys() >= set(others):
        return None
    return tuple(map(numbers.__getitem__, others)) if others != spelt or len(names) == 1 else None
