"""When two perceptual hashes are of one picture.

Pictures are compared by their edges: the steps between neighbouring cells of the hash, with strong
steps compressed. Brightness hardly changes those, a plain background has none, and the border of
padding cannot outweigh what it surrounds. Sums are of whole numbers that a float32 holds exactly,
so a verdict does not depend on what else is in the batch.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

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
        for start in range(0, len(rows), _BATCH):
            batch = slice(start, start + _BATCH)
            edges = _edges(hashes[rows[batch]])
            self.keys[:, batch] = np.packbits(edges @ planes > 0, axis=1).view("<u8").T
            detail[batch] = (np.abs(edges) >= _EDGE).sum(axis=1, dtype=np.uint16) / _STEPS
        self.searchable = np.flatnonzero(detail)
        # With few edges (a digit, a small thing on white) different pictures lie closer together.
        self._tolerance = _TOLERANCE * detail**1.5
        expected = _BITS * np.arccos(1 - self._tolerance) / np.pi
        self._most_bits = (expected + 3 * np.sqrt(expected) + 1).astype(np.uint8)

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
        return matched

    def _confirm(self, these: Numbers, those: Numbers) -> NDArray[np.bool_]:
        one, other = self._hashes[self._rows[these]], self._hashes[self._rows[those]]
        a, b = _edges(one), _edges(other)
        aa, ab, bb = (np.vecdot(x, y).astype(float) for x, y in ((a, a), (a, b), (b, b)))
        tolerance = np.minimum(self._tolerance[these], self._tolerance[those])
        alike: NDArray[np.bool_] = (
            (ab >= (1 - tolerance) * np.sqrt(aa * bb))
            & (np.maximum(aa, bb) <= _CONTRAST_RATIO**2 * np.minimum(aa, bb))
            & _same_colours(one, other)
        )
        return alike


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
