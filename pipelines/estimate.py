"""`--dry-run`: what a build would cost, from a sample of its images. Nothing is written."""

from __future__ import annotations

import time
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from shardmill.model.summaries import Summary
from shardmill.pipelines.context import Context
from shardmill.pipelines.gates import allowed_rejects
from shardmill.planning.shard_count import shard_count
from shardmill.processes.cores import usable_cores
from shardmill.processes.shuffle import PART_ROWS, ranges_of
from shardmill.processes.workers import dealt, report_progress
from shardmill.records.columns import to_rows
from shardmill.records.framing import OVERHEAD
from shardmill.storage.sorted_runs import KEY, read_range
from shardmill.versions.ledger import most_common
from shardmill.versions.work_folder import WorkFolder
from shardmill.writing.batches import batches_of, needs_decoding
from shardmill.writing.dispatch import Decoders
from shardmill.writing.job import ShardPlan, WriteJob
from shardmill.writing.reuse import survey_reuse

_SAMPLE_ROWS = 300
_SAMPLE_BYTES = 200_000_000
_RECORDS_COMPRESSED = 20
# The parts that a sample cannot time, as measured for docs/benchmarks.md.
_START_SECONDS = 5.0
_SECONDS_FOR_EACH_RECORD = 0.0001
_VALIDATION_BYTES_PER_CORE_SECOND = 30e6


@dataclass
class ReusedBytes(Summary):
    """Of the earlier records in some shards: `all`, and those in shards that would be written anew.

    Those `beside_fresh` rows would be too, unless each of these rows is rejected.
    """

    all: int = 0
    rewritten: int = 0
    beside_fresh: int = 0


@dataclass
class _Trial:
    rows: int = 0
    records: int = 0
    record_bytes: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    packing: float = 1.0
    seconds: float = 0.0


def estimate(context: Context) -> dict[str, Any]:
    """Returns the `estimate` of the result. Sizes are bytes, and `seconds` is for this machine."""
    plan, options, workers = context.plan, context.options, context.workers
    trial = _try(context, _sample(context))
    share = plan.fresh / max(trial.rows, 1)
    expected = Counter({reason: round(n * share) for reason, n in trial.reasons.items()})
    rejections = expected + plan.ledger.rejections

    unused = WorkFolder(workers.scratch)
    job = WriteJob(unused, unused.folder, context.spec, context.format, context.earlier.shards)
    shards = list(plan.shards(context.shard_counts, context.format.compression))
    parts = dealt(shards, workers.parts_for(plan.planned, PART_ROWS)) if job.earlier else []
    reused = workers.map("Comparing", partial(measure_reuse, job), parts, plan.planned)
    fresh_bytes = trial.record_bytes * share
    size = (reused.all + fresh_bytes) * trial.packing
    rewritten = reused.rewritten + fresh_bytes + (reused.beside_fresh if trial.records else 0)
    seconds = _START_SECONDS + trial.seconds * share + plan.planned * _SECONDS_FOR_EACH_RECORD
    seconds += size / _VALIDATION_BYTES_PER_CORE_SECOND / usable_cores()
    sizes = [
        size
        if size.stored
        else replace(size, stored=trial.records, stored_bytes=trial.record_bytes)
        for size in plan.sizes.values()
    ]
    context.result.splits = {split: size.rows for split, size in plan.sizes.items()}
    return {
        "source": context.source,
        "sampled": trial.rows,
        "to_decode": plan.fresh,
        "to_reuse": sum(size.stored for size in plan.sizes.values()),
        "shards": sum(shard_count(size, context.spec.image, options.shards) for size in sizes),
        "bytes": round(size),
        "bytes_to_rewrite": round(rewritten * trial.packing),
        "seconds": round(seconds),
        "rejected": rejections.total(),
        "rejections": most_common(rejections),
        "allowed_rejects": allowed_rejects(options.gates, plan.rows, rejections),
    }


def measure_reuse(job: WriteJob, shards: list[ShardPlan]) -> ReusedBytes:
    total = ReusedBytes()
    for shard in shards:
        reuse = survey_reuse(shard, job)
        total.all += reuse.record_bytes
        if reuse.same is None or not reuse.same.published:
            total.rewritten += reuse.record_bytes
        elif reuse.fresh:
            total.beside_fresh += reuse.record_bytes
        report_progress(reuse.fresh + sum(job.earlier[n].info.records for n in reuse.shards))
    return total


def _sample(context: Context) -> list[pa.Table]:
    """Returns the first fresh rows in hash order, which is a random sample."""
    runs, rows, size = context.plan.all_runs, list[pa.Table](), 0
    for keys in ranges_of(runs, context.workers) if context.plan.fresh else ():
        if (table := read_range(runs, keys)) is not None:
            table = table.filter(needs_decoding(table))
            table = table.take(table[KEY].to_numpy().argsort()[:_SAMPLE_ROWS])
            for place, row in enumerate(to_rows(table)):
                if len(rows) == _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                    return rows
                rows.append(table[place : place + 1])
                size += row.size
    return rows


def _try(context: Context, rows: list[pa.Table]) -> _Trial:
    """Makes the rows' records, and keeps only their sizes. The decoders' start is not timed."""
    trial, pools, batches = _Trial(), context.workers.pools, list(batches_of(rows, context.spec))
    if batches:
        pool = pools.general(remote=batches[0].is_remote)
        for started in [pool.submit(time.sleep, 0.05) for _ in range(pool.size)]:
            started.result()
    packer, packed, unpacked = zlib.compressobj(), 0, 0
    start = time.perf_counter()
    for chunk in Decoders(pools).chunks(batches):
        for payload in chunk.payloads:
            trial.records += 1
            trial.record_bytes += len(payload) + OVERHEAD
            if context.format.compression == "gzip" and trial.records <= _RECORDS_COMPRESSED:
                packed, unpacked = packed + len(packer.compress(payload)), unpacked + len(payload)
        trial.rows += chunk.rows
        trial.reasons.update(str(rejection.reason) for rejection in chunk.rejections)
    trial.seconds = time.perf_counter() - start
    trial.packing = (packed + len(packer.flush())) / unpacked if unpacked else 1.0
    return trial
