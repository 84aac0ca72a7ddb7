"""What an object covers, as annotation files give it. Each function raises `ValueError`."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.model.annotations import Polygons, Runs
from shardmill.sources.tables.boxes.values import enclosing, number, stated_size

MOST_PIXELS = 1 << 28


def polygons(pieces: Iterable[Sequence[float]]) -> Polygons:
    """Each piece is x, y, x, y and so on. One of under three corners covers nothing."""
    kept = []
    for piece in pieces:
        if len(piece) % 2:
            raise ValueError(f"a polygon has {len(piece)} coordinates")
        if len(piece) > 4:
            kept.append(array("d", piece).tobytes())
    if not kept:
        raise ValueError("it has no polygon of three corners or more")
    return Polygons(tuple(kept))


def runs_of(mask: NDArray[np.bool_]) -> Runs:
    if not mask.any():
        raise ValueError("its mask is empty")
    flat = mask.ravel("F")
    turns = np.flatnonzero(np.diff(flat, prepend=False))
    lengths = np.diff(turns, prepend=0, append=flat.size).astype(np.uint32)
    return Runs(lengths.tobytes(), (mask.shape[1], mask.shape[0]))


def box_around(mask: Polygons | Runs) -> tuple[float, float, float, float]:
    if isinstance(mask, Polygons):
        return enclosing(array("d", b"".join(mask.pieces)))
    lengths, height = np.frombuffer(mask.lengths, np.uint32), mask.size[1]
    ends, on = lengths.cumsum()[1::2], lengths[1::2]
    (left, top), (right, bottom) = (divmod(at[on > 0], height) for at in (ends - on, ends - 1))
    if (left != right).any():  # a run goes on into the next column
        return float(left[0]), 0.0, float(right[-1] + 1), float(height)
    return float(left[0]), float(top.min()), float(right[-1] + 1), float(bottom.max() + 1)


def coco_mask(segmentation: Any) -> Polygons | Runs:
    """Reads polygons, or runs in either of COCO's spellings."""
    if not segmentation or not isinstance(segmentation, list | dict):
        raise ValueError("it has no segmentation")
    if isinstance(segmentation, list):
        is_nested = all(isinstance(piece, list) for piece in segmentation)
        pieces = segmentation if is_nested else [segmentation]
        return polygons(list(map(number, piece)) for piece in pieces)
    sides, counts = segmentation.get("size"), segmentation.get("counts")
    size = stated_size(*sides[::-1]) if isinstance(sides, list) and len(sides) == 2 else None
    if size is None or size[0] * size[1] > MOST_PIXELS:
        raise ValueError(f"the size of its mask, {sides!r:.40}, is no [height, width]")
    if not isinstance(counts, str | list):
        raise ValueError("its mask has no counts")
    lengths = _unspelt(counts) if isinstance(counts, str) else list(map(number, counts))
    if sum(lengths) != size[0] * size[1] or any(n < 0 or n % 1 for n in lengths):
        raise ValueError(f"the runs of its mask do not add up to {size[0]}x{size[1]} pixels")
    if not any(lengths[1::2]):
        raise ValueError("its mask is empty")
    return Runs(array("I", map(int, lengths)).tobytes(), size)


def _unspelt(text: str) -> Sequence[float]:
    """Reads compressed counts, which pycocotools trusts: it reads past the end of cut ones.

    A letter has five bits of a signed number, and one that says that more follow. From the fourth
    on, a number is the difference from the run two before.
    """
    lengths: list[int] = []
    value = bits = 0
    for letter in text:
        code = ord(letter) - ord("0")
        if not 0 <= code < 64 or bits > 60:
            raise ValueError(f"the counts of its mask are not COCO's: see {letter!r}")
        value, bits = value | (code & 31) << bits, bits + 5
        if code < 32:
            value -= (code >> 4) << bits
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = bits = 0
    return lengths
