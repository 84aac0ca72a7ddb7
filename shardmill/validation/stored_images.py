"""Decoding stored images with TensorFlow, a few at a time, and summing their pixels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# Images of one shape, as count x height x width x channels.
Stack = NDArray[np.uint8]

# A call of TensorFlow costs more than decoding a small image, so one decodes up to so many samples.
_GROUP_SAMPLES = 1 << 22
# So does a turn of a graph's loop, which therefore decodes this many images.
_AT_ONCE = 8
# Pixels are summed as float32, in bands that keep that copy in the processor's cache.
_BAND_SAMPLES = 1 << 18
_BAND_ROWS = 256  # a float32 holds the sum of this many squares exactly
_ONES = np.ones(_BAND_ROWS, np.float32)  # a product with these is NumPy's fastest sum


def decoded(encoding: str, encoded: Any, stated: NDArray[np.int64]) -> Iterator[Stack]:
    """Yields the images of a string tensor in order. `stated` has the shape that each claims.

    Raw pixels that do not fill their shape come as an image of no pixels.
    """
    sizes = stated.clip(0).prod(axis=1, dtype=float)
    ends = sizes.cumsum()
    as_bytes = cache(encoded.numpy)
    start = 0
    while start < len(ends):
        before = ends[start - 1] if start else 0
        count = int(ends.searchsorted(before + _GROUP_SAMPLES, "right")) - start
        count = count - count % _AT_ONCE if count >= _AT_ONCE else 1
        if encoding == "raw":
            group = slice(start, start + count)
            filled = (sizes[group] == list(map(len, as_bytes()[group]))) & (sizes[group] > 0)
            samples = np.frombuffer(b"".join(as_bytes()[group]), np.uint8)
            yield from _stacks(samples, stated[group] * filled[:, None])
        elif count == 1:
            yield np.asarray(memoryview(_decode(encoding, as_bytes()[start])))[None]
        else:
            samples, shapes = group_decoder(encoding)(encoded, start, count)
            yield from _stacks(np.asarray(memoryview(samples)), shapes.numpy())
        start += count


def _stacks(samples: NDArray[np.uint8], shapes: NDArray[np.int64]) -> Iterator[Stack]:
    if (shapes == shapes[0]).all() and shapes.all():
        yield samples.reshape(-1, *shapes[0])
        return
    start = 0
    for height, width, channels in shapes.tolist():
        end = start + height * width * channels
        yield samples[start:end].reshape(1, height, width, channels)
        start = end


def _decode(encoding: str, encoded: Any) -> Any:
    if encoding == "png":
        return tf.io.decode_png(encoded)
    return tf.io.decode_jpeg(encoded, dct_method="INTEGER_ACCURATE")


@cache
def group_decoder(encoding: str) -> Any:
    """Returns a graph that gives the samples of some images end to end, and their shapes."""

    def decode_group(encoded: Any, start: Any, count: Any) -> tuple[Any, Any]:
        turns = tf.reshape(tf.slice(encoded, [start], [count]), [-1, _AT_ONCE])

        def turn(n: Any, samples: Any, shapes: Any) -> tuple[Any, Any, Any]:
            images = [_decode(encoding, one) for one in tf.unstack(tf.gather(turns, n))]
            flat = tf.constant([-1])
            samples = samples.write(n, tf.concat([tf.reshape(i, flat) for i in images], 0))
            return n + 1, samples, shapes.write(n, tf.shape_n(images))

        size = count // _AT_ONCE
        samples = tf.TensorArray(tf.uint8, size, infer_shape=False, element_shape=[None])
        shapes = tf.TensorArray(tf.int32, size, element_shape=[_AT_ONCE, 3])
        _, samples, shapes = tf.while_loop(
            lambda n, *_: n < size, turn, (0, samples, shapes), parallel_iterations=1
        )
        return samples.concat(), shapes.concat()

    number = tf.TensorSpec([], tf.int32)
    graph = tf.function(decode_group, autograph=False)
    return graph.get_concrete_function(tf.TensorSpec([None], tf.string), number, number)


def pixel_sums(stack: Stack, stride: int, first: int) -> NDArray[np.float64]:
    """Returns the count, sums and squares of the pixels, by channel.

    They are scaled up from one row of pixels in `stride`. Which row moves on with each image,
    counted from `first`, so that stripes do not bias them.
    """
    count, _, width, channels = stack.shape
    band = min(max(_BAND_SAMPLES // (width * channels), 1), _BAND_ROWS)
    # Down the columns first, which vectorizes; three channels side by side do not.
    columns = np.zeros((3, width * channels))
    for image in range(min(stride, count)):
        rows = stack[image::stride, (first + image) % stride :: stride].reshape(
            -1, width * channels
        )
        columns[0] += len(rows)
        for top in range(0, len(rows), band):
            samples = rows[top : top + band].astype(np.float32)
            columns[1] += _ONES[: len(samples)] @ samples
            columns[2] += _ONES[: len(samples)] @ np.square(samples, out=samples)
    return np.asarray(np.full(width, float(stride)) @ columns.reshape(3, width, channels))
