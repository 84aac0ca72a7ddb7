"""One placement that moves an image, its mask and its objects together."""

from __future__ import annotations

from typing import Any, NamedTuple

from shardmill.loading import source as keys
from shardmill.loading.parsing import Batch
from shardmill.model.box_formats import converted, is_in_pixels, points_converted
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()


class Placement(NamedTuple):
    """A window of the stored image, and the frame that it fills in the result.

    All are (y, x) pairs of whole pixels, so that pixels and boxes cannot be rounded differently.
    """

    stored: Any
    window_start: Any
    window_size: Any
    result: Any
    frame_start: Any
    frame_size: Any


def place(stored: Any, result: Any, fit: str, area: Any = 1.0, where: Any = 0.5) -> Placement:
    """Returns how an image of size `stored` reaches the size `result`.

    The window covers the share `area` of the largest one that `fit` allows. `where` puts it, for
    each axis, from 0 (the top or left edge) to 1.
    """
    source, target = tf.cast(stored, tf.float32), tf.cast(result, tf.float32)
    largest = target * tf.reduce_min(source / target) if fit == "crop" else source
    window = _pixels(largest * tf.sqrt(area), stored)
    room = stored - window
    start = tf.minimum(tf.cast(tf.cast(room + 1, tf.float32) * where, tf.int32), room)
    frame = result
    if fit == "pad":
        seen = tf.cast(window, tf.float32)
        frame = _pixels(seen * tf.reduce_min(target / seen), result)
    return Placement(stored, start, window, result, (result - frame) // 2, frame)


def _pixels(size: Any, most: Any) -> Any:
    return tf.clip_by_value(tf.cast(tf.round(size), tf.int32), 1, most)


def cut(pixels: Any, placement: Placement, *, is_mask: bool = False) -> Any:
    """Returns the window at the size of the frame: float32 for an image, a mask in its own type."""
    window = tf.slice(
        pixels,
        tf.concat([placement.window_start, [0]], axis=0),
        tf.concat([placement.window_size, [pixels.shape[-1]]], axis=0),
    )
    window.set_shape([None, None, pixels.shape[-1]])
    if is_mask:
        return tf.image.resize(window, placement.frame_size, "nearest")
    # Antialiasing is slow, and changes nothing unless the window shrinks.
    return tf.cond(
        tf.reduce_any(placement.frame_size < placement.window_size),
        lambda: tf.image.resize(window, placement.frame_size, antialias=True),
        lambda: tf.image.resize(window, placement.frame_size),
    )


def surround(pixels: Any, placement: Placement, filler: float) -> Any:
    """Pads what `cut` gave to the size of the result."""
    after = placement.result - placement.frame_start - placement.frame_size
    margins = tf.concat([tf.stack([placement.frame_start, after], axis=1), [[0, 0]]], axis=0)
    return tf.pad(pixels, margins, constant_values=tf.cast(filler, pixels.dtype))


def move_boxes(
    batch: Batch, source: keys.StoredSplit, placements: Placement, flipped: Any
) -> Batch:
    """Returns the per-box values after each record's placement and flip, but for their masks.

    A box is clipped to the window. One that lies wholly outside it is dropped, with all it has.
    """
    boxes = batch[keys.BOXES]
    rows = boxes.value_rowids()
    own = Placement(*(tf.tile(tf.cast(tf.gather(p, rows), tf.float32), [1, 2]) for p in placements))
    inside = (boxes.values * own.stored - own.window_start) / own.window_size
    inside = tf.clip_by_value(inside, 0.0, 1.0)
    moved = (inside * own.frame_size + own.frame_start) / own.result
    top, left, bottom, right = tf.unstack(moved, 4, axis=1)
    mirrored = tf.stack([top, 1 - right, bottom, 1 - left], axis=1)
    moved = tf.where(tf.gather(flipped, rows)[:, None], mirrored, moved)
    # A box whose edge lies on the window's can keep a sliver from rounding alone.
    extent = (inside[:, 2:] - inside[:, :2]) * own.window_size[:, :2]
    kept = tf.reduce_all(extent > 1e-3, axis=1)
    lists = {key: batch[key].values for key in source.per_box if key in batch} | {keys.BOXES: moved}
    if keys.KEYPOINTS in lists and (described := source.metadata.keypoints):
        pairs = Placement(*(pair[:, None, :2] for pair in own))
        points = _moved_points(lists[keys.KEYPOINTS], pairs)
        mirrored = points * [1.0, -1.0, 1.0] + tf.sign(points[..., 2:]) * [0.0, 1.0, 0.0]
        mirrored = tf.gather(mirrored, described.mirrored or list(range(points.shape[1])), axis=1)
        lists[keys.KEYPOINTS] = tf.where(tf.gather(flipped, rows)[:, None, None], mirrored, points)
    kept_rows = tf.boolean_mask(rows, kept)
    return {
        key: tf.RaggedTensor.from_value_rowids(
            tf.boolean_mask(values, kept), kept_rows, boxes.nrows(), validate=False
        )
        for key, values in lists.items()
    }


def _moved_points(points: Any, own: Placement) -> Any:
    """A point that the window does not show is no longer labelled."""
    inside = (points[..., :2] * own.stored - own.window_start) / own.window_size
    shown = tf.reduce_all((inside >= 0) & (inside <= 1), axis=2, keepdims=True)
    moved = tf.concat(
        [(inside * own.frame_size + own.frame_start) / own.result, points[..., 2:]], 2
    )
    return tf.where(shown & (points[..., 2:] > 0), moved, 0.0)


def in_format(boxes: Any, name: str, height: Any, width: Any) -> Any:
    """Returns boxes or points in the format `name`. A side is of all records, or of each."""
    if not isinstance(boxes, tf.RaggedTensor):  # as a saved graph may return them
        return in_format(tf.RaggedTensor.from_tensor(boxes), name, height, width).to_tensor()
    are_points = boxes.values.shape.rank == 3

    def for_each_box(side: Any) -> Any:
        sides = tf.broadcast_to(tf.cast(side, tf.float32), [boxes.nrows()])
        each = tf.gather(sides, boxes.value_rowids())
        return each[:, None] if are_points else each

    if is_in_pixels(name):
        height, width = for_each_box(height), for_each_box(width)
    convert = points_converted if are_points else converted
    numbers = convert(tf.unstack(boxes.values, axis=-1), name, height, width)
    return boxes.with_values(tf.stack(numbers, axis=-1))
