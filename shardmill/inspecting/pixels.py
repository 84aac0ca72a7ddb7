"""How a record holds its image, and turning that into pixels without TensorFlow."""

from __future__ import annotations

import base64
import binascii
import io
import math
import struct
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from shardmill.inspecting.tensors import parse_tensor
from shardmill.model.errors import UsageError
from shardmill.records.features import ENCODED, HEIGHT, WIDTH
from shardmill.versions.metadata import Metadata

Shape = tuple[int, int, int]
Features = Mapping[str, Sequence[Any]]

# The formats that TensorFlow decodes, and the two others that datasets are kept in. Pillow's
# remaining plugins are left out: some run other programs, and some take raw pixels for a file.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")
_UNDECODABLE = (OSError, SyntaxError, ValueError, EOFError, struct.error)


class BadImage(Exception):
    """An image cannot be decoded. The text completes a sentence about it, as "is empty" does."""


@dataclass(frozen=True)
class ImageStorage:
    """How an image feature becomes pixels.

    Attributes:
        key: The feature that holds the image.
        kind: `encoded` is an image file; `raw` is pixels as bytes, height x width x channels;
            `base64` is the same as URL-safe base64 text; `numbers` is a float or int64 list;
            `tensor` is from `tf.io.serialize_tensor`, and holds its own shape.
        dtype: Of a pixel, as NumPy and TensorFlow name it. Raw pixels are little-endian.
        height: Known to hold for every record, else None. Likewise `width` and `channels`.
        height_key: The int64 feature with each record's own height, where there is one. Likewise
            `width_key` and `channels_key`.
        shape_key: The feature with each record's height, width and perhaps channels.
        shape_dtype: `int32` or `int64` where that feature is raw bytes, and not an int64 list.
        channels_first: Whether the pixels, and a stored shape, are channels x height x width.
        value_range: The values of black and white, for pixels that are not 8-bit.
    """

    key: str
    kind: Literal["encoded", "raw", "base64", "numbers", "tensor"]
    dtype: str = "uint8"
    height: int | None = None
    width: int | None = None
    channels: int | None = None
    height_key: str | None = None
    width_key: str | None = None
    channels_key: str | None = None
    shape_key: str | None = None
    shape_dtype: str | None = None
    channels_first: bool = False
    value_range: tuple[float, float] = (0, 255)

    @property
    def needs_shape(self) -> bool:
        """Whether the image feature says nothing of its own shape."""
        return self.kind not in ("encoded", "tensor")

    def stated_shape(self, features: Features) -> Shape | None:
        """Returns one record's height, width and channels; None if it does not state them."""
        if self.height and self.width and self.channels:
            return self.height, self.width, self.channels
        sides: list[Any]
        if self.kind == "tensor":
            tensor = self._tensor(features)
            sides = [] if tensor is None else list(tensor.shape)
        elif self.shape_key:
            sides = list(features.get(self.shape_key, ()))
            if self.shape_dtype:
                packed = sides[0] if len(sides) == 1 and isinstance(sides[0], bytes) else b""
                whole = len(packed) % np.dtype(self.shape_dtype).itemsize == 0
                sides = np.frombuffer(packed, self.shape_dtype).tolist() if whole else []
        else:
            keys = filter(None, (self.height_key, self.width_key, self.channels_key))
            sides = [(features.get(key) or [0])[0] for key in keys]
        if self.channels_first:
            sides = [*sides[1:], *sides[:1]] if len(sides) == 3 else []
        if len(sides) == 2:
            sides.append(self.channels)
        if len(sides) != 3 or not all(isinstance(side, int) and side > 0 for side in sides):
            return None
        return sides[0], sides[1], sides[2]

    def _tensor(self, features: Features) -> NDArray[Any] | None:
        data = next(iter(features.get(self.key, ())), None)
        tensor = parse_tensor(data) if isinstance(data, bytes) else None
        return tensor if tensor is not None and tensor.dtype == self.dtype else None

    def flat_pixels(self, features: Features) -> NDArray[Any]:
        """Returns the values of an image that is no image file. Raises `BadImage`."""
        if self.kind == "numbers":
            values = features.get(self.key)
            if not values or isinstance(values[0], bytes):
                raise BadImage("is empty" if not values else "holds bytes, not numbers")
            return np.array(values, self.dtype)
        data = only_bytes(features, self.key)
        if self.kind == "tensor":
            if (tensor := self._tensor(features)) is None:
                raise BadImage(f"is not a serialized tensor of {self.dtype} pixels")
            return tensor.ravel()
        if self.kind == "base64":
            try:
                data = base64.b64decode(data, altchars=b"-_", validate=True)
            except binascii.Error:
                raise BadImage("is not base64 text") from None
        if len(data) % np.dtype(self.dtype).itemsize:
            raise BadImage(f"has {len(data):,} bytes, which are no {self.dtype} pixels")
        return np.frombuffer(data, self.dtype)

    def pixels(self, features: Features) -> NDArray[Any]:
        """Returns one record's pixels, as height x width x channels. Raises `BadImage`."""
        if self.kind == "encoded":
            picture = decode_file(only_bytes(features, self.key))
            if picture.mode not in ("L", "RGB", "RGBA", "I;16"):
                picture = _plain(picture)
            return np.atleast_3d(np.array(picture))
        flat, shape = self.flat_pixels(features), self.stated_shape(features)
        if shape is None:
            raise BadImage("has no stated shape")
        if flat.size != math.prod(shape):
            raise BadImage(
                f"has {flat.size:,} values, and its shape {shape} needs {math.prod(shape):,}"
            )
        if self.channels_first:
            flat = flat.reshape(shape[2], -1).T
        return flat.reshape(shape).copy()

    def picture(self, features: Features) -> Image.Image:
        """Returns one record's image in mode L, RGB or RGBA. Raises `BadImage`."""
        if self.kind == "encoded":
            return _plain(decode_file(only_bytes(features, self.key)))
        return _from_pixels(self.pixels(features), self.value_range)


def storage_of(metadata: Metadata) -> ImageStorage | None:
    """Returns how the records of a version hold their image, if they have one."""
    schema, image = metadata.features, metadata.image
    if image is None:
        return None
    return ImageStorage(
        schema[ENCODED].key,
        "raw" if image.encoding == "raw" else "encoded",
        channels=image.channels,
        height_key=schema[HEIGHT].key,
        width_key=schema[WIDTH].key,
    )


def only_bytes(features: Features, key: str) -> bytes:
    """Returns the single value of an image feature. Raises `BadImage` if there is none."""
    values = features.get(key)
    if values is None:
        raise BadImage("is missing")
    if len(values) > 1 or (values and not isinstance(values[0], bytes)):
        raise BadImage("is not one bytes value")
    if not values or not values[0]:
        raise BadImage("is empty")
    return bytes(values[0])


def open_file(data: bytes) -> Image.Image:
    """Reads the header of an image file. Raises `BadImage`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise BadImage("is not an image file of a known format") from None
    except (*_UNDECODABLE, Image.DecompressionBombError) as error:
        raise BadImage(f"cannot be decoded ({error})") from None


def decode_file(data: bytes) -> Image.Image:
    """Decodes an image file as TensorFlow does, without its EXIF orientation."""
    picture = open_file(data)
    try:
        picture.load()
    except _UNDECODABLE as error:
        raise BadImage(f"cannot be decoded ({error})") from None
    return picture


def parse_shape(shape: str | Sequence[int]) -> tuple[int, ...]:
    """Returns (height, width) or (height, width, channels) from that, or from "28,28,1"."""
    if isinstance(shape, str):
        sides = shape.lower().replace("x", ",").strip("()[] ").split(",")
    else:
        sides = [str(side) for side in np.atleast_1d(shape).tolist()]
    if len(sides) not in (2, 3) or not all(s.strip().isdecimal() and int(s) for s in sides):
        raise UsageError(
            f"The shape {shape!r} cannot be understood. Give height, width and channels: "
            "--shape 28,28,1, or shape=(28, 28, 1) in Python."
        )
    return tuple(map(int, sides))


def _plain(picture: Image.Image) -> Image.Image:
    if picture.mode in ("L", "RGB", "RGBA"):
        return picture
    if picture.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(picture))
        return _from_pixels(pixels, usual_range(pixels))
    if picture.mode == "1":
        return picture.convert("L")
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def usual_range(values: NDArray[Any]) -> tuple[float, float]:
    """Returns black and white: the first customary range that holds `values`, else their own."""
    if values.dtype.itemsize <= 2 and values.dtype.kind == "u":
        return 0, 256**values.dtype.itemsize - 1
    finite = values[np.isfinite(values)]
    least, most = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    ranges = [(0, 1), (-0.5, 0.5), (-1, 1)] if values.dtype.kind == "f" else []
    return next(
        (low, high)
        for low, high in (*ranges, (0, 255), (least, most))
        if low <= least and most <= high
    )


def _from_pixels(pixels: NDArray[Any], value_range: tuple[float, float]) -> Image.Image:
    if pixels.dtype != np.uint8:
        low, high = value_range
        values = np.clip(np.nan_to_num(pixels.astype(np.float64)), low, high)
        pixels = np.rint((values - low) * 255 / ((high - low) or 1)).astype(np.uint8)
    # Of two channels, or more than four, the first stands for the picture.
    return Image.fromarray(pixels if pixels.shape[2] in (3, 4) else pixels[..., 0])
