"""Serialized records in the order of one epoch."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardmill.inspecting.foreign.files import open_records
from shardmill.loading.options import LoadOptions
from shardmill.loading.source import ShardFile, StoredSplit
from shardmill.model.errors import DataError, UsageError
from shardmill.model.text import count
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.framing import DamagedRecord, read_records

tf = import_tensorflow()

# Fixed, so that a seed gives the same order on every machine.
_OPEN_FILES = 8
_BUFFER_RECORDS = 10_000
_BUFFER_BYTES = 256_000_000
_READ_BYTES = 1 << 20
_TO_THE_END = -1


class _FileStretch(NamedTuple):
    """Some records of a file: `take` of them, after the first `skip`."""

    file: int
    skip: int
    take: int


def epoch_records(source: StoredSplit, options: LoadOptions) -> Any:
    """Returns this part's records, each once. Shuffled, each pass over them has a new order."""
    stretches = _stretches(source, options)
    columns = tuple(tf.constant(column, tf.int64) for column in zip(*stretches, strict=True))
    plan = tf.data.Dataset.from_tensor_slices(columns)
    is_local = all(file.location.is_local for file in source.files)
    read_file = _local_reader(source) if is_local else _streaming_reader(source)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def read(file: Any, skip: Any, take: Any) -> Any:
        records = read_file(file)
        if options.parts == 1:
            return records
        if source.records is None:
            # Each file starts with another part, so that short files do not all go to the first.
            return records.shard(options.parts, (options.part + file) % options.parts)
        return records.skip(skip).take(take)

    if options.shuffle:
        plan = plan.shuffle(len(stretches), options.seed)
    records = plan.interleave(
        read,
        cycle_length=min(len(stretches), _OPEN_FILES) if options.shuffle else 1,
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=True,
    )
    if source.records is not None:
        total = sum(stretch.take for stretch in stretches)
        records = records.apply(tf.data.experimental.assert_cardinality(total))
    if options.shuffle:
        records = records.shuffle(options.shuffle_buffer or _buffer_size(source), options.seed)
    return records


def _stretches(source: StoredSplit, options: LoadOptions) -> list[_FileStretch]:
    """Cuts the split, end to end, into parts that differ by at most one record."""
    total = source.records
    if total is None:
        return [_FileStretch(number, 0, _TO_THE_END) for number in range(len(source.files))]
    if total < options.parts:
        raise UsageError(
            f"There {'is' if total == 1 else 'are'} {count(total, 'record')} in {source.name}: "
            f"too few for {count(options.parts, 'part')}."
        )
    first, last = (total * part // options.parts for part in (options.part, options.part + 1))
    stretches, start = [], 0
    for number, file in enumerate(source.files):
        end = start + (file.records or 0)
        if (take := min(last, end) - max(first, start)) > 0:
            stretches.append(_FileStretch(number, max(first - start, 0), take))
        start = end
    return stretches


def _buffer_size(source: StoredSplit) -> int:
    if not source.records:
        return _BUFFER_RECORDS // 10  # the size of a record is unknown, so be careful
    record_bytes = sum(file.bytes for file in source.files) // source.records
    image = source.metadata.image
    if image and image.encoding == "raw" and image.height and image.width:
        # A gzipped shard understates what its pixels take in memory.
        record_bytes = max(record_bytes, image.height * image.width * image.channels)
    return max(2, min(source.records, _BUFFER_RECORDS, _BUFFER_BYTES // max(record_bytes, 1)))


def _local_reader(source: StoredSplit) -> Any:
    paths = tf.constant([os.fsencode(file.location.path) for file in source.files])
    kinds = tf.constant([file.compression.upper().replace("NONE", "") for file in source.files])
    return lambda file: tf.data.TFRecordDataset(paths[file], kinds[file], _READ_BYTES)


def _streaming_reader(source: StoredSplit) -> Any:
    """TensorFlow cannot read s3://, and ignores the settings of Google's client for gs://."""

    def chunks(file: int) -> Iterator[Any]:
        return (tf.constant(chunk, tf.string) for chunk in record_chunks(source.files[file]))

    spec = tf.TensorSpec([None], tf.string)
    return lambda file: tf.data.Dataset.from_generator(
        chunks, args=(file,), output_signature=spec
    ).unbatch()


def record_chunks(file: ShardFile, chunk_bytes: int = _READ_BYTES) -> Iterator[list[bytes]]:
    """Yields a file's records many at a time, since a call from TensorFlow to Python is dear."""
    chunk: list[bytes] = []
    size = 0
    try:
        with open_records(file.location, file.compression) as opened:
            for _, record in read_records(opened):
                chunk.append(record)
                size += len(record)
                if size >= chunk_bytes:
                    yield chunk
                    chunk, size = [], 0
    except DamagedRecord as damage:
        raise DataError(f"{file.location} is damaged {damage}.") from None
    yield chunk
