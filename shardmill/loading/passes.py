"""What one pass over a dataset starts from: a seed, and this worker's share of the records.

Both come from one list of *lanes*, which tf.data shuffles anew for each iterator.

- Their order is the seed of the pass. Every later choice follows from that seed, which an
  iterator's checkpoint holds, so a restored iterator goes on as an unbroken one would.
- `tf.distribute` takes the list for a list of files, and leaves worker i of n the lanes i, i + n
  and so on. So workers divide the records before they shuffle, and need not share a seed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from shardmill.loading.options import LoadOptions
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# Keeps AutoGraph from rewriting code that has no use for it, which takes seconds.
no_autograph = tf.autograph.experimental.do_not_convert

_LANES = 2048  # two for each machine that tf.distribute may divide a dataset among
_SEEDS = 2**60
_EPOCH_STRIDE = 2**32  # leaves room for a seed for each batch


class Epoch(NamedTuple):
    """Numbers or tensors. This is `worker` of `workers`, which read every `workers`-th record."""

    seed: Any = 0
    worker: Any = 0
    workers: Any = 1


def each_pass(elements_of: Callable[[Epoch], Any], options: LoadOptions) -> Any:
    """Returns the dataset that the function makes for the first epoch of each pass."""
    if not (options.shuffle or options.augment):
        return elements_of(Epoch())

    def one_pass(lanes: Any) -> Any:
        order = tf.strings.reduce_join(tf.strings.as_string(lanes), separator=" ")
        seed = tf.strings.to_hash_bucket_fast(order, _SEEDS)
        if not _divides_lanes(options):
            return elements_of(Epoch(seed))
        lowest = -tf.math.top_k(-lanes, 2).values
        return elements_of(Epoch(seed, lowest[0], lowest[1] - lowest[0]))

    lanes = tf.data.Dataset.range(_LANES)
    if _divides_lanes(options):
        # Lists that a flat_map joins are a form of file list that tf.distribute knows.
        counts = tf.data.Dataset.from_tensor_slices(tf.constant([_LANES], tf.int64))
        lanes = counts.flat_map(no_autograph(lambda count: tf.data.Dataset.range(count)))
    return lanes.shuffle(_LANES, options.seed).batch(_LANES).flat_map(no_autograph(one_pass))


def each_epoch(batches_of: Callable[[Epoch], Any], first: Epoch, options: LoadOptions) -> Any:
    """Returns the batches of all epochs of a pass."""
    if options.epochs == 1 or not (options.shuffle or options.augment):
        return batches_of(first).repeat(options.epochs)
    numbers = tf.data.Dataset.range(options.epochs or _SEEDS)
    return numbers.flat_map(
        no_autograph(lambda n: batches_of(first._replace(seed=first.seed + n * _EPOCH_STRIDE)))
    )


def shuffled(dataset: Any, buffer: int, seed: Any, step: int) -> Any:
    """Like `dataset.shuffle`, which refuses a tensor for a seed after `tf.random.set_seed(0)`.

    `step`, from 1, tells apart the shuffles that share a seed.
    """
    specs = tf.nest.flatten(dataset.element_spec)
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=buffer,
        seed=seed,
        seed2=step,
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


def _divides_lanes(options: LoadOptions) -> bool:
    return options.shuffle and options.seed is None and options.parts == 1


def shard_policy(options: LoadOptions) -> Any:
    """Returns how `tf.distribute` is to divide the dataset among machines."""
    policies = tf.data.experimental.AutoShardPolicy
    if options.parts > 1:
        return policies.OFF  # a part must not be divided again
    # Where all machines see one order, it divides the elements, and any step may follow `load`.
    return policies.FILE if _divides_lanes(options) else policies.DATA
