"""When two perceptual hashes are of one picture.

Pictures are compared by their edges: the steps between neighbouring cells of the hash, with strong
steps compressed. Brightness hardly changes those, a plain background has none, and the border of
padding cannot outweigh what it surrounds. Sums are of whole numbers that a float32 holds exactly,
so a match does not depend on what else is in the batch.
"""

from __future__ import annotations

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardmill.imaging.perceptual import HASH_LENGTH, SIDE

Hashes = NDArray[np.uint8]
Numbers = NDArray[np.intp]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Words = NDArray[np.uint64]
Records = NDArray[np.void]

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

# `words` are the signs of random projections of the edges, so that the share of bits in which two
# differ estimates the angle between them. `inner` is the same away from white. A picture with no
# `edges` matches nothing. Pictures are numbered in the order of their content hashes.
SKETCH = np.dtype(
    {
        "names": ["number", "words", "inner", "edges", "most_bits", "on_white"],
        "formats": ["<u8", f"{WORDS}<u8", "<u8", "<u4", "<u2", "<u2"],
    }
)
# `split` is the number of a picture's split, where similar pictures are looked for.
PICTURE = np.dtype([("sketch", SKETCH), ("hash", "u1", HASH_LENGTH), ("split", "<u4")], align=True)
SEVERAL_SPLITS = 0


def add_sketches(pictures: Records, threads: int = 1) -> None:
    """Fills in what follows from each picture's hash."""
    random = np.frombuffer(hashlib.shake_128(b"shardmill").digest(_STEPS * _BITS), np.uint8)
    planes = ((random & 1).astype(np.float32) * 2 - 1).reshape(_STEPS, _BITS)

    def sketch(start: int) -> None:
        own, sketches = (pictures[name][start : start + _BATCH] for name in ("hash", "sketch"))
        edges = _edges(own)
        white = (own[:, :_CELLS] >= _WHITE).sum(axis=1, dtype=np.uint16)
        some = np.flatnonzero((white >= SIDE) & (white <= _CELLS - 2 * _FEWEST_INNER_EDGES))
        sketches["on_white"][some] = True
        inner = edges[some] * _away_from_white(own[some])
        sketches["inner"][some] = _signs(inner, planes[:, :64])[:, 0]
        sketches["words"] = _signs(edges, planes)
        sketches["edges"] = (np.abs(edges) >= _EDGE).sum(axis=1, dtype=np.uint16)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(sketch, range(0, len(pictures), _BATCH)))
    pictures["sketch"]["most_bits"] = _most_bits(_tolerance(pictures["sketch"]["edges"]))


def within_reach(one: Words, other: Words) -> Flags:
    """A first, loose test of pairs, on `WORDS` rows of their sketches' words."""
    return _bits(one, other) <= _most_bits(_OUTLINE_TOLERANCE)


def chances(one: Records, other: Records) -> tuple[Flags, Flags]:
    """Returns, from pairs of sketches, which may match as they are, and which as lit on white."""
    bits = _bits(one["words"].T, other["words"].T)
    on_white = (one["on_white"] & other["on_white"] > 0) & (bits <= _most_bits(_OUTLINE_TOLERANCE))
    on_white &= np.bitwise_count(one["inner"] ^ other["inner"]) <= _MOST_INNER_BITS
    return bits <= np.minimum(one["most_bits"], other["most_bits"]), on_white


def match(pictures: Records, these: Numbers, those: Numbers) -> Flags:
    """Returns, pair by pair, whether the two are one picture. The order does not matter."""
    sketches, hashes = pictures["sketch"], pictures["hash"]
    whole = sketches.view(f"V{SKETCH.itemsize}")  # which is copied faster than field by field
    matched, on_white = chances(whole[these].view(SKETCH), whole[those].view(SKETCH))
    for batch in _batches(matched):
        one, other = hashes[these[batch]], hashes[those[batch]]
        edges = np.minimum(sketches["edges"][these[batch]], sketches["edges"][those[batch]])
        same = _same_edges(_edges(one), _edges(other), _tolerance(edges))
        matched[batch] = same & _same_colours(one, other)
    for batch in _batches(on_white & ~matched):
        matched[batch] = _brightened_on_white(hashes[these[batch]], hashes[those[batch]])
    return matched


def _batches(wanted: Flags) -> list[Numbers]:
    places = np.flatnonzero(wanted)
    return [places[start : start + _BATCH] for start in range(0, len(places), _BATCH)]


def _bits(one: Words, other: Words) -> NDArray[np.uint16]:
    counts = (np.bitwise_count(a ^ b) for a, b in zip(one, other, strict=True))
    return sum(counts, np.zeros(one.shape[1], np.uint16))


def _tolerance(edges: NDArray[np.uint32]) -> NDArray[np.float64]:
    """With few edges (a digit, a small thing on white) different pictures lie closer together."""
    return _TOLERANCE * (edges / _STEPS) ** 1.5


def _signs(edges: Floats, planes: Floats) -> Words:
    return np.packbits(edges @ planes > 0, axis=1).view("<u8")


def _away_from_white(hashes: Hashes) -> Flags:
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


def _same_edges(a: Floats, b: Floats, tolerance: ArrayLike) -> Flags:
    aa, ab, bb = (np.vecdot(x, y).astype(float) for x, y in ((a, a), (a, b), (b, b)))
    same: Flags = (ab >= np.subtract(1, tolerance) * np.sqrt(aa * bb)) & (
        np.maximum(aa, bb) <= _CONTRAST_RATIO**2 * np.minimum(aa, bb)
    )
    return same


def _brightened_on_white(one: Hashes, other: Hashes) -> Flags:
    """Whether one is lighter everywhere, and has the other's edges away from the background."""
    change = one[:, :_CELLS].astype(np.int16) - other[:, :_CELLS]
    found: Flags = (change.min(axis=1) >= -_NOISE) != (change.max(axis=1) <= _NOISE)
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


def _same_colours(one: Hashes, other: Hashes) -> Flags:
    """Tells a brightened or greyed copy from the same design in another colour."""
    a, b = (hashes[:, _CELLS:].reshape(-1, 4, 3).astype(float) for hashes in (one, other))
    tint_a, tint_b = (rgb - rgb.mean(axis=2, keepdims=True) for rgb in (a, b))
    most_a, most_b, change = (np.abs(x).max(axis=(1, 2)) for x in (tint_a, tint_b, tint_a - tint_b))
    gap = np.abs(one[:, :_CELLS].mean(axis=1) - other[:, :_CELLS].mean(axis=1))
    greyed = (np.minimum(most_a, most_b) == 0) & (gap <= 1)
    same: Flags = (gap <= _BRIGHTNESS_GAP) & (
        greyed | (change <= 4 + np.maximum(most_a, most_b) / 4)
    )
    return same
