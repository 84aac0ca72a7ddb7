"""Resampling a window of a hash's grey cells."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardmill.imaging.perceptual import SIDE

Cells = NDArray[np.uint8]  # pictures x SIDE x SIDE
Whole = NDArray[np.float64]  # whole numbers

_SPREAD = 0.045  # the standard deviation of a sample, as a share of its window
_POINTS = (np.arange(8 * SIDE) + 0.5) / (8 * SIDE)


def window(start: ArrayLike, end: ArrayLike, samples: int, unit: int) -> Whole:
    """Returns the weights of a row's cells in `samples` even steps across each of some windows.

    A window leaves out the shares `start` and `end` of the row, and a sample's weights add up to
    `unit`. They are the mix of cells that comes nearest to a bell of a fixed share of the window,
    so that a picture and its crop, whose cells are finer, come out equally sharp.
    """
    start, end = (np.asarray(share, float)[..., None, None] for share in (start, end))
    width = 1 - start - end
    places = start + (np.arange(samples)[:, None] + 0.5) / samples * width
    bells = np.exp(-0.5 * ((_POINTS - places) / (_SPREAD * width)) ** 2)
    cells = np.maximum(1 - np.abs(_POINTS * SIDE - 0.5 - np.arange(SIDE)[:, None]), 0)
    return scaled_to(unit, bells @ np.linalg.pinv(cells / cells.sum(axis=1, keepdims=True)))


def scaled_to(unit: int, weights: NDArray[np.float64]) -> Whole:
    """Returns whole weights that add up to `unit`, as rounding their running sum ensures."""
    running = weights.cumsum(axis=-1)
    return np.asarray(np.diff(np.rint(running / running[..., -1:] * unit), prepend=0))
