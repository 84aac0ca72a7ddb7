"""Deciding that a build would only make the last version again."""

from __future__ import annotations

from collections import Counter
from functools import partial

import pyarrow as pa

from shardmill.model.errors import DataError
from shardmill.model.rejections import Reason
from shardmill.pipelines.context import Context
from shardmill.processes.pools import PoolsKey
from shardmill.processes.shuffle import PART_ROWS, ranges_of
from shardmill.processes.workers import dealt, report_progress, with_progress
from shardmill.records.planned import RecordSpec
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, stream_run
from shardmill.versions import layout
from shardmill.versions.ledger import as_line, line_digest
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.version import Version
from shardmill.writing.batches import batches_of, needs_decoding
from shardmill.writing.dispatch import Decoders
from shardmill.writing.earlier import is_intact


def is_unchanged(context: Context) -> bool:
    """Whether plan, images and shards are as they were, and the rejections still stand."""
    previous, plan = context.previous, context.plan
    if previous is None or context.options.run.full:
        return False
    last = previous.metadata
    # Of the same plan, the rows that have no entry are those that failed, unless others are too.
    failed = plan.planned - last.written - last.rejections.get(Reason.DUPLICATE, 0)
    if plan.rows != last.rows or plan.unpublished != failed or not _is_same_plan(context, last):
        return False
    if _asks_for_other_shards(context, last):
        return False
    if failed and plan.fresh < failed:  # an interrupted build has decoded one
        return False
    if last.rejected and not _rejections_stand(context, previous, failed):
        return False
    for name in sorted(_damaged(context, previous))[:1]:
        context.reporter.warn(f"{previous.shard_file(name)} is missing or damaged. Building anew.")
        return False
    return True


def _damaged(context: Context, previous: Version) -> list[str]:
    last, workers = previous.metadata, context.workers
    parts = dealt(last.shards, workers.parts_for(last.written, PART_ROWS))
    damaged = partial(find_damaged, previous.folder, context.options.run.checksum)
    return workers.map("Checking the shards", damaged, parts, last.written)


def _asks_for_other_shards(context: Context, last: Metadata) -> bool:
    """The plan's digest misses it where the records' real size decides, and not the estimate."""
    asked, had = context.planned_metadata.options, Counter(shard.split for shard in last.shards)
    differ = any(asked[name] != last.options.get(name) for name in ("shards", "shard_mb"))
    return differ and not had.items() <= context.shard_counts.items()


def _is_same_plan(context: Context, last: Metadata) -> bool:
    return (
        last.has_pixels_of(context.decided.image)
        and last.plan_digest == context.planned_metadata.plan_digest
        and (last.image is None or last.options.get("similar") == context.options.gates.similar)
    )


def _rejections_stand(context: Context, previous: Version, failed: int) -> bool:
    workers, plan = context.workers, context.plan
    try:
        had = workers.map(
            "Reading the rejections", sum_rejections, [previous], previous.metadata.rejected
        )
    except DataError:
        return False
    if failed:
        retry = partial(retry_rows, plan.all_runs, context.spec)
        had -= workers.map("Trying rejected rows", retry, ranges_of(plan.all_runs, workers), failed)
    return had == plan.ledger.rejections_digest


def sum_rejections(version: Version) -> int:
    lines = with_progress(version.lines(layout.REJECTS))
    return sum(line_digest(line) for line in lines if line["reason"] != Reason.DUPLICATE)


def retry_rows(runs: list[SortedRun], spec: RecordSpec, keys: KeyRange) -> int:
    """Decodes the rows that have no record, and returns the digest of their rejections."""
    tables = (pa.table(batch) for run in runs if run.meets(keys) for batch in stream_run(run, keys))
    fresh = (table.filter(needs_decoding(table)) for table in tables)
    digest = 0
    with PoolsKey(workers=1).own() as pools:  # a process of its own, which an image may crash
        for chunk in Decoders(pools).chunks(batches_of(filter(len, fresh), spec)):
            digest += sum(line_digest(as_line(rejection)) for rejection in chunk.rejections)
            report_progress(chunk.rows)
            if chunk.entries:
                break
    return digest


def find_damaged(folder: Location, checksum: bool, shards: list[ShardInfo]) -> list[str]:
    """An object store guards its bytes, and downloading them all each night would cost much."""
    damaged = []
    for shard in shards:
        file = folder / shard.name
        if file.is_local or checksum:
            sound = is_intact(file, shard)
        else:
            sound = (info := file.info()) is not None and info.size == shard.bytes
        damaged += [] if sound else [shard.name]
        report_progress(shard.records)
    return damaged
