"""A picture's outline: its lowest spatial frequencies, which a small shift hardly changes.

The product of two outlines is `LENGTH` squared times their cosine.
"""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from shardmill.health.duplicates.similar.windows import Cells, Whole, window
from shardmill.imaging.perceptual import SIDE

Outlines = NDArray[np.float32]  # whole numbers, along the last axis

LENGTH = 84  # so that a product is below 2**13, however the terms were rounded
_TERMS = 7  # along each side
TERMS = _TERMS**2 - 1
# A view leaves out these shares at the top and bottom, and at the left and right. A picture is
# looked for in all its views among the `MIDDLE` ones of the others, which finds crops either way.
View = tuple[tuple[float, float], tuple[float, float]]
_SHIFTED = (0.025, 0.125), (0.125, 0.025)
VIEWS: tuple[View, ...] = (
    *(((cut, cut), (cut, cut)) for cut in (0.075, 0, 0.15)),
    *product(_SHIFTED, _SHIFTED),
)
MIDDLE = VIEWS[0]
_DOWN, _ACROSS = (axis.ravel()[1:] for axis in np.mgrid[:_TERMS, :_TERMS])
MIRROR = np.where(_ACROSS % 2, -1, 1).astype(np.float32)  # turns an outline into its mirror's
# Photos have most of their power in the very lowest terms, which would drown the others.
_WEIGHTS = np.rint(16 * np.hypot(_DOWN, _ACROSS) ** 0.7 * np.where(_DOWN * _ACROSS, 1, 0.7))
_BATCH = 2048


def outlines(cells: Cells, view: View = MIDDLE) -> Outlines:
    found = np.empty((len(cells), TERMS), np.float32)
    for start in range(0, len(cells), _BATCH):
        own = cells[start : start + _BATCH].reshape(-1, SIDE * SIDE)
        found[start : start + _BATCH] = normalized(own @ _basis(view))
    return found


def views(cells: Cells) -> Outlines:
    """Returns the outlines of each picture's `VIEWS`, and then those of its mirror's."""
    both = cells, cells[:, :, ::-1]
    return np.stack([outlines(own, view) for own in both for view in VIEWS], axis=1)


def normalized(terms: Whole) -> Outlines:
    terms = np.rint(terms * (4096 / np.maximum(np.abs(terms).max(axis=1, keepdims=True), 1)))
    lengths = np.sqrt(np.maximum(np.vecdot(terms, terms), 1))
    return np.asarray(np.rint(terms * (LENGTH / lengths[:, None])), np.float32)


@cache
def _basis(view: View) -> Whole:
    waves = np.rint(
        64 * np.cos(np.pi * (np.arange(SIDE) + 0.5) * np.arange(_TERMS)[:, None] / SIDE)
    )
    down, across = (waves @ window(*cuts, SIDE, 64) for cuts in view)
    return np.ascontiguousarray(np.kron(down, across)[1:].T * _WEIGHTS)
