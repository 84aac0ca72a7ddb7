"""Deciding that a build would only make the last version again."""

from __future__ import annotations

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from shardmill.health.duplicates import Scope, find_copies
from shardmill.model.errors import DataError
from shardmill.model.rejections import Reason
from shardmill.pipelines.context import SUMMED, Context
from shardmill.planning.plan import Plan
from shardmill.processes.pools import PoolsKey
from shardmill.processes.shuffle import PART_ROWS, ranges_of
from shardmill.processes.workers import report_progress, with_progress
from shardmill.records.planned import RecordSpec
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, stream_run
from shardmill.versions import layout
from shardmill.versions.ledger import as_line, line_digest
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.version import Version
from shardmill.writing.batches import DIGEST, batches_of, needs_decoding
from shardmill.writing.dispatch import Decoders
from shardmill.writing.earlier import is_intact
from shardmill.writing.job import ShardPlan


def is_unchanged(context: Context) -> bool:
    """Whether plan, images and shards are as they were, and the rejections still stand."""
    previous, plan, workers = context.previous, context.plan, context.workers
    if previous is None or context.options.run.full:
        return False
    last = previous.metadata
    # Of the same plan, the rows that have no entry are those that failed, unless others are too.
    failed = plan.planned - last.written - last.rejections.get(Reason.DUPLICATE, 0)
    if plan.rows != last.rows or plan.unpublished != failed or not _is_same_plan(context, previous):
        return False
    if _asks_for_other_shards(context, last):
        return False
    if failed and plan.fresh < failed:  # an interrupted build has decoded one
        return False
    if last.rejected and not _rejections_stand(context, previous, failed):
        return False
    checksum, count = context.options.run.checksum, workers.parts_for(last.written, PART_ROWS)
    parts = [last.shards[start::count] for start in range(min(count, len(last.shards)))]
    damaged = partial(find_damaged, previous.folder, checksum)
    for name in sorted(workers.map("Checking the shards", damaged, parts, last.written))[:1]:
        context.reporter.warn(f"{previous.shard_file(name)} is missing or damaged. Building anew.")
        return False
    return _has_the_same_copies(context, previous)


def _has_the_same_copies(context: Context, previous: Version) -> bool:
    """Whether today's `--similar` would list what the version does."""
    last, similar, workers = previous.metadata, context.options.gates.similar, context.workers
    if last.image is None or "similar" in last.options:
        return last.image is None or last.options["similar"] == similar
    # Release 0.1 did not look. Its version stands, unless there is something to find.
    if (scope := Scope.of(similar, last.splits)) is None:
        return True
    files = [(previous.index_file(shard), shard.records) for shard in last.shards]
    folder = workers.scratch / "similar"
    found = find_copies(files, "off", 0, workers, folder, folder / layout.DUPLICATES, scope)
    return not found.counts["similar"]


def _asks_for_other_shards(context: Context, last: Metadata) -> bool:
    """The plan's digest misses it where the records' real size decides, and not the estimate."""
    asked, had = context.planned_metadata.options, Counter(shard.split for shard in last.shards)
    differ = any(asked[name] != last.options.get(name) for name in ("shards", "shard_mb"))
    return differ and not had.items() <= context.shard_counts.items()


def _is_same_plan(context: Context, previous: Version) -> bool:
    digest, plan = previous.metadata.plan_digest, context.plan
    recipe = previous.metadata.pixel_recipe  # which an earlier release spelled in its own way
    if not previous.metadata.has_pixels_of(context.decided.image):
        return False
    if digest.startswith(SUMMED):
        return digest == SUMMED + context.digest(context.summed_rows, recipe)
    rows = context.workers.map("Comparing the plan", hash_in_order, [plan], plan.planned)
    return digest == context.digest(rows[0], recipe)


def hash_in_order(plan: Plan) -> list[str]:
    """Returns the digest of the rows as release 0.1 made it, which only one process can."""

    def rows(shard: ShardPlan) -> Iterator[tuple[int, bytes]]:
        for table in shard.tables():
            digests = (shard.split.encode() + digest for digest in table[DIGEST].to_pylist())
            yield from zip(table[KEY].to_pylist(), digests, strict=True)
            report_progress(len(table))

    total = hashlib.sha256()
    for _, digest in heapq.merge(*map(rows, plan.shards(dict.fromkeys(plan.sizes, 1), "none"))):
        total.update(digest)
    total.update(b"%x" % (plan.ledger.rejections_digest + plan.ledger.problems_digest))
    return [total.hexdigest()]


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


def find_damaged(folder: Location, checksum: bool, shards: tuple[ShardInfo, ...]) -> list[str]:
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
