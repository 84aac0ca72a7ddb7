"""From a source image to the bytes that a record holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.decode import decode
from shardmill.imaging.encode import encode
from shardmill.imaging.masks import prepare_mask
from shardmill.imaging.perceptual import is_blank, perceptual_hashes
from shardmill.imaging.picture import Picture
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.imaging.resample import resample
from shardmill.options.image import ImageOptions


def content_hash(data: bytes | NDArray[Any]) -> bytes:
    """Returns the SHA-256 of a file's bytes, or of an array's type, shape and values."""
    if isinstance(data, np.ndarray):
        data = f"{data.dtype.str}{data.shape}".encode() + data.tobytes()
    return sha256(data).digest()


@dataclass(slots=True)
class Accepted:
    """A source that has passed every check. `mask` is as it will be stored."""

    data: bytes | NDArray[np.uint8]
    picture: Picture
    mask: bytes | None


def accept(
    data: bytes | NDArray[np.uint8], options: ImageOptions, mask: bytes | NDArray[Any] | None = None
) -> Accepted:
    """Decodes an image and its mask. Raises `Rejected` for a bad one, and never prints."""
    picture = decode(data, options)
    if mask is not None:
        mask = prepare_mask(mask, picture.geometry, picture.orientation, options)
    return Accepted(data, picture, mask)


def prepare_images(sources: Sequence[Accepted], options: ImageOptions) -> list[PreparedImage]:
    """Returns the images as they are stored: upright, in sRGB, fitted and encoded.

    Each depends on nothing but its source, the resolved `options` and `pixel_recipe`, and
    TensorFlow can decode it. Every step is taken for all before the next, which keeps its code in
    the processor's caches: small images take a quarter less time so.
    """
    hashes = perceptual_hashes([source.picture for source in sources])
    stored = [_stored(source, options) for source in sources]
    return list(map(_described, sources, hashes, stored))


def _stored(source: Accepted, options: ImageOptions) -> bytes:
    picture = source.picture
    if picture.storable and isinstance(source.data, bytes):
        return source.data
    return encode(resample(picture), picture.geometry, options)


def _described(source: Accepted, hashed: bytes, stored: bytes) -> PreparedImage:
    picture, source_hash = source.picture, content_hash(source.data)
    facts = ImageFacts(
        *picture.geometry.size,
        source_hash if stored is source.data else sha256(stored).digest(),
        *picture.geometry.source,
        picture.orientation,
        picture.format,
        source_hash,
        hashed,
        is_blank(picture, hashed),
    )
    return PreparedImage(stored, facts, source.mask)
