"""From a source image to the bytes that a record holds."""

from __future__ import annotations

import hashlib
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shardmill.imaging.geometry import fit_geometry
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.imaging.recipe import check_size
from shardmill.options.image import ImageOptions
from shardmill.rejections import Reason, Rejected


def content_hash(data: bytes | NDArray[np.uint8]) -> bytes:
    """Returns the SHA-256 of a file's bytes, or of an array's shape, type and values."""
    if isinstance(data, np.ndarray):
        data = f"{data.dtype.str}{data.shape}".encode() + data.tobytes()
    return hashlib.sha256(data).digest()


def _open(data: bytes | NDArray[np.uint8]) -> Image.Image:
    if isinstance(data, np.ndarray):
        return Image.fromarray(data[..., 0] if data.shape[2:] == (1,) else data)
    if not data:
        raise Rejected(Reason.EMPTY, "the file has no bytes")
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "BMP", "WEBP"))
        image.load()
    except (OSError, SyntaxError, ValueError) as error:
        reason = Reason.TRUNCATED if "truncated" in str(error) else Reason.UNDECODABLE
        raise Rejected(reason, "the file cannot be decoded") from None
    return image


def _save(image: Image.Image, encoding: str, quality: int) -> bytes:
    if encoding == "raw":
        return image.tobytes()
    image.save(file := io.BytesIO(), encoding, quality=quality)
    return file.getvalue()


def prepare_image(
    data: bytes | NDArray[np.uint8],
    options: ImageOptions,
    mask: bytes | NDArray[np.uint8] | None = None,
) -> PreparedImage:
    """Returns the image as it is stored. Raises `Rejected` for a bad image or mask."""
    source = _open(data)
    orientation = source.getexif().get(274) or 1
    image = ImageOps.exif_transpose(source).convert("RGB" if options.channels == 3 else "L")
    check_size(image.size, options)
    geometry = fit_geometry(image.size, options.target, options.fit)
    stored = Image.new(image.mode, geometry.size)
    stored.paste(image.resize(geometry.content, 3, geometry.window), geometry.offset)
    encoded = _save(stored, options.encoding or "jpeg", options.quality)
    stored_mask = None
    if mask is not None:
        ids = Image.fromarray(np.asarray(_open(mask), np.uint8))
        if ids.size != image.size:
            raise Rejected(Reason.MASK_SIZE, f"the mask is {ids.size}, the image {image.size}")
        canvas = Image.new("L", geometry.size, options.mask_ignore)
        canvas.paste(ids.resize(geometry.content, 0, geometry.window), geometry.offset)
        stored_mask = _save(canvas, "png", 0)
    small = image.convert("L").resize((8, 8))
    facts = ImageFacts(
        *stored.size,
        content_hash(encoded),
        *image.size,
        orientation,
        (source.format or "array").lower(),
        content_hash(data),
        small.tobytes(),
        bool(np.ptp(np.asarray(small)) < 3),
    )
    return PreparedImage(encoded, facts, stored_mask)
