"""A preprocessing_fn of one's own, whose analyzers look at the images.

shardmill build sample out --size 64 --preprocessing-fn examples/preprocessing.py:preprocess
"""

import tensorflow as tf
import tensorflow_transform as tft


def preprocess(inputs):
    """Takes a batch with the keys that `shardmill.load` gives, and returns the ones it changes."""
    pixels = tf.cast(inputs["image"], tf.float32)
    brightness = tf.reduce_mean(pixels, axis=[1, 2, 3])
    return {
        # Each tft call is fitted once on the whole train split, and is a constant from then on.
        "image": tft.scale_to_z_score(pixels),
        "brightness": tft.scale_to_0_1(brightness),
    }
