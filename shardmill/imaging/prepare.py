"""From a source image to the bytes that a record holds."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.decode import decode
from shardmill.imaging.encode import encode
from shardmill.imaging.masks import prepare_mask
from shardmill.imaging.perceptual import is_blank, perceptual_hash
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.imaging.resample import resample
from shardmill.options.image import ImageOptions

# glibc hands freed blocks back to the system unless it has seen a larger one freed, so each image
# would fault its buffers in afresh, which can cost as much as decoding. This one is never touched.
np.empty(24 << 20, np.uint8)


def content_hash(data: bytes | NDArray[Any]) -> bytes:
    """Returns the SHA-256 of a file's bytes, or of an array's type, shape and values."""
    if isinstance(data, np.ndarray):
        data = f"{data.dtype.str}{data.shape}".encode() + data.tobytes()
    return sha256(data).digest()


def prepare_image(
    data: bytes | NDArray[np.uint8],
    options: ImageOptions,
    mask: bytes | NDArray[Any] | None = None,
) -> PreparedImage:
    """Returns the image and its mask as they are stored: upright, in sRGB, fitted and encoded.

    The result depends on nothing but the arguments and `pixel_recipe`, and TensorFlow can decode
    it. `options` are resolved. Raises `Rejected` for a bad image or mask, and never prints.
    """
    picture = decode(data, options)
    geometry = picture.geometry
    if mask is not None:
        mask = prepare_mask(mask, geometry, picture.orientation, options)
    source_hash = content_hash(data)
    hashed = perceptual_hash(picture)
    if picture.storable and isinstance(data, bytes):
        encoded, stored_hash = data, source_hash
    else:
        encoded = encode(resample(picture), geometry, options)
        stored_hash = sha256(encoded).digest()
    facts = ImageFacts(
        *geometry.size,
        stored_hash,
        *geometry.source,
        picture.orientation,
        picture.format,
        source_hash,
        hashed,
        is_blank(picture, hashed),
    )
    return PreparedImage(encoded, facts, mask)
