"""Which of a picture's nearest neighbours are the same shot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardmill.health.duplicates.likeness import Flags
from shardmill.health.duplicates.similar.alignment import Scores, compare
from shardmill.health.duplicates.similar.neighbours import (
    MOST_NEIGHBOURS,
    NEIGHBOURS,
    Clusters,
    Neighbours,
    Numbers,
)
from shardmill.health.duplicates.similar.outlines import LENGTH, outlines, views
from shardmill.health.duplicates.similar.windows import Cells
from shardmill.processes.workers import report_progress

_BATCH = 2048
# Only where one of the nearest few may be a match are the other neighbours aligned.
# Those few have outlines much nearer than the farthest's, or are the nearest in a picture's region.
_FIRST, _SHARE_OF_FARTHEST = 3, 0.75
_NEAR_ENOUGH, _TOO_FAR = 0.1, 0.45  # cosine distances
_LEAST_SCORE = 0.68
_LEAST_BUSY = 0.5
# Digits, or one kind of product on white, all agree well with each other. So a match must leave
# no more than this share of the disagreement that an ordinary neighbour leaves, and less
# where it is partly plain.
_SHARE_OF_ORDINARY = 0.36
_ORDINARY = 7  # the place of that neighbour, by score
# Pictures with no plain part do not agree better by chance. Such neighbours are frames of a burst.
_ALL_BUSY, _MOST_ORDINARY_IF_BUSY = 0.95, 0.6
_CROWD = 2  # a picture with so many matches is aligned with the further neighbours too


class Matches(NamedTuple):
    sought: Numbers
    members: Numbers
    scores: Scores


def find_matches(sought: Cells, members: Cells, own: Numbers, at_home: Flags) -> Iterator[Matches]:
    """Yields pairs of places in `sought` and `members`. `own` has each one's place there, or -1.

    The members are in a random order, which must be the same for the same set. `at_home` says
    which pictures belong to the members' region.
    """
    clusters = Clusters(outlines(members))
    for start in range(0, len(sought), _BATCH):
        some = slice(start, start + _BATCH)
        near = clusters.nearest(views(sought[some]), own[some])
        scores = _scores(sought[some], members, near, at_home[some])
        rows, ranks = np.nonzero(scores)
        yield Matches(start + rows, near.members[rows, ranks], scores[rows, ranks])
        report_progress(len(scores))


def _scores(sought: Cells, members: Cells, near: Neighbours, at_home: Flags) -> Scores:
    """Returns the score of each neighbour that is a match, else 0."""
    scores, busy = np.zeros((2, *near.members.shape))
    away, usual = 1 - near.products / LENGTH**2, np.arange(MOST_NEIGHBOURS) < NEIGHBOURS
    first = away <= np.maximum(_SHARE_OF_FARTHEST * away[:, NEIGHBOURS - 1, None], _NEAR_ENOUGH)
    first[at_home, 0], first[:, _FIRST:] = True, False
    first &= away <= _TOO_FAR

    def align(wanted: Flags) -> None:
        rows, ranks = places = np.nonzero(wanted & (near.members >= 0))
        pairs = sought[rows], members[near.members[rows, ranks]], near.views[rows, ranks]
        scores[places], busy[places] = compare(*pairs)

    align(first)
    align(usual & ~first & _may_match(scores, busy).any(axis=1, keepdims=True))
    matched = _matches(scores, busy, scores)
    # A picture's copies crowd out its further ones, and are no measure of what is ordinary.
    crowded, others = matched.sum(axis=1) >= _CROWD, np.zeros_like(matched)
    own = near.members[crowded]
    others[crowded] = ~((own[:, :, None] == own[:, None]) & matched[crowded][:, None]).any(axis=2)
    align(others & ~usual)
    return np.where(matched | (others & _matches(scores, busy, scores * others)), scores, 0)


def _may_match(scores: Scores, busy: Scores) -> Flags:
    return (scores >= _LEAST_SCORE) & (busy >= _LEAST_BUSY)


def _matches(scores: Scores, busy: Scores, others: Scores) -> Flags:
    """Returns which scores stand out from the ordinary one among each picture's `others`."""
    ordinary = np.sort(others, axis=1)[:, -_ORDINARY, None]
    ordinary = ordinary.clip(0, np.where(busy >= _ALL_BUSY, _MOST_ORDINARY_IF_BUSY, 1))
    return _may_match(scores, busy) & (1 - scores <= _SHARE_OF_ORDINARY * busy * (1 - ordinary))
