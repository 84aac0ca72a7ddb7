"""What a build does to an image file, in TensorFlow's graph, so that a server can do it too."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from shardmill.loading.decoding import decode_image
from shardmill.options import ImageOptions
from shardmill.pipelines.tf_transform.orientation import FileBytes, png_chunk, upright

_LUMA = (0.299, 0.587, 0.114)
_FULL_SCALES = (255, 1023, 4095, 65535)  # as in `imaging.colour`
_PNG_DEPTH_AND_TYPE = 24
_DEEP_GREY = b"\x10\x00"


def stored_pixels(data: Any, options: ImageOptions) -> Any:
    """Returns the uint8 pixels that `load` would give of this file. `options` are resolved."""
    file = FileBytes(data)
    is_jpeg = file.has(0, b"\xff\xd8")
    decoded = tf.cond(
        is_jpeg, lambda: decode_image(data, "jpeg", 3), lambda: _flattened(data, file, options)
    )
    source = _in_channels(upright(tf.ensure_shape(decoded, [None, None, 3]), file), options)
    pixels = _fitted(source, options) if options.target else source
    if options.encoding == "jpeg":
        # A model is trained on what the compression has left. A JPEG that fits is stored as it is.
        as_is = is_jpeg & tf.reduce_all(tf.shape(pixels) == tf.shape(source))
        pixels = tf.cond(as_is, lambda: pixels, lambda: _compressed(pixels, options))
    return tf.ensure_shape(pixels, [None, None, options.channels])


def _flattened(data: Any, file: FileBytes, options: ImageOptions) -> Any:
    """Returns any other format as RGB, on the colour behind transparency."""
    is_png = file.has(0, b"\x89PNG")
    pixels = tf.case(
        [
            (is_png & file.has(_PNG_DEPTH_AND_TYPE, _DEEP_GREY), lambda: _eight_bits(data)),
            (is_png, lambda: _png(data, file)),
        ],
        lambda: tf.io.decode_image(data, expand_animations=False),
    )
    pixels = tf.cast(tf.ensure_shape(pixels, [None, None, None]), tf.float32)
    channels = tf.shape(pixels)[2]
    colours = tf.gather(pixels, tf.minimum([0, 1, 2], channels - 1), axis=2)
    alpha = tf.where(channels == 4, pixels[..., -1:] / 255, 1.0)
    return _levels(
        colours * alpha + tf.constant(list(options.alpha_colour), tf.float32) * (1 - alpha)
    )


def _png(data: Any, file: FileBytes) -> Any:
    # The alpha that TensorFlow adds to a file of 4 bits is 15, which is all but transparent.
    is_shallow = file.number(_PNG_DEPTH_AND_TYPE) < 8
    is_opaque = is_shallow & (png_chunk(file, b"tRNS") > file.size)
    return tf.cond(is_opaque, lambda: tf.io.decode_png(data, 3), lambda: tf.io.decode_png(data, 4))


def _eight_bits(data: Any) -> Any:
    values, alpha = tf.split(tf.cast(tf.io.decode_png(data, 4, tf.uint16), tf.float32), [3, 1], 2)
    scales = tf.constant(_FULL_SCALES, tf.float32)
    full = tf.reduce_min(scales[scales >= tf.reduce_max(values)])
    return _levels(tf.concat([values / full, alpha / scales[-1]], axis=2) * 255)


def _in_channels(rgb: Any, options: ImageOptions) -> Any:
    if options.channels == 3:
        return rgb
    return _levels(tf.reduce_sum(tf.cast(rgb, tf.float32) * _LUMA, axis=-1, keepdims=True))


def _fitted(pixels: Any, options: ImageOptions) -> Any:
    """Follows `imaging.geometry.fit_geometry`, with sizes as (height, width)."""
    assert options.target
    source = tf.cast(tf.shape(pixels)[:2], tf.float64)
    target = tf.constant(options.target[::-1], tf.float64)
    content, start, scale = target, tf.zeros_like(source), target / source
    if options.fit == "crop":
        scale = tf.reduce_max(scale) * tf.ones_like(scale)
        start = (source - target / scale) / 2
    elif options.fit != "stretch":
        side = (tf.argmax if options.fit == "shortest" else tf.argmin)(scale)
        content = tf.maximum(tf.round(source * target[side] / source[side]), 1)
        scale = content / source
    resized = tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=tf.cast(content, tf.int32),
        scale=tf.cast(scale, tf.float32),
        translation=tf.cast(-start * scale, tf.float32),
        kernel_type="keyscubic",
    )
    if options.fit != "pad":
        return _levels(resized[0])
    spare = tf.cast(target - content, tf.int32)
    margins = tf.concat([tf.stack([spare // 2, spare - spare // 2], axis=1), [[0, 0]]], axis=0)
    colour = tf.cast(_in_channels(tf.constant(list(options.pad_colour)), options), tf.float32)
    return _levels(tf.pad(resized[0] - colour, margins) + colour)


def _compressed(pixels: Any, options: ImageOptions) -> Any:
    return decode_image(
        tf.io.encode_jpeg(pixels, quality=options.quality), "jpeg", options.channels
    )


def _levels(values: Any) -> Any:
    return tf.saturate_cast(values + 0.5, tf.uint8)
