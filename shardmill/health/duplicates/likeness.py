"""When two perceptual hashes are of one picture.

Pictures are compared by their edges: the steps between neighbouring cells of the hash, with strong
steps compressed. Brightness hardly changes those, a plain background has none, and the border of
padding cannot outweigh what it surrounds. Sums are of whole numbers that a float32 holds exactly,
so a verdict does not depend on what else is in the batch.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardmill.imaging.perceptual import SIDE

Hashes = NDArray[np.uint8]
Numbers = NDArray[np.intp]
Floats = NDArray[np.float32]

WORDS = 4
_BITS = 64 * WORDS
_CELLS = SIDE * SIDE
_STEPS = 2 * SIDE * (SIDE - 1)
# A step of this many levels counts half as much as the largest could.
_KNEE = 64
_SCALE = 200
# A step of 3 levels, compressed: anything less may be noise.
_EDGE = round(_SCALE * 3 / (3 + _KNEE))
# The cosine distance allowed between pictures that have edges everywhere. Of photos, 99% of
# altered copies were within 0.02, and the most alike of different ones 0.1 apart.
_TOLERANCE = 0.025
_CONTRAST_RATIO = 1.5
_BRIGHTNESS_GAP = 64
# Brightening cannot raise a white background, so it changes the outline of what lies on one. Such
# pictures are also compared without the cells at and beside white, if enough edges remain.
_WHITE = 240
_FEWEST_INNER_EDGES = 24
_INNER_TOLERANCE = 0.005
_OUTLINE_TOLERANCE = 0.03
_MOST_INNER_BITS = 14  # of 64. Generous, as the two may not have quite the same white cells
_MOST_GAIN = 1.35
_NOISE = 2
# Small enough to stay in the processor's cache.
_BATCH = 256


class Likeness:
    """Compares pictures, which are known by their place in `rows`, and lie at `hashes[rows]`.

    Attributes:
        keys: `WORDS` x pictures. The signs of random projections of the edges, so that the share
            of bits in which two differ estimates the angle between them.
        searchable: The pictures that have any edge. The others match nothing.
    """

    def __init__(self, hashes: Hashes, rows: Numbers) -> None:
        self._hashes, self._rows = hashes, rows
        random = np.frombuffer(hashlib.shake_128(b"shardmill").digest(_STEPS * _BITS), np.uint8)
        planes = np.where(random & 1, 1, -1).astype(np.float32).reshape(_STEPS, _BITS)
        self.keys = np.empty((WORDS, len(rows)), np.uint64)
        detail = np.empty(len(rows))
        self._on_white = np.zeros(len(rows), np.bool_)
        self._inner_keys = np.zeros(len(rows), np.uint64)
        for start in range(0, len(rows), _BATCH):
            batch = slice(start, start + _BATCH)
            own = hashes[rows[batch]]
            edges = _edges(own)
            white = (own[:, :_CELLS] >= _WHITE).sum(axis=1, dtype=np.uint16)
            some = np.flatnonzero((white >= SIDE) & (white <= _CELLS - 2 * _FEWEST_INNER_EDGES))
            inner = edges[some] * _away_from_white(own[some])
            self._on_white[start + some] = True
            self._inner_keys[start + some] = _sketch(inner, planes[:, :64])[0]
            self.keys[:, batch] = _sketch(edges, planes)
            detail[batch] = (np.abs(edges) >= _EDGE).sum(axis=1, dtype=np.uint16) / _STEPS
        self.searchable = np.flatnonzero(detail)
        # With few edges (a digit, a small thing on white) different pictures lie closer together.
        self._tolerance = _TOLERANCE * detail**1.5
        self._most_bits = _most_bits(self._tolerance)

    def match(self, these: Numbers, those: Numbers) -> NDArray[np.bool_]:
        """Returns, pair by pair, whether the two are one picture. The order does not matter."""
        bits = np.zeros(len(these), np.uint16)
        for word in self.keys:
            bits += np.bitwise_count(word[these] ^ word[those])
        matched: NDArray[np.bool_] = bits <= np.minimum(
            self._most_bits[these], self._most_bits[those]
        )
        likely = np.flatnonzero(matched)
        for start in range(0, len(likely), _BATCH):
            batch = likely[start : start + _BATCH]
            matched[batch] = self._confirm(these[batch], those[batch])
        likely = np.flatnonzero((bits <= _most_bits(_OUTLINE_TOLERANCE)) & ~matched)
        a, b = these[likely], those[likely]
        near = np.bitwise_count(self._inner_keys[a] ^ self._inner_keys[b]) <= _MOST_INNER_BITS
        likely = likely[near & self._on_white[a] & self._on_white[b]]
        for start in range(0, len(likely), _BATCH):
            batch = likely[start : start + _BATCH]
            one, other = (self._hashes[self._rows[side[batch]]] for side in (these, those))
            matched[batch] = _brightened_on_white(one, other)
        return matched

    def _confirm(self, these: Numbers, those: Numbers) -> NDArray[np.bool_]:
        one, other = self._hashes[self._rows[these]], self._hashes[self._rows[those]]
        a, b = _edges(one), _edges(other)
        tolerance = np.minimum(self._tolerance[these], self._tolerance[those])
        return _same_edges(a, b, tolerance) & _same_colours(one, other)


def _sketch(edges: Floats, planes: Floats) -> NDArray[np.uint64]:
    return np.packbits(edges @ planes > 0, axis=1).view("<u8").T


def _away_from_white(hashes: Hashes) -> NDArray[np.bool_]:
    """Returns which of the steps that `_edges` gives touch no cell at or beside a white one."""
    white = np.zeros((len(hashes), SIDE + 2, SIDE + 2), np.bool_)
    white[:, 1:-1, 1:-1] = hashes[:, :_CELLS].reshape(-1, SIDE, SIDE) >= _WHITE
    white = white[:, :-2] | white[:, 1:-1] | white[:, 2:]
    inner = ~(white[:, :, :-2] | white[:, :, 1:-1] | white[:, :, 2:])
    pairs = [cells[:, 1:] & cells[:, :-1] for cells in (inner, inner.transpose(0, 2, 1))]
    return np.concatenate(pairs, axis=1).reshape(-1, _STEPS)


def _most_bits(tolerance: ArrayLike) -> NDArray[np.uint8]:
    """Returns in how many bits the keys of two pictures within this distance can differ."""
    expected = _BITS * np.arccos(np.subtract(1, tolerance)) / np.pi
    return np.asarray(expected + 3 * np.sqrt(expected) + 1).astype(np.uint8)


def _same_edges(a: Floats, b: Floats, tolerance: ArrayLike) -> NDArray[np.bool_]:
    aa, ab, bb = (np.vecdot(x, y).astype(float) for x, y in ((a, a), (a, b), (b, b)))
    same: NDArray[np.bool_] = (ab >= np.subtract(1, tolerance) * np.sqrt(aa * bb)) & (
        np.maximum(aa, bb) <= _CONTRAST_RATIO**2 * np.minimum(aa, bb)
    )
    return same


def _brightened_on_white(one: Hashes, other: Hashes) -> NDArray[np.bool_]:
    """Whether one is lighter everywhere, and has the other's edges away from the background."""
    change = one[:, :_CELLS].astype(np.int16) - other[:, :_CELLS]
    found: NDArray[np.bool_] = (change.min(axis=1) >= -_NOISE) != (change.max(axis=1) <= _NOISE)
    if not found.any():
        return found
    one, other = one[found], other[found]
    light, dark = (pick(one, other)[:, :_CELLS] for pick in (np.maximum, np.minimum))
    a, b, kept = _edges(one), _edges(other), _away_from_white(light)
    inner_edges = (kept & (np.minimum(np.abs(a), np.abs(b)) >= _EDGE)).sum(axis=1)
    found[found] = (
        (light <= dark * _MOST_GAIN + _NOISE).all(axis=1)
        & (inner_edges >= _FEWEST_INNER_EDGES)
        & _same_edges(a, b, _OUTLINE_TOLERANCE)
        & _same_edges(a * kept, b * kept, _INNER_TOLERANCE)
        & _same_colours(one, other)
    )
    return found


def _edges(hashes: Hashes) -> Floats:
    cells = hashes[:, :_CELLS].astype(np.float32)
    steps = np.empty((len(cells), _STEPS), np.float32)
    down, across = steps[:, : _STEPS // 2], steps[:, _STEPS // 2 :]
    np.subtract(cells[:, SIDE:], cells[:, :-SIDE], out=down)
    columns = cells.reshape(-1, SIDE, SIDE).transpose(0, 2, 1).reshape(-1, _CELLS)
    np.subtract(columns[:, SIDE:], columns[:, :-SIDE], out=across)
    knee = np.abs(steps)
    knee += _KNEE
    steps *= _SCALE
    steps /= knee
    return np.rint(steps, out=steps)


def _same_colours(one: Hashes, other: Hashes) -> NDArray[np.bool_]:
    """Tells a brightened or greyed copy from the same design in another colour."""
    a, b = (hashes[:, _CELLS:].reshape(-1, 4, 3).astype(float) for hashes in (one, other))
    tint_a, tint_b = (rgb - rgb.mean(axis=2, keepdims=True) for rgb in (a, b))
    most_a, most_b, change = (np.abs(x).max(axis=(1, 2)) for x in (tint_a, tint_b, tint_a - tint_b))
    gap = np.abs(one[:, :_CELLS].mean(axis=1) - other[:, :_CELLS].mean(axis=1))
    greyed = (np.minimum(most_a, most_b) == 0) & (gap <= 1)
    same: NDArray[np.bool_] = (gap <= _BRIGHTNESS_GAP) & (
        greyed | (change <= 4 + np.maximum(most_a, most_b) / 4)
    )
    return same
