"""Reading every record of a shard through tf.data, as a training job would."""

from __future__ import annotations

import os
import re
import time
from collections import deque
from collections.abc import Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from shardmill.model.findings import Finding
from shardmill.processes.cores import usable_cores
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.processes.workers import report_progress
from shardmill.records import features as keys
from shardmill.records.example import parse_example
from shardmill.records.framing import DamagedRecord, open_shard, read_records
from shardmill.storage import locate
from shardmill.validation.conditions import ParsedBatch
from shardmill.validation.expectations import Expectations, ShardValidation
from shardmill.validation.stored_images import trace_decoders
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.validated import read_marks

tf = import_tensorflow()

# A batch aims at so many stored bytes. Whatever its records are, it stays below the other limits.
_BATCH_BYTES = 1 << 21
_MOST_IN_BATCH = 1024
_MOST_BYTES_IN_BATCH = 1 << 24
_MOST_PIXELS_IN_BATCH = 1 << 25  # which take about a second to decode
# Batches are validated side by side, but not more than hold so many bytes between them.
_MOST_THREADS, _MOST_BYTES_AT_ONCE = 16, 1 << 28
_MOST_FINDINGS = 5  # for each shard


class _BatchValidation(NamedTuple):
    """`fault` says what is wrong with some record of the batch."""

    records: int
    fault: str = ""


def validate_shard(
    path: str,
    shard: ShardInfo,
    expected: Expectations,
    *,
    marks: BinaryIO | None = None,
    longest: int = 0,
    most_pixels: int = 0,
) -> ShardValidation:
    """Validates checksums, schema, images, labels and the count, and reports its progress.

    Args:
        path: The shard, on this machine.
        shard: What was written.
        expected: What each record must agree with.
        marks: Those of the images that an earlier validation has decoded.
        longest: The bytes of the longest record, as serialized.
        most_pixels: The width times the height of the largest stored image. These two size the
            batches. Where one is not known, it is found by reading the shard once more.
    """
    image = expected.image
    if image is None or (image.height and image.width):
        most_pixels = 1 if image is None else (image.height or 0) * (image.width or 0)
    if not longest or not most_pixels:
        longest, most_pixels = _largest(path, expected)
    size = _BATCH_BYTES * shard.records // max(shard.bytes, 1)
    size = min(size, _MOST_BYTES_IN_BATCH // longest, _MOST_PIXELS_IN_BATCH // most_pixels)
    size = max(1, min(size, _MOST_IN_BATCH))
    threads = _MOST_BYTES_AT_ONCE // (3 * size * longest + 4 * most_pixels)
    # One more than the cores, since each waits at times for the interpreter's lock.
    threads = max(1, min(threads, usable_cores() + 1, _MOST_THREADS))

    records, faults = 0, {}
    for number, batch in enumerate(_validate_batches(path, expected, size, threads, marks)):
        records += batch.records
        report_progress(batch.records)
        if batch.fault:
            faults[number] = batch.fault
            if len(faults) == _MOST_FINDINGS:
                break
    if faults:
        # TensorFlow does not say which record it stumbled on, so go through those batches again.
        findings = list(islice(_findings(path, shard, expected, size, faults), _MOST_FINDINGS))
        return ShardValidation(
            0, findings or [Finding(shard.name, None, None, faults[min(faults)])]
        )
    findings = []
    if records != shard.records:
        message = f"it holds {records:,} records, and {shard.records:,} were written"
        findings.append(Finding(shard.name, min(records, shard.records), None, message))
    return ShardValidation(records, findings)


def trace(expected: Expectations) -> None:
    """Makes the graphs ahead of the first shard."""
    _reader(expected.compression)
    if expected.image is not None:
        trace_decoders(expected.image.encoding)


@cache
def _reader(compression: str) -> Any:
    """Returns a graph that opens a shard as batches.

    The dataset holds no function of ours, because tf.data optimizes and instantiates those anew for
    each iterator, which takes a quarter of a second.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False

    def open_batches(path: Any, size: Any) -> Any:
        kind = "GZIP" if compression == "gzip" else ""
        records = tf.data.TFRecordDataset(path, kind, buffer_size=1 << 20)
        return iter(records.batch(size).with_options(options))

    graph = tf.function(open_batches, autograph=False)
    return graph.get_concrete_function(tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int64))


def _validate_batches(
    path: str, expected: Expectations, size: int, threads: int, marks: BinaryIO | None
) -> Iterator[_BatchValidation]:
    """Yields in the shard's order. A batch that cannot be read is the last."""
    pending: deque[Future[_BatchValidation]] = deque()
    unread = []
    with ThreadPoolExecutor(threads) as pool:
        try:
            for batch in _reader(expected.compression)(os.fsencode(path), size):
                validated = read_marks(marks, len(batch)) if marks else {}
                pending.append(pool.submit(_validate, batch, expected, validated))
                if len(pending) > threads:
                    yield pending.popleft().result()
        except tf.errors.OpError as error:
            unread.append(_BatchValidation(0, _cause(error)))
        yield from (future.result() for future in pending)
    yield from unread


def _validate(
    serialized: Any, expected: Expectations, validated: dict[int, bytes]
) -> _BatchValidation:
    try:
        batch = ParsedBatch(serialized, expected)
        return _BatchValidation(len(serialized), "; ".join(batch.faults(validated)))
    except tf.errors.OpError as error:
        return _BatchValidation(len(serialized), _cause(error))


def _records(path: str, expected: Expectations) -> Iterator[tuple[int, bytes]]:
    """Yields each record after its offset, without TensorFlow, and shows that it is still alive."""
    shown = time.monotonic()
    with open_shard(locate(path), expected.compression) as file:
        for placed in read_records(file):
            yield placed
            if time.monotonic() > shown + 1:
                report_progress(0)
                shown = time.monotonic()


def _largest(path: str, expected: Expectations) -> tuple[int, int]:
    """Returns the most bytes and pixels of a record. What is damaged is left for validation."""
    image, longest, most_pixels = expected.image, 1, 1
    with suppress(DamagedRecord):
        for _, record in _records(path, expected):
            longest = max(longest, len(record))
            if image is not None and image.height and image.width:
                most_pixels = image.height * image.width
            elif image is not None:
                with suppress(ValueError, KeyError, TypeError):
                    values = parse_example(record)
                    sides = (
                        values[expected.schema[side].key] for side in (keys.HEIGHT, keys.WIDTH)
                    )
                    (height,), (width,) = sides
                    most_pixels = max(most_pixels, int(height) * int(width))
    return longest, most_pixels


def _findings(
    path: str, shard: ShardInfo, expected: Expectations, size: int, batches: Container[int]
) -> Iterator[Finding]:
    """Names the faulty records of some batches, and the place where the file is damaged."""
    number = -1
    try:
        for number, (offset, record) in enumerate(_records(path, expected)):
            if number // size not in batches:
                continue
            if fault := _validate(tf.constant([record]), expected, {}).fault:
                yield Finding(shard.name, number, offset, fault)
    except DamagedRecord as damage:
        yield Finding(shard.name, number + 1, damage.offset, damage.cause)


def _cause(error: Any) -> str:
    """Returns TensorFlow's own sentence, without the stack and node names around it."""
    message = re.sub(r"\s*\[(\[|Op:).*", "", error.message, flags=re.DOTALL)
    sentence = re.sub(r"\{\{.*?\}\}|Name: <unknown>,", "", message.strip().splitlines()[-1])
    return f"TensorFlow cannot read it: {sentence.strip()}"
