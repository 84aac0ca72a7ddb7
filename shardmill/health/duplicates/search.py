"""Joins matching pictures into groups, with a fixed number of comparisons for each picture.

The pictures are sorted by their keys several times, each time starting at another bit, and each is
compared with the few that follow it. Copies share most bits, so some order puts them side by side.
"""

from __future__ import annotations

import numpy as np

from shardmill.health.duplicates.likeness import WORDS, Likeness, Numbers

_STARTS = (0, 16, 32, 48)
_NEIGHBOURS = 4


def link(likeness: Likeness) -> Numbers:
    """Returns for each picture the lowest-numbered one that a chain of matches leads to."""
    roots = np.arange(likeness.keys.shape[1])
    pictures = likeness.searchable
    for word in range(WORDS):
        first, second = likeness.keys[word, pictures], likeness.keys[(word + 1) % WORDS, pictures]
        for start in _STARTS:
            key = first << start | second >> (64 - start) if start else first
            order = pictures[np.argsort(key, kind="stable")]
            for distance in range(1, _NEIGHBOURS + 1):
                ordered_roots = roots[order]
                apart = np.flatnonzero(ordered_roots[:-distance] != ordered_roots[distance:])
                these, those = order[apart], order[apart + distance]
                matched = likeness.match(these, those)
                roots = _join(roots, these[matched], those[matched])
    return roots


def _join(roots: Numbers, these: Numbers, those: Numbers) -> Numbers:
    """Union-find on many pairs at once. Every picture points straight at its root afterwards."""
    while (roots[these] != roots[those]).any():
        one, other = roots[these], roots[those]
        np.minimum.at(roots, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(above := roots[roots], roots):
            roots = above
    return roots


def keepers(likeness: Likeness, group: list[int]) -> dict[int, int]:
    """Returns the picture that stands in for each of a linked group, given best first.

    A chain of matches may end far from where it began, so each stand-in is matched directly.
    """
    if len(group) <= 2:
        return dict.fromkeys(group, group[0])
    kept: dict[int, int] = {}
    rest = np.array(group)
    while len(rest):
        best, rest = int(rest[0]), rest[1:]
        matched = likeness.match(np.full(len(rest), best), rest)
        kept.update(dict.fromkeys([best, *rest[matched].tolist()], best))
        rest = rest[~matched]
    return kept
