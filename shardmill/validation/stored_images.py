"""Decoding a batch of stored images in a TensorFlow graph, and summing their pixels."""

from __future__ import annotations

from typing import Any

from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.versions.metadata import StoredImage

tf = import_tensorflow()

# Pixels are summed as float32, in bands that keep that copy in the processor's cache.
_BAND_SAMPLES = 1 << 18
_BAND_ROWS = 256  # a float32 holds the sum of this many squares exactly
_GROUP_SAMPLES = 1 << 21
# Each turn of a loop costs as much as decoding a small image, so one turn decodes this many.
_AT_ONCE = 8


def decode_all(
    image: StoredImage, encoded: Any, stated: Any, stride: Any, first: Any
) -> tuple[Any, Any]:
    """Returns each image's shape, and the count, sums and squares of the pixels by channel.

    These are scaled up from one row of pixels in `stride`, or zero if that is 0. Which row moves on
    with each image, counted from `first`, so that stripes do not bias them.

    Images that all state one shape are stacked, which raises if they differ in truth.
    """
    count, nothing = tf.size(encoded), tf.zeros([3, image.channels], tf.float64)
    samples = tf.maximum(tf.reduce_prod(tf.cast(stated[0], tf.int64)), 1)
    alike = tf.reduce_all(tf.equal(stated, stated[0]))
    turns = tf.cast(_GROUP_SAMPLES // samples, tf.int32) // _AT_ONCE * tf.cast(alike, tf.int32)

    def step(n: Any, shapes: Any, moments: Any) -> Any:
        own_turns = tf.minimum(turns, (count - n) // _AT_ONCE)
        pixels = tf.cond(
            own_turns > 0,
            lambda: _decode_many(image, encoded[n : n + own_turns * _AT_ONCE], stated[0]),
            lambda: _decode(image, tf.gather(encoded, n), tf.gather(stated, n))[None],
        )
        shape = tf.shape(pixels)
        wanted = (stride > 0) & tf.equal(shape[3], image.channels)
        more = tf.cond(
            wanted, lambda: _moments(pixels, image.channels, stride, first + n), lambda: nothing
        )
        shapes = tf.concat([shapes, tf.broadcast_to(shape[1:], [shape[0], 3])], 0)
        return n + shape[0], shapes, moments + more

    _, shapes, moments = tf.while_loop(
        lambda n, *_: n < count,
        step,
        (0, tf.zeros([0, 3], tf.int32), nothing),
        (tf.TensorShape([]), tf.TensorShape([None, 3]), nothing.shape),
        parallel_iterations=1,
    )
    return shapes, moments * tf.cast(stride, tf.float64)


def _decode(image: StoredImage, encoded: Any, stated: Any) -> Any:
    if image.encoding == "raw":
        return tf.reshape(tf.io.decode_raw(encoded, tf.uint8), stated)
    if image.encoding == "png":
        return tf.io.decode_png(encoded)
    return tf.io.decode_jpeg(encoded, dct_method="INTEGER_ACCURATE")


def _decode_many(image: StoredImage, encoded: Any, stated: Any) -> Any:
    stacks = tf.map_fn(
        lambda some: tf.stack([_decode(image, one, stated) for one in tf.unstack(some)]),
        tf.reshape(encoded, [-1, _AT_ONCE]),
        fn_output_signature=tf.uint8,
        parallel_iterations=1,
    )
    return tf.reshape(stacks, tf.concat([[-1], tf.shape(stacks)[2:]], 0))


def _moments(pixels: Any, channels: int, stride: Any, first: Any) -> Any:
    images, height, width, _ = tf.unstack(tf.shape(pixels), 4)
    places = tf.range(height) - tf.range(first, first + images)[:, None]
    chosen = tf.reshape(tf.where(tf.reshape(tf.equal(places % stride, 0), [-1])), [-1])
    rows = tf.reshape(pixels, [-1, width * channels])
    band = tf.clip_by_value(_BAND_SAMPLES // (width * channels), 1, _BAND_ROWS)

    def step(top: Any, moments: Any) -> Any:
        """Sums down the columns first, which vectorizes; three channels side by side do not."""
        samples = tf.cast(tf.gather(rows, chosen[top : top + band]), tf.float32)
        sums = tf.reduce_sum(samples, 0)
        counts = tf.fill(tf.shape(sums), tf.cast(tf.shape(samples)[0], tf.float32))
        with tf.control_dependencies([sums]):  # so that the squares can take the samples' memory
            squares = tf.square(samples)
        columns = tf.cast(tf.stack([counts, sums, tf.reduce_sum(squares, 0)]), tf.float64)
        return top + band, moments + tf.reduce_sum(tf.reshape(columns, [3, -1, channels]), 1)

    start = (0, tf.zeros([3, channels], tf.float64))
    return tf.while_loop(lambda top, _: top < tf.size(chosen), step, start, parallel_iterations=1)[
        1
    ]
