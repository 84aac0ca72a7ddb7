"""Laying one picture over another, and scoring how well their details then agree."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.health.duplicates.similar.outlines import MIDDLE, VIEWS
from shardmill.health.duplicates.similar.windows import Cells, Whole, scaled_to, window
from shardmill.imaging.perceptual import SIDE

Numbers = NDArray[np.intp]
Scores = NDArray[np.float64]

# Along each axis, each end of one picture may lie so many steps of 2.5% inside the other's.
_STEP, _STEPS = 0.025, 6
_SAMPLES = 13
_BORDER = 0.04  # of what the two share, left out for frames and for the filter's reach
_UNIT = 128
_PASSES = 4
_BATCH = 128  # small enough to stay in the processor's cache
# A detail of so many levels counts half as much as the strongest could, so that faint texture has
# a say beside an object's outline.
_COARSE_KNEE, _STEP_KNEE, _CORNER_KNEE = 12, 2, 1
_PLAIN = 3  # levels, summed over the steps between four cells


class Agreement(NamedTuple):
    """The correlation of two pictures' details, and the share of them that is not plain."""

    score: Scores
    busy: Scores


class _Overlaps(NamedTuple):
    """Each way that two pictures can overlap along an axis."""

    one: Whole
    other: Whole
    products: tuple[Whole, Whole, Whole]  # of `one` and `other`, and of each with itself
    of_views: Numbers


def compare(one: Cells, other: Cells, views: Numbers) -> Agreement:
    """Aligns pairs, starting from the view of `one` that was nearest to the other's outline."""
    mirrored, views = np.divmod(views, len(VIEWS))
    one = np.where(mirrored[:, None, None], one[:, :, ::-1], one)
    found = np.empty((2, len(one)))
    for start in range(0, len(one), _BATCH):
        some = slice(start, start + _BATCH)
        found[:, some] = _agreement(*_aligned(one[some], other[some], views[some]))
    return Agreement(*found)


@cache
def _overlaps() -> _Overlaps:
    steps = np.arange(-_STEPS, _STEPS + 1)
    ends = np.array([(start, end) for start in steps for end in steps if abs(start + end) <= 10])
    weights = []
    for cut in (np.maximum(ends, 0) * _STEP, np.maximum(-ends, 0) * _STEP):
        cut += _BORDER * (1 - cut.sum(axis=1, keepdims=True))
        weights.append(window(cut[:, 0], cut[:, 1], _SAMPLES, _UNIT))
    one, other = weights
    products = _product(one, other).T, _product(one, one).T, _product(other, other).T
    cuts = np.subtract(VIEWS, MIDDLE)[:, :, None]
    return _Overlaps(one, other, products, np.abs(ends * _STEP - cuts).sum(axis=3).argmin(axis=2))


def _product(one: Whole, other: Whole) -> Whole:
    return (one.mT @ other).reshape(len(one), -1)


def _aligned(one: Cells, other: Cells, views: Numbers) -> tuple[Whole, Whole]:
    """Returns what the two share. Each pass tries every overlap along one axis."""
    overlaps, a, b = _overlaps(), _coarse(one), _coarse(other)
    down, across = overlaps.of_views[views].T
    for _ in range(_PASSES):
        u, v = overlaps.one[down] @ a, overlaps.other[down] @ b
        pairs = zip(((u, v), (u, u), (v, v)), overlaps.products, strict=True)
        uv, uu, vv = (_product(*two) @ weights for two, weights in pairs)
        across = (uv / np.sqrt(uu * vv + 1)).argmax(axis=1)
        a, b, across, down = a.mT, b.mT, down, across
    return (
        overlaps.one[down] @ one.astype(float) @ overlaps.one[across].mT,
        overlaps.other[down] @ other.astype(float) @ overlaps.other[across].mT,
    )


@cache
def _blur() -> Whole:
    apart = np.arange(SIDE) - np.arange(SIDE)[:, None]
    return scaled_to(_UNIT, np.exp(-0.5 * (apart / 1.2) ** 2))


def _coarse(cells: Cells) -> Whole:
    """Returns how each cell differs from those around it."""
    levels = cells.astype(float)
    return _squeezed(levels * _UNIT**2 - _blur() @ levels @ _blur().T, _COARSE_KNEE)


def _squeezed(details: Whole, knee: int, most: int = 100) -> Whole:
    return np.asarray(np.rint(most * details / (np.abs(details) + knee * _UNIT**2)))


def _agreement(one: Whole, other: Whole) -> tuple[Scores, Scores]:
    (steps_a, corners_a, edges_a), (steps_b, corners_b, edges_b) = _details(one), _details(other)
    busy = (np.minimum(edges_a, edges_b) >= _PLAIN * _UNIT**2).mean(axis=1)
    return _cosine(np.hstack([steps_a, corners_a]), np.hstack([steps_b, corners_b])), busy


def _details(levels: Whole) -> tuple[Whole, Whole, Whole]:
    """Returns the steps between cells; and for each four, how far they are a corner, and an edge.

    A frame or a horizon has no corners, and its steps are the same all along, so it adds nothing.
    """
    across, down = np.diff(levels, axis=2), np.diff(levels, axis=1)
    steps = _squeezed(np.stack([across, down.mT], axis=1), _STEP_KNEE, 60)
    steps -= np.rint(steps.mean(axis=2, keepdims=True))
    corners = _squeezed(np.diff(across, axis=1), _CORNER_KNEE)
    across, down = np.abs(across), np.abs(down)
    edges = across[:, 1:] + across[:, :-1] + down[:, :, 1:] + down[:, :, :-1]
    count = len(levels)
    return steps.reshape(count, -1), corners.reshape(count, -1), edges.reshape(count, -1)


def _cosine(one: Whole, other: Whole) -> Scores:
    return np.asarray(
        np.vecdot(one, other) / np.sqrt(np.vecdot(one, one) * np.vecdot(other, other) + 1)
    )
