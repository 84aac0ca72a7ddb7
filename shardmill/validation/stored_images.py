"""Decoding stored images with TensorFlow, a few at a time, to find their shapes."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# The height, width and channels of each image.
Shapes = NDArray[np.int64]

# A call of TensorFlow costs more than decoding a small image, so one decodes a group: the largest
# of these that has no more than so many samples.
_GROUPS, _GROUP_SAMPLES = (128, 8, 1), 1 << 25


def decoded_shapes(encoding: str, encoded: Any, stated: Shapes, places: NDArray[np.intp]) -> Shapes:
    """Returns the shapes that a string tensor's images claim, or at these `places` really have.

    Raw pixels that do not fill their shape have no pixels.
    """
    sizes, shapes = stated.clip(0).prod(axis=1, dtype=float), stated.copy()
    if encoding == "raw":
        shapes[sizes != tf.strings.length(encoded).numpy()] = 0
        return shapes
    # In this thread: handing each small operation to another costs a third of decoding 32x32.
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        while len(places):
            fitting = max(1, sizes[places[: _GROUPS[0]]].cumsum().searchsorted(_GROUP_SAMPLES))
            group, places = np.split(places, [next(n for n in _GROUPS if n <= fitting)])
            shapes[group] = decoder(encoding, len(group))(encoded, tf.constant(group, tf.int64))
    return shapes


def trace_decoders(encoding: str) -> None:
    for count in _GROUPS if encoding != "raw" else ():
        decoder(encoding, count)


@cache
def decoder(encoding: str, count: int) -> Any:
    """Returns a graph that decodes so many images of a tensor, and gives their shapes."""

    def decode(encoded: Any, places: Any) -> Any:
        files = tf.unstack(tf.gather(encoded, places))
        if encoding == "png":
            return tf.stack(tf.shape_n([tf.io.decode_png(file) for file in files]))
        # An eighth of the size takes less time, and still reads every coefficient.
        small = tf.stack(tf.shape_n([tf.io.decode_jpeg(file, ratio=8) for file in files]))
        sides = tf.stack([tf.io.extract_jpeg_shape(file) for file in files])
        # The channels are the decoder's, or the graph would be run without it.
        return tf.concat([sides[:, :2], small[:, 2:]], axis=1)

    specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([count], tf.int64)
    return tf.function(decode, autograph=False).get_concrete_function(*specs)
