"""Reading every record of a shard through tf.data, as a training job would."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from shardmill.model.findings import Finding
from shardmill.processes.cores import usable_cores
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.framing import DamagedRecord, open_shard, read_records
from shardmill.storage import locate
from shardmill.validation.conditions import RecordRules
from shardmill.validation.verdict import Expectations, Verdict
from shardmill.versions.metadata import ShardInfo

tf = import_tensorflow()

_BATCH_BYTES = 1 << 20
_MOST_IN_BATCH = 256
_MOST_FINDINGS = 5  # for each shard
# In a shard of this many records, every fourth row of pixels gives the statistics as well as all.
_MANY, _STRIDE = 1000, 4


def check_shard(path: str, shard: ShardInfo, expected: Expectations, *, measure: bool) -> Verdict:
    """Checks checksums, schema, images, labels and the count. `measure` also sums the pixels."""
    rules, read_all = _compiled(expected)
    batch = _BATCH_BYTES * shard.records // max(shard.bytes, 1)
    batch = max(1, min(batch, _MOST_IN_BATCH))
    stride = 0 if not measure else _STRIDE if shard.records >= _MANY else 1
    try:
        records, faults, moments = read_all(os.fsencode(path), batch, stride)
        failure = "a record breaks the schema" if faults else None
    except tf.errors.OpError as error:
        failure = _cause(error)
    if failure is not None:
        # tf.data does not say which record it stumbled on, so go through them again.
        findings = list(islice(_find_faults(path, shard, expected, rules), _MOST_FINDINGS))
        return Verdict(0, findings or [Finding(shard.name, None, None, failure)])
    findings = []
    if int(records) != shard.records:
        message = f"it holds {int(records):,} records, and {shard.records:,} were written"
        findings.append(Finding(shard.name, min(int(records), shard.records), None, message))
    pixels, sums, squares = moments.numpy().tolist()
    return Verdict(int(records), findings, int(pixels[0]), sums, squares)


def trace(expected: Expectations) -> None:
    """Makes the graph ahead of the first shard."""
    _compiled(expected)[1].get_concrete_function()


@lru_cache(maxsize=8)
def _compiled(expected: Expectations) -> tuple[RecordRules, Any]:
    """Traces the graph once for a dataset, rather than for each shard."""
    rules = RecordRules(expected)
    compression = "GZIP" if expected.compression == "gzip" else ""
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1  # batches run side by side instead
    options.autotune.enabled = False

    def read_all(path: Any, batch: Any, stride: Any) -> Any:
        def totals(number: Any, serialized: Any) -> Any:
            broken, moments = rules.apply(serialized, stride, tf.cast(number * batch, tf.int32))
            faults = tf.math.count_nonzero(tf.stack(list(broken.values())))
            return tf.size(serialized, tf.int64), faults, moments

        zero = tf.zeros([], tf.int64)
        return (
            tf.data.TFRecordDataset(path, compression, buffer_size=1 << 20)
            .batch(batch)
            .enumerate()
            .map(totals, num_parallel_calls=min(usable_cores(), 16))
            .with_options(options)
            .reduce(
                (zero, zero, tf.zeros([3, rules.channels], tf.float64)),
                lambda so_far, more: tf.nest.map_structure(tf.add, so_far, more),
            )
        )

    signature = [tf.TensorSpec([], dtype) for dtype in (tf.string, tf.int64, tf.int32)]
    return rules, tf.function(read_all, input_signature=signature, autograph=False)


def _find_faults(
    path: str, shard: ShardInfo, expected: Expectations, rules: RecordRules
) -> Iterator[Finding]:
    number = -1
    with open_shard(locate(path), expected.compression) as file:
        try:
            for number, (offset, record) in enumerate(read_records(file)):
                try:
                    broken, _ = rules.compiled([record], 0, 0)
                    faults = [rule for rule, is_broken in broken.items() if is_broken.numpy()[0]]
                except tf.errors.OpError as error:
                    faults = [_cause(error)]
                if faults:
                    yield Finding(shard.name, number, offset, "; ".join(faults))
        except DamagedRecord as damage:
            yield Finding(shard.name, number + 1, damage.offset, damage.cause)


def _cause(error: Any) -> str:
    """Returns TensorFlow's own sentence, without the stack and node names around it."""
    sentence = re.sub(r"\s*\[\[.*", "", error.message, flags=re.DOTALL).strip().splitlines()[-1]
    return (
        "TensorFlow cannot read it: "
        + re.sub(r"\{\{.*?\}\}|Name: <unknown>,", "", sentence).strip()
    )
