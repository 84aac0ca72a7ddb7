"""Images that a source holds itself: arrays, Pillow images and the bytes of files."""

from __future__ import annotations

import io
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Extent, ImageRef
from shardmill.sources.paths.names import is_image_name

_CHANNELS = (1, 2, 3, 4)
_ROUNDING = 1e-3  # resizing in floats overshoots a little


def is_array(value: Any) -> bool:
    return len(getattr(value, "shape", ())) >= 2


def is_grey(value: Any) -> bool:
    return is_array(value) and tuple(value.shape[2:]) in ((), (1,))


def is_embedded(value: Any) -> bool:
    """Whether a cell holds an image, and not the path of one."""
    if isinstance(value, dict):
        value = value.get("bytes")
    if isinstance(value, bytes):  # which is also how TensorFlow and NumPy give paths
        return len(value) > 4096 or b"\0" in value or not is_image_name(value.decode("latin-1"))
    return (
        isinstance(value, bytearray | Extent | Rejected)
        or is_array(value)
        or hasattr(value, "getbands")
    )


def check_batch(images: Any) -> None:
    """Refuses an array that is no batch of images, before any row is made of it."""
    if images.ndim not in (3, 4) or (images.ndim == 3 and images.shape[2] == 3 < images.shape[1]):
        raise Rejected(
            Reason.BAD_ROW,
            f"an array of shape {images.shape} is no batch of images; reshape it to "
            "(images, height, width) or (images, height, width, channels)",
        )
    _channels_last(images[0])
    _check_range(images)


def _channels_last(array: Any) -> Any:
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and array.shape[0] in _CHANNELS:
        array = array.transpose(1, 2, 0)  # as PyTorch has them
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)):
        raise Rejected(
            Reason.BAD_ROW, f"an image of shape {array.shape} is not height x width [x channels]"
        )
    return array


def _check_range(array: Any) -> None:
    kind = array.dtype.kind
    if kind not in "buif":
        raise UsageError(f"Images of type {array.dtype} cannot be read. Convert them to uint8.")
    if kind == "b" or array.dtype.name in ("uint8", "uint16"):
        return
    low, high = array.min(), array.max()
    if kind == "f" and not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise UsageError(
            f"Images of floats must lie in 0..1, and these go from {low:g} to {high:g}. Undo any "
            "normalization, or convert values in 0..255 with images.round().astype('uint8')."
        )
    if low < -_ROUNDING or high > 255:
        raise UsageError(
            f"Images of type {array.dtype} must lie in 0..255, and these go from {low} to {high}. "
            "Scale them to uint8, or to uint16 with 65,535 as white."
        )


def _from_array(value: Any, is_mask: bool) -> Any:
    import numpy as np

    array = _channels_last(np.asarray(value))
    if is_mask and array.dtype != np.uint8:
        if array.min() < 0 or array.max() > 255 or (array != array.astype(np.uint8)).any():
            raise Rejected(Reason.BAD_MASK, "its values are not whole numbers from 0 to 255")
    elif array.dtype != np.uint8:
        _check_range(array)
        if array.dtype.kind in "bf":
            array = np.rint(array.astype(np.float32) * 255)
        elif array.dtype.name == "uint16":
            array = np.rint(array / 257)
    return np.ascontiguousarray(array, np.uint8)


def _from_pillow(image: Any) -> bytes:
    """Saves it without loss, so that its mode, profile and orientation are read like any file's."""
    kind = "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else "TIFF"
    extra = {"compress_level": 1} if kind == "PNG" else {}
    saved = io.BytesIO()
    try:
        image.load()
        if orientation := image.getexif().get(0x0112):
            exif = type(image.getexif())()
            exif[0x0112] = orientation
            extra["exif"] = exif
        image.save(saved, kind, **extra)
    except (OSError, ValueError, SyntaxError) as error:
        raise Rejected(Reason.UNDECODABLE, f"Pillow cannot load it: {error}") from None
    return saved.getvalue()


def snapshot(image: Any) -> dict[str, bytes | Rejected]:
    """Returns a Pillow image as it is now: its owner may seek in it, draw on it or close it."""
    try:
        return {"bytes": _from_pillow(image)}
    except Rejected as rejected:
        return {"bytes": rejected}


def embedded(value: Any, *, is_mask: bool = False) -> ImageRef:
    """Returns the bytes of a file, or uint8 pixels with the channels last.

    Floats in 0..1 and 16-bit values are scaled. Other ranges raise `UsageError`: with them, even
    the images that happen to lie in range would be misread.
    """
    if isinstance(value, dict):
        value = value["bytes"]
    if isinstance(value, Rejected):
        raise value
    if isinstance(value, Extent):
        return value
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    image: ImageRef = _from_array(value, is_mask) if is_array(value) else _from_pillow(value)
    return image
