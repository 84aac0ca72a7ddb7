"""From similar pairs to groups: each is one image and what matches it directly, never a chain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from shardmill.health.duplicates.likeness import Records
from shardmill.health.duplicates.lines import Copy, as_line


class SimilarGroups:
    """The similar pairs of a dataset, each under the image that is more worth keeping.

    Attributes:
        drops: The image that is kept for each id that `--dedupe similar` leaves out, beyond those
            that near matches do.
    """

    def __init__(
        self,
        pairs: Records,
        copies: Iterable[Copy],
        near_drops: Mapping[str, Copy],
        dedupe: str,
        *,
        within_splits: bool,
    ) -> None:
        """`copies` has every entry of the paired pictures. `near_drops` is like `drops`."""
        self._near_drops, self._within_splits = near_drops, within_splits
        # The first of a picture's entries in each split stands for the others there.
        self._same: dict[int, dict[str, list[Copy]]] = defaultdict(lambda: defaultdict(list))
        for copy in sorted(copies):
            self._same[copy.picture][copy.split].append(copy)
        self._scores: dict[Copy, dict[Copy, float]] = defaultdict(dict)
        for one, other, score in zip(
            *(pairs[n].tolist() for n in pairs.dtype.names or ()), strict=True
        ):
            for these, those in product(self._same[one].values(), self._same[other].values()):
                better, worse = sorted((these[0], those[0]))
                if self._is_wanted(better, worse) and self._is_news(better, worse, dedupe):
                    scores = self._scores[better]
                    scores[worse] = max(round(score, 3), scores.get(worse, 0))
        self.drops = self._drops() if dedupe == "similar" else {}

    def _is_wanted(self, one: Copy, other: Copy) -> bool:
        return one != other and (self._within_splits or one.split != other.split)

    def _is_news(self, one: Copy, other: Copy, dedupe: str) -> bool:
        """A near group lists its own pairs, unless `--dedupe` has dealt with it and left both."""
        left = one.id not in self._near_drops and other.id not in self._near_drops
        return one.root != other.root or (left and dedupe in ("near", "similar"))

    def _drops(self) -> dict[str, Copy]:
        stored = (
            sorted(self._near_drops.get(copy.id, copy) for copy in (better, worse))
            for better, scores in self._scores.items()
            for worse in scores
        )
        drops: dict[str, Copy] = {}
        for better, worse in sorted(stored):
            if better.id not in drops and self._is_wanted(better, worse):
                drops.setdefault(worse.id, better)
        return drops

    def lines(self) -> Iterator[dict[str, Any]]:
        """Yields the groups, the surest first."""
        dropped = self._near_drops.keys() | self.drops.keys()
        for first in sorted(
            self._scores, key=lambda copy: (-max(self._scores[copy].values()), copy)
        ):
            others = sorted(self._scores[first].items(), key=lambda pair: (-pair[1], pair[0]))
            line = as_line("similar", [first, *(copy for copy, _ in others)], dropped)
            yield line | {"score": others[0][1], "scores": [1.0, *(score for _, score in others)]}

    def leaks(self) -> int:
        """Counts the stored images that have a stored, similar one in a later split."""

        def stored(copy: Copy) -> int:
            same = self._same[copy.picture][copy.split]
            return sum(c.id not in self._near_drops and c.id not in self.drops for c in same)

        return sum(
            stored(first)
            for first, others in self._scores.items()
            if any(other.split != first.split and stored(other) for other in others)
        )
