"""The whole input pipeline, from a source and checked options."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from typing import Any

from shardmill.loading import colour
from shardmill.loading import source as keys
from shardmill.loading.graph import SavedGraph
from shardmill.loading.options import LoadOptions
from shardmill.loading.parsing import Batch, fill_missing, pad_lists, parse_batch
from shardmill.loading.pictures import Pictures
from shardmill.loading.source import StoredSplit
from shardmill.loading.stream import epoch_records
from shardmill.model.errors import UsageError
from shardmill.model.text import count, did_you_mean, listing, printable
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# Keeps AutoGraph from rewriting code that has no use for it, which takes seconds.
_as_written = tf.autograph.experimental.do_not_convert
_HIDDEN_BATCH = 32  # records that are parsed together when the caller asked for no batches
_AS_STORED = LoadOptions()
_PLACED = {keys.MASK, *keys.PER_BOX, keys.NUM_BOXES}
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
    mixed = bool(pictures and None in pictures.sides and wanted & {keys.IMAGE, keys.MASK})
    _check(source, options, mixed)
    if pictures and keys.IMAGE in wanted and (pictures.resizes or options.augment.flip):
        _warn_of_unmoved([key for key in source.columns if key in wanted and _PLACES.search(key)])
    one_hot = options.one_hot and source.metadata.features.label_kind == "class"

    def prepare(serialized: Any, seed: Any = None) -> Any:
        exact = decode_batch(serialized, source, wanted, options, seed)
        batch = dict(exact) if options.ragged else fill_missing(exact, source)
        if graph:
            batch |= graph.apply(exact)
        batch = {key: batch[key] for key in shown}
        if options.normalize and keys.IMAGE in batch:
            batch[keys.IMAGE] = colour.normalize(batch[keys.IMAGE], options.normalize, source)
        if one_hot and keys.LABEL in batch:
            batch[keys.LABEL] = tf.one_hot(batch[keys.LABEL], len(source.metadata.classes))
        if not options.ragged and (options.batch_size or options.max_boxes):
            batch = pad_lists(batch, options.max_boxes)
        if options.drop_remainder and options.batch_size:
            batch = {key: _with_rows(value, options.batch_size) for key, value in batch.items()}
        return _pair(batch, source) if options.as_supervised else batch

    size = options.batch_size or (1 if mixed else _HIDDEN_BATCH)
    records = epoch_records(source, options)
    batches = _batched(records, size, source, options)
    if options.augment:
        seeds = tf.data.Dataset.random(options.seed, rerandomize_each_iteration=True)
        batches = tf.data.Dataset.zip(batches, seeds)
    dataset = batches.map(_as_written(prepare), tf.data.AUTOTUNE, deterministic=True)
    if options.batch_size is None:
        dataset = _unbatched(dataset, records.cardinality())
    if options.epochs != 1:
        dataset = dataset.repeat(options.epochs)
    return dataset.prefetch(tf.data.AUTOTUNE).with_options(_tuning(options))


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
    if needed & {*keys.PER_BOX, keys.NUM_BOXES}:
        needed.add(keys.BOXES)
    if pictures and pictures.changes and needed & _PLACED:
        needed.add(keys.IMAGE)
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
    for key in options.keys or ():
        if key not in known:
            raise UsageError(
                printable(
                    f"There is no key {key!r} in {source.name}.{did_you_mean(str(key), known)} "
                    f"It has {listing(known, 20)}."
                )
            )
    return list(options.keys or known)


def _targets(source: StoredSplit) -> tuple[str, ...]:
    """Returns what a model would learn to predict."""
    choices = [(keys.BOXES, keys.BOX_LABELS), (keys.MASK,), (keys.LABEL,)]
    if source.metadata.task == "segment":
        choices.insert(0, (keys.MASK,))
    for choice in choices:
        if all(key in source.keys for key in choice):
            return choice
    raise UsageError(
        f"There are no labels, boxes or masks in {source.name}. Drop as_supervised=True."
    )


def _pair(batch: Batch, source: StoredSplit) -> tuple[Any, Any]:
    targets = [batch.pop(key) for key in _targets(source)]
    target = targets[0] if len(targets) == 1 else {"boxes": targets[0], "labels": targets[1]}
    return batch.get(keys.IMAGE, batch), target


def _check(source: StoredSplit, options: LoadOptions, mixed: bool) -> None:
    metadata = source.metadata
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
    if options.max_boxes and keys.BOXES not in source.keys:
        raise UsageError(f"There are no boxes in {source.name}. Drop max_boxes=.")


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


def _batched(records: Any, size: int, source: StoredSplit, options: LoadOptions) -> Any:
    if not (options.drop_remainder and options.batch_size):
        return records.batch(size)
    smallest = None if source.records is None else source.records // options.parts  # of the parts
    if smallest is not None and smallest < size:
        raise UsageError(
            f"drop_remainder=True would drop everything: {count(smallest, 'record')} of "
            f"{source.name} cannot fill a batch of {size}. Lower batch_size."
        )
    batches = records.batch(size, drop_remainder=True)
    # Workers that train in step must run out of batches together.
    return batches if smallest is None or options.parts == 1 else batches.take(smallest // size)


def _with_rows(value: Any, rows: int) -> Any:
    if isinstance(value, tf.Tensor) and value.shape.rank:
        return tf.ensure_shape(value, [rows, *value.shape[1:]])
    return value


def _unbatched(batches: Any, cardinality: Any) -> Any:
    records = batches.unbatch()
    if not all(isinstance(s, tf.TensorSpec) for s in tf.nest.flatten(records.element_spec)):
        # A row of a ragged batch is a plain tensor, which its spec shows only after a map.
        records = records.map(_as_written(lambda *parts: parts if len(parts) > 1 else parts[0]))
    if cardinality >= 0:
        records = records.apply(tf.data.experimental.assert_cardinality(cardinality))
    return records


def _tuning(options: LoadOptions) -> Any:
    tuning = tf.data.Options()
    policies = tf.data.experimental.AutoShardPolicy
    # tf.distribute must not divide a part again, nor hand out files, which may be too few.
    policy = policies.OFF if options.parts > 1 else policies.DATA
    tuning.experimental_distribute.auto_shard_policy = policy
    return tuning
