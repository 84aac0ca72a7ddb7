"""Pixel values: distorting and normalizing them."""

from __future__ import annotations

from typing import Any

from shardmill.loading.source import StoredSplit
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

_LUMA = (0.299, 0.587, 0.114)


def distort(image: Any, factors: Any, value_range: tuple[float, float]) -> Any:
    """Scales the brightness, contrast and saturation of a float image by three `factors`.

    The result stays between black and white, and an alpha channel stays as it is.
    """
    if image.shape[-1] == 4:
        return tf.concat([distort(image[..., :3], factors, value_range), image[..., 3:]], axis=-1)
    black, white = value_range
    brightness, contrast, saturation = tf.unstack(factors, 3)
    channels = image.shape[-1]
    # All three are linear, so one product and one sum apply them in a single pass each.
    mixing = tf.eye(channels)
    if channels == 3:
        mixing = saturation * mixing + (1 - saturation) * tf.constant(_LUMA)[:, None]
    mixed = tf.reshape(image, [-1, channels]) @ (mixing * brightness * contrast)
    level = tf.reduce_mean(image) * brightness * (1 - contrast) + black * (1 - brightness)
    return tf.reshape(tf.clip_by_value(mixed + level, black, white), tf.shape(image))


def to_type(image: Any, dtype: Any) -> Any:
    """Returns a float image in the type of the stored pixels: rounded and clipped, if whole."""
    if image.dtype == dtype or dtype.is_floating:
        return tf.cast(image, dtype)
    return tf.saturate_cast(image + 0.5 if dtype.is_unsigned else tf.round(image), dtype)


def normalize(images: Any, how: str, source: StoredSplit) -> Any:
    """Returns a batch of images as float32. `how` is one of `options.NORMALIZATIONS`."""
    values = tf.cast(images, tf.float32)
    if how == "0..1":
        black, white = source.storage.value_range if source.storage else (0, 255)
        return (values - black) / ((white - black) or 1)
    if how == "per_image":
        return tf.image.per_image_standardization(values)
    metadata = source.metadata
    # A channel that never varies has no spread to divide by.
    spread = [std or 1.0 for std in metadata.pixel_std or ()]
    return (values - tf.constant(metadata.pixel_mean, tf.float32)) / tf.constant(spread, tf.float32)
