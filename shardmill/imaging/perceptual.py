"""The perceptual hash: a tiny picture of the whole upright source.

It holds 16x16 grey levels, then the R, G and B of each quarter. The duplicate search derives its
keys from many of these at once, which is far cheaper than doing so here for each image.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.geometry import TURNS
from shardmill.imaging.picture import Picture, Pixels

SIDE = 16
HASH_LENGTH = SIDE * SIDE + 4 * 3
# A picture is blank if no channel spans more than this many levels.
_BLANK_RANGE = 12
# Up to this side, two matrix products cost less than a call of the resizer.
_SMALL = 3 * SIDE
_GREY = np.array([19595, 38470, 7471]) / 2**16  # ITU-R 601, as Pillow has it
# Weights are multiples of this, so every sum is exact, in whatever order it is taken: those down
# the picture in a float32, and those across it in a float64.
_STEP = 2.0**-11


def perceptual_hashes(pictures: Sequence[Picture]) -> list[bytes]:
    """Returns `HASH_LENGTH` bytes for each, which hardly depend on the scale of its decoding."""
    hashes = []
    small = ((_small(picture), picture.turn) for picture in pictures)
    for (shape, turn), run in groupby(small, lambda one: (one[0].shape, one[1])):
        stack = np.array([pixels for pixels, _ in run], np.float32)
        rows = _down(shape[0]) @ stack.reshape(len(stack), shape[0], -1)
        across = _across(shape[1], len(shape) == 3)
        cells = (rows.reshape(-1, len(across)).astype(np.float64) @ across).reshape(len(stack), -1)
        hashes += [own.tobytes() for own in (cells.take(_places(turn), 1) + 0.5).astype(np.uint8)]
    return hashes


def _small(picture: Picture) -> Pixels:
    # After a reduction the last row and column may stand for less, which the resizer allows for.
    if picture.reduction == 1 and max(picture.pixels.shape[:2]) <= _SMALL:
        pixels = picture.pixels
    else:
        pixels = picture.resized((0, 0, *picture.geometry.source), (SIDE, SIDE), smooth=True)
    return pixels if pixels.ndim == 2 else pixels[:, :, :3]


@cache
def _down(length: int) -> NDArray[np.float32]:
    """Returns the weights of `length` pixels in each of `SIDE` cells, then in the two halves."""
    cell = length / SIDE
    distance = np.arange(length) + 0.5 - (np.arange(SIDE)[:, None] + 0.5) * cell
    weights = np.maximum(1 - np.abs(distance) / max(cell, 1), 0)  # a triangle filter
    running = weights.cumsum(axis=1)
    # Rounding the running sum keeps each total at exactly 1.
    cells = np.diff(np.rint(running / running[:, -1:] / _STEP) * _STEP, prepend=0)
    return np.vstack([cells, cells.reshape(2, SIDE // 2, length).mean(axis=1)], dtype=np.float32)


@cache
def _across(length: int, colour: bool) -> NDArray[np.float64]:
    """Like `_down`, from a row's samples to `SIDE` grey cells and the R, G and B of each half."""
    weights = _down(length).T
    to_grey, to_rgb = (_GREY[:, None], np.eye(3)) if colour else (np.ones((1, 1)), np.ones((1, 3)))
    return np.hstack([np.kron(weights[:, :SIDE], to_grey), np.kron(weights[:, SIDE:], to_rgb)])


@cache
def _places(turn: int) -> NDArray[np.intp]:
    """Returns where each byte of the upright hash lies in the product of `_down` and `_across`."""
    swap, mirror_x, mirror_y = TURNS[turn]
    places = np.arange((SIDE + 2) * (SIDE + 6)).reshape(SIDE + 2, SIDE + 6)
    parts = []
    for part in (places[:SIDE, :SIDE], places[SIDE:, SIDE:].reshape(2, 2, 3)):
        swapped = part.swapaxes(0, 1) if swap else part
        parts.append(swapped[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1].ravel())
    return np.concatenate(parts)


def is_blank(picture: Picture, hashed: bytes) -> bool:
    """Returns whether the picture is one flat colour. Its hash spares most pictures the look."""
    levels = hashed[: SIDE * SIDE : 7]
    if max(levels) - min(levels) > _BLANK_RANGE:
        return False
    pixels = picture.pixels
    spans = pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)
    return bool(spans.max() <= _BLANK_RANGE)
