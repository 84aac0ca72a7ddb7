"""A short way for small images of one shape that keep their size: each step is taken for all."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from shardmill.imaging.encode import encode_stack
from shardmill.imaging.measures import lines_of, measure
from shardmill.imaging.perceptual import SMALL_SIDE, are_blank, hashes_of
from shardmill.imaging.picture import Pixels
from shardmill.imaging.png import decode_alike, plain_shape
from shardmill.imaging.prepare import content_hash
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.imaging.recipe import check_size
from shardmill.imaging.sums import pixel_sums
from shardmill.model.rejections import Rejected
from shardmill.options.image import ImageOptions


def may_start_a_stack(source: object, options: ImageOptions) -> bool:
    """Whether it is a plain PNG or an array, and small, and keeps its size and colours."""
    shape: tuple[int, ...] | None = None
    if type(source) is bytes:  # and no `StoredFile`
        shape = plain_shape(source)
    elif isinstance(source, np.ndarray) and source.dtype == np.uint8 and source.size:
        shape = (*source.shape, 1) if source.ndim == 2 else source.shape
    if not shape or shape[2:] not in ((1,), (options.channels,)) or max(shape) > SMALL_SIDE:
        return False
    try:
        return check_size((shape[1], shape[0]), options).unchanged
    except Rejected:
        return False


def prepare_stack(sources: Sequence[Any], options: ImageOptions) -> list[PreparedImage] | None:
    """Gives what `Preparation` would, or None unless all are sound and like the first.

    That one `may_start_a_stack`.
    """
    if (stack := _stacked(sources)) is None:
        return None
    (height, width), kind = stack.shape[1:3], "png" if type(sources[0]) is bytes else "array"
    stack = stack.reshape(len(stack), height, width, -1)
    filled = stack if stack.shape[3] == options.channels else stack.repeat(3, axis=3)
    stored = encode_stack(filled, options)
    found = zip(
        [sha256(own).digest() for own in stored],
        map(content_hash, sources),
        hashes_of(stack),
        are_blank(stack),
        map(pixel_sums, filled),
        measure([lines_of(stack)]),
        strict=True,
    )
    facts = [
        ImageFacts(width, height, own, width, height, 1, kind, source, hashed, blank, sums, *more)
        for own, source, hashed, blank, sums, more in found
    ]
    return list(map(PreparedImage, stored, facts))


def _stacked(sources: Sequence[Any]) -> Pixels | None:
    kinds = set(map(type, sources))
    if kinds == {bytes}:
        return decode_alike(sources)
    is_alike = kinds == {np.ndarray} and len({(own.shape, own.dtype) for own in sources}) == 1
    return np.array(sources) if is_alike else None
