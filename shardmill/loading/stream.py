"""Serialized records in the order of one epoch."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardmill.loading.balance import Balancer
from shardmill.loading.files import READ_BYTES, record_chunks
from shardmill.loading.options import LoadOptions
from shardmill.loading.passes import Epoch, no_autograph, shuffled
from shardmill.loading.random_access import RecordReader
from shardmill.loading.source import StoredSplit
from shardmill.model.errors import UsageError
from shardmill.model.text import count
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# Fixed, so that a seed gives the same order on every machine.
_OPEN_FILES = 8
_BUFFER_RECORDS = 10_000
_BUFFER_BYTES = 256_000_000
_TO_THE_END = -1
_FETCHED_TOGETHER = 64


class _FileStretch(NamedTuple):
    """Some records of a file: `take` of them, after the first `skip`.

    In a fold, the flags from `flags_start` on say which of these are kept. `before` counts the
    records of earlier stretches.
    """

    file: Any
    skip: Any
    take: Any
    before: Any
    flags_start: Any = 0


class RecordStream:
    """This part's records.

    Attributes:
        total: How many records an epoch has in all parts together, if that is known.
        length: How many it has in this part.
    """

    def __init__(self, source: StoredSplit, options: LoadOptions) -> None:
        self._source, self._options = source, options
        self._balancer = Balancer(source) if options.balance else None
        self.total = self._balancer.length if self._balancer else source.records
        self._share = None if self.total is None else self._own_share(self.total)
        self.length = None if self._share is None else len(self._share)

    def epoch(self, epoch: Epoch) -> Any:
        """Returns the records of one epoch."""
        return self._balanced(self._balancer, epoch) if self._balancer else self._from_files(epoch)

    def _own_share(self, total: int) -> range:
        """Cuts the epoch, end to end, into parts that differ by at most one record."""
        part, parts = self._options.part, self._options.parts
        if total < parts:
            raise UsageError(
                f"There {'is' if total == 1 else 'are'} {count(total, 'record')} in "
                f"{self._source.name}: too few for {count(parts, 'part')}."
            )
        return range(total * part // parts, total * (part + 1) // parts)

    def _from_files(self, epoch: Epoch) -> Any:
        source, options = self._source, self._options
        stretches, flags = self._stretches()
        columns = (tf.constant(column, tf.int64) for column in zip(*stretches, strict=True))
        plan = tf.data.Dataset.from_tensor_slices(_FileStretch(*columns))
        is_local = all(file.location.is_local for file in source.files)
        read_file = _local_reader(source) if is_local else _streaming_reader(source)
        is_cut = options.parts > 1 or any(file.chosen is not None for file in source.files)
        kept = None if flags.all() else tf.constant(flags)

        def read(stretch: _FileStretch) -> Any:
            records = read_file(stretch.file)
            if is_cut:
                records = records.skip(stretch.skip).take(stretch.take)
            if kept is not None:
                records = _kept(records, tf.slice(kept, [stretch.flags_start], [stretch.take]))
            if self.total is None and options.parts > 1:
                # Each file starts with another part, so that short files do not all go to one.
                return records.shard(options.parts, (options.part + stretch.file) % options.parts)
            if not tf.is_tensor(epoch.workers):
                return records
            return records.shard(epoch.workers, (epoch.worker - stretch.before) % epoch.workers)

        if options.shuffle:
            plan = shuffled(plan, len(stretches), epoch.seed, 1)
        at_once = min(len(stretches), _OPEN_FILES) if options.shuffle else 1
        records = plan.interleave(
            no_autograph(read), cycle_length=at_once, num_parallel_calls=at_once, deterministic=True
        )
        if self.length is not None:
            own = (self.length - epoch.worker + epoch.workers - 1) // epoch.workers
            records = records.apply(tf.data.experimental.assert_cardinality(own))
        if options.shuffle:
            buffer = options.shuffle_buffer or _buffer_size(source)
            records = shuffled(records, buffer, epoch.seed, 2)
        return records

    def _stretches(self) -> tuple[list[_FileStretch], Any]:
        """Returns what to read, and a fold's flags for all of it."""
        stretches: list[_FileStretch] = []
        flags = [np.ones(0, bool)]
        in_fold = any(isinstance(file.chosen, np.ndarray) for file in self._source.files)
        start = flagged = 0
        for at, file in enumerate(self._source.files):
            if file.records is None:
                stretches.append(_FileStretch(at, 0, _TO_THE_END, at))
                continue
            share = self._share or range(start + len(file.numbers))
            numbers = file.numbers[max(share.start - start, 0) : max(share.stop - start, 0)]
            if len(numbers):
                first, take = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
                stretches.append(
                    _FileStretch(at, first, take, max(start - share.start, 0), flagged)
                )
                if in_fold:
                    flags.append(np.isin(np.arange(first, first + take), numbers))
                    flagged += take
            start += len(file.numbers)
        return stretches, np.concatenate(flags)

    def _balanced(self, balancer: Balancer, epoch: Epoch) -> Any:
        """Reads by the index, since a stream would bring a record's repeats close together."""
        options, share, reader = self._options, self._share, RecordReader(self._source.files)
        assert share is not None

        def draw(seed: Any) -> Any:
            # Without shuffling, every epoch is the same, as a validation set should be.
            seed = int(seed) if options.shuffle else options.seed or 0
            return balancer.draw(seed, shuffle=options.shuffle)[share.start : share.stop]

        def read(positions: Any) -> Any:
            return np.array(reader.read_many(positions.tolist()), object)

        def fetch(positions: Any) -> Any:
            records = tf.numpy_function(read, [positions], tf.string, stateful=False)
            return tf.ensure_shape(records, [None])

        drawn = tf.numpy_function(draw, [tf.cast(epoch.seed, tf.int64)], tf.int64, stateful=False)
        own = tf.ensure_shape(drawn, [None])[epoch.worker :: epoch.workers]
        batches = tf.data.Dataset.from_tensor_slices(own).batch(_FETCHED_TOGETHER)
        return batches.map(no_autograph(fetch), 2, deterministic=True).unbatch()


def _kept(records: Any, flags: Any) -> Any:
    pairs = tf.data.Dataset.zip(records, tf.data.Dataset.from_tensor_slices(flags))
    return pairs.filter(no_autograph(lambda _, kept: kept)).map(
        no_autograph(lambda record, _: record)
    )


def _buffer_size(source: StoredSplit) -> int:
    if not source.records:
        return _BUFFER_RECORDS // 10  # the size of a record is unknown, so be careful
    stored = sum(file.records or 0 for file in source.files)
    record_bytes = sum(file.bytes for file in source.files) // stored
    image = source.metadata.image
    if image and image.encoding == "raw" and image.height and image.width:
        # A gzipped shard understates what its pixels take in memory.
        record_bytes = max(record_bytes, image.height * image.width * image.channels)
    return max(2, min(source.records, _BUFFER_RECORDS, _BUFFER_BYTES // max(record_bytes, 1)))


def _local_reader(source: StoredSplit) -> Any:
    paths = tf.constant([os.fsencode(file.location.path) for file in source.files])
    kinds = tf.constant([file.compression.upper().replace("NONE", "") for file in source.files])
    return lambda file: tf.data.TFRecordDataset(paths[file], kinds[file], READ_BYTES)


def _streaming_reader(source: StoredSplit) -> Any:
    """TensorFlow cannot read s3://, and ignores the settings of Google's client for gs://."""

    def chunks(file: int) -> Iterator[Any]:
        return (tf.constant(chunk, tf.string) for chunk in record_chunks(source.files[file]))

    spec = tf.TensorSpec([None], tf.string)
    return lambda file: tf.data.Dataset.from_generator(
        chunks, args=(file,), output_signature=spec
    ).unbatch()
