"""Brightness and sharpness, from a few rows and columns of a picture.

Those are taken while its pixels are in hand, and measured for many pictures at once, which costs a
fraction of doing so for each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.picture import Pixels
from shardmill.imaging.prepared import ImageFacts

Lines = NDArray[np.uint8]  # rows and columns x lines x pixels x channels
Levels = NDArray[np.float32]

_LINES = 8  # of each direction
_SIDE = 224  # sharpness is judged at about so many pixels along the shorter side, as a model would
_LONGEST_LINE = 224
_GREY = np.array([77, 150, 29, 0], np.float32) / 256  # with which every level is exact
_ROUNDING = 2  # what rounding to whole levels may add to the square of a bend
_PLAIN = 0.02  # with smaller steps than this there is no edge, so none that is blurred
_AT_ONCE = 1 << 16  # levels, which then stay in the processor's cache


def take_lines(pixels: Pixels) -> Lines:
    height, width = pixels.shape[:2]
    lines: Lines = pixels.reshape(height * width, -1).take(_places(height, width), axis=0)
    return lines


def add_measures(measured: Sequence[tuple[ImageFacts, Lines]]) -> None:
    """Fills in the brightness and sharpness of each image. None depends on the others."""
    by_shape = defaultdict(list)
    for one in measured:
        by_shape[one[1].shape].append(one)
    for shape, same in by_shape.items():
        count = _AT_ONCE // (2 * _LINES * shape[2])
        for some in (same[start : start + count] for start in range(0, len(same), count)):
            found = _measures(np.array([lines for _, lines in some]))
            for (facts, _), values in zip(some, found, strict=True):
                facts.brightness, facts.darkest, facts.lightest, facts.sharpness = values


@lru_cache(maxsize=256)
def _places(height: int, width: int) -> NDArray[np.intp]:
    step = max(1, round(min(height, width) / _SIDE))
    length = min(_LONGEST_LINE, max(height, width, 3) // step)

    def lines(across: int, along: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Lines that are shorter than their side start at several places. Longer ones turn back."""
        numbers, last = np.arange(_LINES)[:, None], max((along - 1) // step, 1)
        starts = numbers * 3 % _LINES * max(last + 1 - length, 0) // (_LINES - 1)
        turned = last - np.abs((starts + np.arange(length)) % (2 * last) - last)
        return (2 * numbers + 1) * across // (2 * _LINES), np.minimum(turned * step, along - 1)

    (row, across), (column, down) = lines(height, width), lines(width, height)
    return np.array([row * width + across, down * width + column])


def _measures(lines: Lines) -> list[list[int]]:
    count, channels = len(lines), lines.shape[-1]
    pixels = lines.reshape(-1, channels).astype(np.float32)
    levels: Levels = np.asarray(pixels @ _GREY[:channels] if channels > 1 else pixels)
    levels = levels.reshape(*lines.shape[:-1])
    # A shaken camera blurs one direction only.
    sharpness = 100 * _abruptness(levels).min(axis=1) ** 0.25
    levels = np.sort(levels.reshape(count, -1), axis=1)
    few = levels.shape[1] // 100
    measures = np.column_stack([levels.mean(axis=1), levels[:, few], levels[:, ~few], sharpness])
    found: list[list[int]] = (measures + 0.5).astype(int).tolist()
    return found


def _abruptness(levels: Levels) -> Levels:
    """Compares, for each direction, how much the steps between pixels change with their size."""
    steps = np.diff(levels)
    steps, bends = (np.square(own).reshape(len(levels), 2, -1) for own in (steps, np.diff(steps)))
    bends, plain = np.maximum(bends - _ROUNDING, 0), _PLAIN * steps.shape[2] + 1
    # Fourth powers, so that the strongest edges decide and not the plain areas between them.
    return np.asarray((np.vecdot(bends, bends) / 2 + plain) / (np.vecdot(steps, steps) + plain))
