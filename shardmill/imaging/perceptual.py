"""The perceptual hash: a tiny picture of the whole upright source.

It holds 16x16 grey levels, then the R, G and B of each quarter. The duplicate search derives its
keys from many of these at once, which is far cheaper than doing so here for each image.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging import native
from shardmill.imaging.geometry import TURNS
from shardmill.imaging.picture import Picture, Pixels, stacks

SIDE = 16
HASH_LENGTH = SIDE * SIDE + 4 * 3
# A picture is blank if no channel spans more than this many levels.
_BLANK_RANGE = 12
_LOOKED_AT = 13  # first, one in so many of the small picture's pixels
# Up to this side, two matrix products cost less than a call of the resizer.
SMALL_SIDE = 3 * SIDE
_GREY = np.array([19595, 38470, 7471]) / 2**16  # ITU-R 601, as Pillow has it
# Weights are multiples of this, so every sum is exact, in whatever order it is taken: those down
# the picture in a float32, and those across it in a float64.
_STEP = 2.0**-11


def perceptual_hashes(small: Sequence[Pixels], turns: Sequence[int]) -> list[bytes]:
    """Returns `HASH_LENGTH` bytes for each `small_picture`, given the turn that it still needs."""
    hashes: list[bytes] = []
    for places, stack in stacks(small, turns):
        hashes += hashes_of(stack, turns[places.start])
    return hashes


def hashes_of(stack: Pixels, turn: int = 1) -> list[bytes]:
    upright = _cells(stack).take(_places(turn), 1)
    hashes: list[bytes] = upright.view(f"V{HASH_LENGTH}").ravel().tolist()
    return hashes


def _cells(stack: Pixels) -> Pixels:
    """Returns the hash of each small picture as it lies, which may not be upright."""
    count, height, width, channels = stack.shape
    if native.IS_COMPILED:
        hashes, whole = np.empty((count, HASH_LENGTH), np.uint8), np.ascontiguousarray(stack)
        native.compiled.hash_cells(whole, stack.shape, _down(height), _down(width), hashes)
        return hashes
    rows = _down(height) @ stack.reshape(count, height, -1).astype(np.float32)
    cells = rows.reshape(-1, width * channels).astype(np.float64) @ _across(width, channels == 3)
    levels = (cells + 0.5).astype(np.uint8).reshape(count, SIDE + 2, -1)
    parts = levels[:, :SIDE, :SIDE], levels[:, SIDE:, SIDE:]
    return np.hstack([part.reshape(count, -1) for part in parts])


def small_picture(picture: Picture) -> Pixels:
    """Returns all that the hash needs, which hardly depends on the scale of the decoding."""
    # After a reduction the last row and column may stand for less, which the resizer allows for.
    pixels = picture.pixels
    if picture.reduction > 1 or len(pixels) > SMALL_SIDE or pixels.shape[1] > SMALL_SIDE:
        # Colours are converted before most are mixed.
        side = SMALL_SIDE if picture.to_srgb else SIDE
        pixels = picture.resized((0, 0, *picture.geometry.source), (side, side), smooth=True)
    pixels = picture.in_srgb(pixels)
    return pixels[:, :, :3] if pixels.shape[2:] == (4,) else pixels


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
    """Returns where each byte of the upright hash lies in that of a picture with this turn."""
    swap, mirror_x, mirror_y = TURNS[turn]
    cells, quarters = np.split(np.arange(HASH_LENGTH), [SIDE * SIDE])
    parts = []
    for part in (cells.reshape(SIDE, SIDE), quarters.reshape(2, 2, 3)):
        swapped = part.swapaxes(0, 1) if swap else part
        parts.append(swapped[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1].ravel())
    return np.concatenate(parts)


def is_blank(picture: Picture, small: Pixels) -> bool:
    """Returns whether the picture is one flat colour. Its small one spares most the look."""
    if abs(small.item(0) - small.item(small.size // 9 * 3)) > _BLANK_RANGE:  # of one channel
        return False
    levels = small.tobytes()[:: 3 * _LOOKED_AT]
    if max(levels) - min(levels) > _BLANK_RANGE:
        return False
    return _is_flat(picture.pixels)


def are_blank(stack: Pixels) -> list[bool]:
    """Like `is_blank`, for pictures that are their own small ones."""
    levels = stack.reshape(len(stack), -1)[:, :: 3 * _LOOKED_AT]
    maybe = (np.ptp(levels, axis=1) <= _BLANK_RANGE).tolist()
    return [may and _is_flat(stack[place]) for place, may in enumerate(maybe)]


def _is_flat(pixels: Pixels) -> bool:
    spans = pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)
    return bool(spans.max() <= _BLANK_RANGE)
