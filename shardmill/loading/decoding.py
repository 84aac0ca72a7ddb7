"""Stored images and masks as pixels, in TensorFlow's graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from shardmill.inspecting.pixels import ImageStorage, decode_file
from shardmill.loading.parsing import only_if
from shardmill.loading.source import BY_PILLOW
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()


def raw_pixels(stored: Any, storage: ImageStorage, shape: list[Any]) -> Any:
    """Returns one image that is no image file, or a batch of equal ones, in `shape`."""
    if storage.kind == "numbers":
        flat = tf.cast(stored, storage.dtype)
    else:
        data = tf.io.decode_base64(stored) if storage.kind == "base64" else stored
        flat = tf.io.decode_raw(data, storage.dtype)
    if storage.channels_first:
        planes = tf.reshape(flat, [*shape[:-3], shape[-1], -1])
        flat = tf.linalg.matrix_transpose(planes)
    return tf.reshape(flat, shape)


def decode_tensor(data: Any, storage: ImageStorage, channels: int) -> Any:
    """Returns what `tf.io.serialize_tensor` wrote, as height x width x channels."""
    pixels = tf.io.parse_tensor(data, tf.as_dtype(storage.dtype))
    if storage.channels_first:
        pixels = tf.transpose(pixels, [1, 2, 0])
    return tf.reshape(pixels, [tf.shape(pixels)[0], tf.shape(pixels)[1], channels])


def decode_image(data: Any, encoding: str, channels: int) -> Any:
    """Returns the uint8 pixels of an image file."""

    def jpeg() -> Any:
        # TensorFlow's default DCT is a fast approximation. This one gives Pillow's pixels.
        return tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")

    if encoding == "png":
        return tf.io.decode_png(data, channels)
    if encoding == "jpeg":
        return jpeg()
    if encoding == BY_PILLOW:
        pixels = tf.numpy_function(_pillow_pixels, [data, channels], tf.uint8, stateful=False)
        return tf.ensure_shape(pixels, [None, None, channels])
    empty = "A record's image is empty. `shardmill validate` names it, and keys= skips images."
    is_jpeg = tf.strings.substr(only_if(data != b"", empty, data), 0, 2) == b"\xff\xd8"
    pixels = tf.cond(
        is_jpeg, jpeg, lambda: tf.io.decode_image(data, channels, expand_animations=False)
    )
    return tf.ensure_shape(pixels, [None, None, channels])


def decode_grey(data: Any, encoding: str, channels: int, place: str) -> Any:
    """Like `decode_image` for grey, or grey and alpha, but fails where colour would be lost."""
    pixels = decode_image(data, encoding, channels + 2)
    fault = (
        f"An image in {place} has colour, though those at the starts of the files are grey. "
        "Give channels=3 to load them all in colour, or channels=1 for grey."
    )
    return only_if(pixels[..., :2] == pixels[..., 2:3], fault, pixels[..., 2:])


def _pillow_pixels(data: bytes, channels: int) -> Any:
    picture = ImageStorage("", "encoded").picture({"": [data]})
    return np.atleast_3d(np.array(picture.convert(("L", "LA", "RGB", "RGBA")[channels - 1])))


def decode_mask(data: Any, *, foreign: bool) -> Any:
    """Returns the class id of each pixel, as height x width x 1."""
    if not foreign:
        return tf.io.decode_png(data, channels=1)
    # Other people's masks may have a palette, whose colours TensorFlow would return.
    mask = tf.numpy_function(_class_ids, [data], tf.uint8, stateful=False)
    return tf.ensure_shape(mask, [None, None, 1])


def _class_ids(data: bytes) -> Any:
    ids = np.asarray(decode_file(data))
    if ids.ndim != 2 or ids.max() > 255:
        raise ValueError("A mask is no one-channel image of ids to 255. Leave it out with keys=.")
    return ids.astype(np.uint8)[..., None]
