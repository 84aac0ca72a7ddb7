"""Brightness and sharpness, from a few rows and columns of a picture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging import native
from shardmill.imaging.picture import Picture, Pixels, reduced, stacks

Lines = NDArray[np.uint8]  # pictures x rows and columns x lines x pixels x channels

_LINES = 8  # of each direction
_SIDE = 224  # sharpness is judged at about so many pixels along the shorter side, as a model would
_LONGEST_LINE = 224
_REDUCED_SIDE = 160  # enough to see blur
_GREY = np.array([77, 150, 29, 0], np.float32) / 256  # with which every level is exact
_ROUNDING = 2  # what rounding to whole levels may add to the square of a bend
_PLAIN = 0.02  # with smaller steps than this there is no edge, so none that is blurred


def take_lines(pictures: Sequence[Picture]) -> Iterator[Lines]:
    """Yields the lines of all the pictures in order, those of like ones together."""
    for places, stack in stacks(list(map(_measured, pictures)), [p.to_srgb for p in pictures]):
        count, lines = len(stack), lines_of(stack)
        if (first := pictures[places.start]).to_srgb:
            rows = lines.reshape(count * 2 * _LINES, -1, *first.pixels.shape[2:])
            lines = first.in_srgb(rows).reshape(*lines.shape[:-1], 3)
        yield lines


def lines_of(stack: Pixels) -> Lines:
    count, height, width, channels = stack.shape
    shape, places = (count, height * width, channels), _places(height, width)
    if not native.IS_COMPILED:
        return stack.reshape(shape).take(places, axis=1)
    lines = np.empty((count, *places.shape, channels), np.uint8)
    native.compiled.take_pixels(np.ascontiguousarray(stack), shape, places, lines)
    return lines


def measure(taken: Iterable[Lines]) -> list[list[int]]:
    """Returns each picture's brightness, darkest and lightest level, and sharpness."""
    found: list[list[int]] = []
    for length, same in groupby(taken, lambda lines: lines.shape[3]):
        found += _measures(np.concatenate(list(map(_line_sums, same))), length)
    return found


def _measured(picture: Picture) -> Pixels:
    # Far apart, single pixels would show noise and not edges. Others are reduced by their decoder.
    if picture.storable and (room := min(picture.pixels.shape[:2]) // _REDUCED_SIDE) > 1:
        return reduced(picture.pixels, 8 if room >= 8 else 4 if room >= 4 else 2)
    return picture.pixels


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


def _line_sums(lines: Lines) -> NDArray[np.float64]:
    """Returns the sum of each picture's levels, its darkest and lightest, and four more sums.

    Those are, for rows and for columns, of the steps between pixels and then of how those change.
    """
    count, _, _, length, channels = lines.shape
    if native.IS_COMPILED:
        native.compiled.line_sums(lines, length, channels, sums := np.empty((count, 7)))
        return sums
    pixels = lines.reshape(-1, channels).astype(np.float32)
    levels = np.asarray(pixels @ _GREY[:channels] if channels > 1 else pixels)
    changes = np.diff(levels.reshape(count, 2, _LINES, length))
    steps, bends = (
        np.square(own, dtype=float).reshape(count, 2, -1) for own in (changes, np.diff(changes))
    )
    bends = np.maximum(bends - _ROUNDING, 0)
    ordered, few = np.sort(levels.reshape(count, -1), axis=1), 2 * _LINES * length // 100
    ends = np.floor(ordered[:, [few, ~few]] + 0.5)
    # Fourth powers, so that the strongest edges decide and not the plain areas between them.
    powers = np.vecdot(steps, steps), np.vecdot(bends, bends)
    return np.column_stack([ordered.sum(axis=1, dtype=float), ends, *powers])


def _measures(sums: NDArray[np.float64], length: int) -> list[list[int]]:
    plain = _PLAIN * _LINES * (length - 1) + 1
    # How much the steps change, for their size. A shaken camera blurs one direction only.
    abruptness = ((sums[:, 5:] / 2 + plain) / (sums[:, 3:5] + plain)).min(axis=1)
    sums[:, 0], sums[:, 3] = sums[:, 0] / (2 * _LINES * length), 100 * abruptness**0.25
    found: list[list[int]] = (sums[:, :4] + 0.5).astype(int).tolist()
    return found
