"""The whole input pipeline, from a source and checked options."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from typing import Any

from shardmill.loading import colour, geometry, passes
from shardmill.loading import source as keys
from shardmill.loading.graph import SavedGraph
from shardmill.loading.options import LoadOptions, check_boxes, check_keys
from shardmill.loading.parsing import Batch, fill_missing, pad_lists, parse_batch, unrounded
from shardmill.loading.passes import Epoch, no_autograph
from shardmill.loading.pictures import Pictures
from shardmill.loading.source import StoredSplit
from shardmill.loading.stream import RecordStream
from shardmill.loading.wide_numbers import gapped_columns, wide_columns
from shardmill.model.box_formats import STORED_FORMAT, is_in_pixels
from shardmill.model.errors import UsageError
from shardmill.model.text import count, listing, printable
from shardmill.processes.cores import usable_cores
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.features import HEIGHT, WIDTH

tf = import_tensorflow()

_HIDDEN_BATCH = 32  # records that are parsed together when the caller asked for no batches
_MOST_BATCHES_AT_ONCE = 32
_AS_STORED = LoadOptions()
# Columns whose names say that they hold places in the image.
_PLACES = re.compile(
    r"(^|[\W_])(b?box(es)?|[xy]_?(min|max)|(keypoint|landmark|polygon|mask)s?|objects?(?=/))($|[\W_])",
    re.IGNORECASE,
)


def make_dataset(source: StoredSplit, options: LoadOptions) -> Any:
    """Returns the `tf.data.Dataset` that `load` describes. Raises `UsageError` before any read."""
    pictures = Pictures(source, options) if source.storage else None
    graph = SavedGraph(source) if options.transformed else None
    if graph and pictures:
        graph.check_size(pictures.sides)
    shown = _shown_keys(source, options, graph)
    wanted = {key for key in shown if key in source.keys} | set(graph.inputs if graph else ())
    placed = [key for key in (keys.BOXES, keys.KEYPOINTS) if key in shown and key in source.per_box]
    converts = bool(placed) and options.box_format != STORED_FORMAT
    in_pixels = converts and is_in_pixels(options.box_format)
    if in_pixels and source.version is None and pictures and None in pictures.sides:
        wanted.add(keys.IMAGE)  # nothing else vouches for its size
    sized = {keys.IMAGE, keys.MASK, *source.shapes} - {keys.KEYPOINTS}
    mixed = bool(pictures and None in pictures.sides and wanted & sized)
    _check(source, options, wanted, mixed)
    if pictures and keys.IMAGE in wanted and (pictures.resizes or options.augment.flip):
        _warn_of_unmoved([key for key in source.columns if key in wanted and _PLACES.search(key)])
    one_hot = options.one_hot and source.metadata.features.label_kind == "class"

    # What the graph replaces is never shown as it is stored.
    as_stored = [] if options.ragged else [k for k in shown if not graph or k not in graph.outputs]
    wide = wide_columns(source, as_stored)

    def prepare(serialized: Any, seed: Any = None) -> Any:
        exact = decode_batch(serialized, source, wanted, options, seed)
        batch = dict(exact) if options.ragged else fill_missing(exact, source)
        for key in gapped_columns(source, as_stored):
            batch[key] = unrounded(exact, key, source, is_wide=key in wide)
        if graph:
            batch |= graph.apply(exact)
        if converts:
            sides = _sides(batch, serialized, source, pictures) if in_pixels else (None, None)
            batch |= {k: geometry.in_format(batch[k], options.box_format, *sides) for k in placed}
        batch = {key: batch[key] for key in shown}
        if options.normalize and keys.IMAGE in batch:
            batch[keys.IMAGE] = colour.normalize(batch[keys.IMAGE], options.normalize, source)
        if one_hot and keys.LABEL in batch:
            batch[keys.LABEL] = tf.one_hot(batch[keys.LABEL], len(source.metadata.classes))
        if not options.ragged and options.batch_size:
            batch = pad_lists(batch, source, options.max_boxes)
        elif options.max_boxes:  # a single record's other lists keep their own lengths
            per_box = {key: batch[key] for key in source.per_box if key in batch}
            batch |= pad_lists(per_box, source, options.max_boxes)
        if options.drop_remainder and options.batch_size:
            batch = {key: _with_rows(value, options.batch_size) for key, value in batch.items()}
        return _pair(batch, source) if options.as_supervised else batch

    size = options.batch_size or (1 if mixed else _HIDDEN_BATCH)
    stream = RecordStream(source, options)
    length = _epoch_length(stream, source, options)

    def batches_of(epoch: Epoch) -> Any:
        whole_only = options.drop_remainder and options.batch_size is not None
        batches = stream.epoch(epoch).batch(size, drop_remainder=whole_only)
        if whole_only and options.parts > 1 and length is not None:
            batches = batches.take(length)
        if not options.augment:
            return batches
        return tf.data.Dataset.zip(batches, tf.data.Dataset.range(epoch.seed, tf.int64.max))

    def elements(first: Epoch) -> Any:
        batches = passes.each_epoch(batches_of, first, options)
        at_once = min(usable_cores() + 1, _MOST_BATCHES_AT_ONCE)
        prepared = batches.map(no_autograph(prepare), at_once, deterministic=True)
        return prepared if options.batch_size else _unbatched(prepared)

    dataset = passes.each_pass(elements, options)
    if options.epochs is None or length is not None:
        total = (length or 0) * options.epochs if options.epochs else tf.data.INFINITE_CARDINALITY
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(total))
    tuning = tf.data.Options()
    tuning.experimental_distribute.auto_shard_policy = passes.shard_policy(options)
    # The end of a pass often waits for the tuner's thread, whose naps keep doubling in length.
    tuning.autotune.enabled = False
    return dataset.prefetch(tf.data.AUTOTUNE).with_options(tuning)


def decode_batch(
    serialized: Any,
    source: StoredSplit,
    wanted: Collection[str],
    options: LoadOptions = _AS_STORED,
    seed: Any = None,
) -> Batch:
    """Returns the `wanted` keys of some records, with lists ragged. Decodes only what they need."""
    pictures = Pictures(source, options) if source.storage else None
    needed = set(wanted)
    if needed & {*source.per_box, keys.NUM_BOXES}:
        needed.add(keys.BOXES)
    if pictures and pictures.changes and needed & {keys.MASK, keys.BOXES}:
        needed.add(keys.IMAGE)
    if pictures and None in pictures.sides and keys.INSTANCE_MASKS in needed & {*source.shapes}:
        needed.add(keys.IMAGE)  # with no object, nothing else has their size
    batch = parse_batch(serialized, source, needed)
    if pictures:
        batch = pictures.decode(batch, seed)
    if keys.NUM_BOXES in needed:
        batch[keys.NUM_BOXES] = batch[keys.BOXES].row_lengths()
    return {key: batch[key] for key in source.keys if key in wanted}


def _shown_keys(source: StoredSplit, options: LoadOptions, graph: SavedGraph | None) -> list[str]:
    known = list(dict.fromkeys((*source.keys, *(graph.outputs if graph else ()))))
    if options.as_supervised:
        targets = _targets(source)
        if keys.IMAGE in known:
            return [keys.IMAGE, *targets]
        return [key for key in known if key != keys.ID]
    check_keys(options.keys or (), known, source.name)
    return list(options.keys or known)


def _targets(source: StoredSplit) -> tuple[str, ...]:
    """Returns what a model would learn to predict."""
    choices = [(keys.BOXES, keys.BOX_LABELS, *source.shapes), (keys.MASK,), (keys.LABEL,)]
    if source.metadata.task == "segment":
        choices.insert(0, (keys.MASK,))
    for choice in choices:
        if all(key in source.keys for key in choice):
            return choice
    raise UsageError(
        f"There are no labels, boxes or masks in {source.name}. Drop as_supervised=True."
    )


def _pair(batch: Batch, source: StoredSplit) -> tuple[Any, Any]:
    targets = {"labels" if k == keys.BOX_LABELS else k: batch.pop(k) for k in _targets(source)}
    target = targets if len(targets) > 1 else targets.popitem()[1]
    return batch.get(keys.IMAGE, batch), target


def _check(source: StoredSplit, options: LoadOptions, wanted: set[str], mixed: bool) -> None:
    metadata, points = source.metadata, source.metadata.keypoints
    if points and points.mirrored is None and options.augment.flip and keys.KEYPOINTS in wanted:
        raise UsageError(
            f"Nothing says which keypoints of {source.name} trade places in a flip. Give "
            "augment=['crop', 'colour'], or build again with --swap-points A=B,C=D (or none)."
        )
    if mixed and (options.batch_size or 1) > 1:
        raise UsageError(
            f"The images in {source.name} differ in size, so they cannot be batched as they are. "
            "Give size= (as in size=224) to resize them, or batch_size=None for one at a time."
        )
    if metadata.image is None and (options.height or options.normalize or options.augment):
        raise UsageError(
            f"There are no images in {source.name}. Drop size=, normalize= and augment=."
        )
    if options.normalize == "dataset" and not (metadata.pixel_mean and metadata.pixel_std):
        raise UsageError(
            f"No pixel mean is stored with {source.name}. Use normalize='0..1' or 'per_image'."
        )
    if options.one_hot and not (keys.LABEL in source.keys and metadata.classes):
        raise UsageError(f"No list of classes labels {source.name}. Drop one_hot=True.")
    check_boxes(source, options)


def _warn_of_unmoved(columns: list[str]) -> None:
    if columns:
        warnings.warn(
            printable(
                f"The image is resized, cropped or flipped, but {listing(columns)} will be as "
                "stored: only `boxes` and `mask` move with it. Leave them out with keys=, or drop "
                "size= and augment=."
            ),
            stacklevel=4,
        )


def _sides(
    batch: Batch, serialized: Any, source: StoredSplit, pictures: Pictures | None
) -> tuple[Any, Any]:
    """Returns the height and width of the images that the caller gets: of all, or of each."""
    image = batch.get(keys.IMAGE)
    if isinstance(image, tf.Tensor) and image.shape.rank == 4:
        return tf.shape(image)[1], tf.shape(image)[2]
    if pictures and None not in pictures.sides:
        return pictures.sides
    stored = [source.metadata.features[name].key for name in (HEIGHT, WIDTH)]
    parsed = tf.io.parse_example(
        serialized, dict.fromkeys(stored, tf.io.FixedLenFeature([], tf.int64))
    )
    return parsed[stored[0]], parsed[stored[1]]


def _epoch_length(stream: RecordStream, source: StoredSplit, options: LoadOptions) -> int | None:
    """Returns how many elements an epoch has, if that is known."""
    size = options.batch_size
    if stream.total is None or stream.length is None or size is None:
        return stream.length
    if not options.drop_remainder:
        return -(-stream.length // size)
    # Workers that train in step must run out of batches together.
    smallest = stream.total // options.parts
    if smallest < size:
        raise UsageError(
            f"drop_remainder=True would drop everything: {count(smallest, 'record')} of "
            f"{source.name} cannot fill a batch of {size}. Lower batch_size."
        )
    return smallest // size


def _with_rows(value: Any, rows: int) -> Any:
    if isinstance(value, tf.Tensor) and value.shape.rank:
        return tf.ensure_shape(value, [rows, *value.shape[1:]])
    return value


def _unbatched(batches: Any) -> Any:
    records = batches.unbatch()
    if not all(isinstance(s, tf.TensorSpec) for s in tf.nest.flatten(records.element_spec)):
        # A row of a ragged batch is a plain tensor, which its spec shows only after a map.
        records = records.map(no_autograph(lambda *parts: parts if len(parts) > 1 else parts[0]))
    return records
