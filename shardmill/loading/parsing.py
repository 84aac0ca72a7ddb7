"""A batch of serialized records, parsed from the stored schema."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from shardmill.inspecting.foreign.schema import LARGEST_SHARE
from shardmill.loading import source as keys
from shardmill.loading.source import StoredSplit
from shardmill.loading.wide_numbers import LARGEST_EXACT, MISSING, rounding_fault
from shardmill.model.text import printable
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as f

tf = import_tensorflow()

Batch = dict[str, Any]

# The height and width of each raw image, where they differ. It never leaves the loader.
SIDES = "\0sides"

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
_NOTHING = {"int64": f.NO_LABEL, "float": math.nan, "bytes": b""}
_UNEQUAL_LISTS = "The box lists of a record differ in length. `shardmill validate` names it."
_REBUILD = "write the records out with `shardmill inspect --export` and build a dataset from that"


def only_if(holds: Any, fault: str, value: Any) -> Any:
    """Returns `value`, or fails with `fault` when the graph runs, unless all of `holds` is true."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(holds), [printable(fault)])]):
        return tf.nest.map_structure(tf.identity, value)


def parse_batch(serialized: Any, source: StoredSplit, wanted: Collection[str]) -> Batch:
    """Returns the `wanted` keys, with images and masks still encoded.

    Lists, boxes and optional columns are ragged, so that nothing has been made up yet.
    """
    schema = source.metadata.features
    simple = {key: schema[name] for key, name in keys.AS_STORED.items() if key in wanted}
    simple |= {key: column for key, column in source.columns.items() if key in wanted}
    corners = [schema[name] for name in keys.CORNERS] if keys.BOXES in wanted else []
    sides = _shape_features(source) if keys.IMAGE in wanted else []

    shapes = set(source.shapes).intersection(wanted)
    if keys.INSTANCE_MASKS in shapes:
        simple[keys.INSTANCE_MASKS] = schema[f.INSTANCE_MASK]
    points = [schema[name] for name in f.PER_POINT] if keys.KEYPOINTS in shapes else []

    specs = {own.key: _spec(own) for own in (*simple.values(), *corners, *sides, *points)}
    parsed = tf.io.parse_example(serialized, specs)
    batch = {key: parsed[feature.key] for key, feature in simple.items()}
    for key in (keys.IMAGE, keys.MASK, keys.ID):
        if key in batch and simple[key].arity == "optional":
            batch[key] = _only(batch[key], simple[key], source)
    if keys.LABEL in batch:
        batch[keys.LABEL] = _label(batch[keys.LABEL], simple[keys.LABEL], source)
    if corners:
        batch |= _boxes([_as_list(parsed[corner.key]) for corner in corners], batch, source)
    if points and (described := source.metadata.keypoints):
        values = tf.stack([tf.cast(parsed[own.key].values, tf.float32) for own in points], axis=1)
        values = tf.reshape(values, [-1, len(described.names), 3])
        batch[keys.KEYPOINTS] = batch[keys.BOXES].with_values(values)
    if sides:
        batch[SIDES] = _sides([parsed[side.key] for side in sides], source)
    return batch


def _boxes(corners: list[Any], batch: Batch, source: StoredSplit) -> Batch:
    """Returns the boxes and their details. Those of other people's records are not trusted."""
    first, details = corners[0], {key: _as_list(batch[key]) for key in keys.PER_BOX if key in batch}
    if source.version is not None:
        boxes = tf.stack([corner.values for corner in corners], axis=1)
        return details | {keys.BOXES: first.with_values(boxes)}
    for key, values in details.items():
        nothing = _NOTHING[source.metadata.features[keys.AS_STORED[key]].dtype]
        details[key] = _for_each_box(values, first, 0 if key == keys.IS_CROWD else nothing)
    boxes = tf.stack([_for_each_box(corner, first).values for corner in corners], axis=1)
    in_pixels = (
        f"A box in {source.name} has corners far outside 0 to 1, unlike any at the starts of the "
        "files. Write them as shares of the image's size, or leave boxes out with keys=."
    )
    boxes = only_if(~(tf.abs(boxes) > LARGEST_SHARE), in_pixels, boxes)
    return details | {keys.BOXES: first.with_values(boxes)}


def _for_each_box(values: Any, boxes: Any, nothing: Any = None) -> Any:
    """Returns one value for each box, or fails. A record that has none gets `nothing`, if given."""
    lengths = values.row_lengths()
    suits = lengths == boxes.row_lengths()
    if nothing is not None:
        suits |= lengths == 0
    flat = only_if(suits, _UNEQUAL_LISTS, values.values)
    if nothing is not None:
        stated = tf.gather(lengths > 0, boxes.value_rowids())
        places = tf.cumsum(tf.cast(stated, tf.int32)) * tf.cast(stated, tf.int32)
        flat = tf.gather(tf.concat([tf.constant([nothing], flat.dtype), flat], axis=0), places)
    return boxes.with_values(flat)


def _shape_features(source: StoredSplit) -> list[f.Feature]:
    """Returns the features that state each record's height and width, if those are needed."""
    image, storage = source.metadata.image, source.storage
    if not image or not storage or not storage.needs_shape:
        return []
    by_key = {feature.key: feature for feature in source.metadata.features}
    foreign = source.foreign_image is not None
    # What other people's records state is believed over what a sample of them showed.
    if (storage.height and storage.width) or (image.height and image.width and not foreign):
        return []
    stated = [storage.shape_key] if storage.shape_key else [storage.height_key, storage.width_key]
    return [by_key[key] for key in stated if key]


def _sides(stated: list[Any], source: StoredSplit) -> Any:
    lists = [_as_list(values) for values in stated]
    if len(lists) == 2:
        return tf.stack([_first(side, 0) for side in lists], axis=1)
    storage = source.storage
    if storage and storage.shape_dtype:
        shapes = tf.io.decode_raw(_first(lists[0], b""), storage.shape_dtype)
    else:
        shapes = lists[0].to_tensor(shape=[None, 3])
    return shapes[:, 1:] if storage and storage.channels_first else shapes[:, :2]


def _spec(feature: f.Feature) -> Any:
    if feature.arity == "scalar":
        return tf.io.FixedLenFeature([], _DTYPES[feature.dtype])
    return tf.io.RaggedFeature(_DTYPES[feature.dtype], row_splits_dtype=tf.int64)


def _as_list(values: Any) -> Any:
    if isinstance(values, tf.RaggedTensor):
        return values
    return tf.RaggedTensor.from_row_splits(
        values, tf.range(tf.size(values, tf.int64) + 1), validate=False
    )


def _first(values: Any, default: Any) -> Any:
    return values.to_tensor(default, shape=[None, 1])[:, 0]


def _only(values: Any, feature: f.Feature, source: StoredSplit, nothing: Any = None) -> Any:
    """Returns each record's value of an optional feature. Fails where a record has several."""
    only = _first(values, _NOTHING[feature.dtype] if nothing is None else nothing)
    if source.version is not None:
        return only
    fault = (
        f"A record in {source.name} has several values of {feature.key!r}, and those at the "
        "starts of the files have one at most. Leave it out with keys=, or "
        f"{'give ragged=True' if feature.is_column else _REBUILD}."
    )
    return only_if(values.row_lengths() <= 1, fault, only)


def _label(values: Any, feature: f.Feature, source: StoredSplit) -> Any:
    if feature.arity == "optional":
        return _only(values, feature, source)
    classes = len(source.metadata.classes)
    if feature.arity == "scalar" or not classes:
        return values
    places = tf.stack([values.value_rowids(), values.values], axis=1)
    places = tf.boolean_mask(places, values.values >= 0)
    ones = tf.ones(tf.shape(places)[:1])
    hot = tf.minimum(tf.scatter_nd(places, ones, [values.nrows(), classes]), 1.0)
    return tf.ensure_shape(hot, [None, classes])


def fill_missing(batch: Batch, source: StoredSplit) -> Batch:
    """Gives each optional column one value for each record: NaN or empty text where it has none.

    Whole numbers become float64, as in pandas, since no int64 could stand for a missing cell.
    """
    filled = dict(batch)
    for key, column in source.columns.items():
        if column.arity == "optional" and key in batch:
            values = tf.cast(batch[key], tf.float64) if column.dtype == "int64" else batch[key]
            filled[key] = _only(
                values, column, source, b"" if column.dtype == "bytes" else math.nan
            )
    return filled


def unrounded(batch: Batch, key: str, source: StoredSplit, *, is_wide: bool) -> Any:
    """Like `fill_missing` for one column of whole numbers, but no value is ever rounded."""
    values, column = batch[key], source.columns[key]
    if is_wide:
        return _only(values, column, source, MISSING)
    exact = (values.values >= -LARGEST_EXACT) & (values.values <= LARGEST_EXACT)
    filled = fill_missing({key: values}, source)[key]
    return only_if(exact, rounding_fault(key, source, "Give ragged=True"), filled)


def pad_lists(batch: Batch, source: StoredSplit, max_boxes: int | None) -> Batch:
    """Makes every value dense. Whole numbers are padded with -1, floats with 0, text with ''."""
    padded = dict(batch)
    for key, values in batch.items():
        if not isinstance(values, tf.RaggedTensor | tf.SparseTensor):
            continue
        signed = values.dtype.is_integer and not values.dtype.is_unsigned
        filler = -1 if signed and key != keys.IS_CROWD else None
        if isinstance(values, tf.SparseTensor):
            padded[key] = tf.sparse.to_dense(tf.sparse.reorder(values), filler)
        elif max_boxes and key in source.per_box:
            fault = f"An image has more than max_boxes={max_boxes} boxes. Raise max_boxes."
            dense = values.to_tensor(filler, shape=[None, max_boxes, *values.shape[2:]])
            padded[key] = only_if(values.row_lengths() <= max_boxes, fault, dense)
        else:
            padded[key] = values.to_tensor(filler)
    return padded
