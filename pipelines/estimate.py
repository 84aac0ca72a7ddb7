"""`--dry-run`: what a build would cost, from a sample of its images. Nothing is written."""

from __future__ import annotations

import time
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.hashes import shard_number
from shardmill.model.rejections import Rejection
from shardmill.pipelines.context import Context
from shardmill.pipelines.gates import allowed_rejects
from shardmill.planning.reuse import Stock
from shardmill.processes.cores import usable_cores
from shardmill.records.framing import OVERHEAD
from shardmill.records.planned import PlannedRow
from shardmill.versions.tasks import ShardDigest
from shardmill.writing.dispatch import decode_in_order
from shardmill.writing.record import Record, make_record

_SAMPLE_ROWS = 300
_SAMPLE_BYTES = 200_000_000
# The parts that a sample cannot time, as measured for docs/benchmarks.md.
_START_SECONDS = 5.0
_SECONDS_FOR_EACH_RECORD = 0.0001
_VALIDATION_BYTES_PER_CORE_SECOND = 30e6


@dataclass
class _Shard:
    digest: ShardDigest
    fresh: int = 0
    reused_bytes: int = 0


@dataclass
class _Sample:
    """The first fresh rows in hash order, which is a random sample."""

    rows: list[PlannedRow] = field(default_factory=list)
    size: int = 0

    def offer(self, row: PlannedRow) -> None:
        if len(self.rows) < _SAMPLE_ROWS and self.size < _SAMPLE_BYTES:
            self.rows.append(row)
            self.size += row.size


def estimate(context: Context, stock: Stock) -> dict[str, Any]:
    """Returns the `estimate` of the result. Sizes are bytes, and `seconds` is for this machine."""
    plan, options, previous = context.plan, context.options, context.previous
    shards = defaultdict[tuple[str, int], _Shard](
        lambda: _Shard(ShardDigest(plan.spec, context.origin))
    )
    sample, reused = _Sample(), 0
    for match in stock.match(plan, checksum=options.run.checksum):
        row, known = match.row, match.known
        shard = shards[row.split, shard_number(match.key, plan.shard_counts[row.split])]
        if known is not None and known.donor is not None:
            reused += 1
            shard.reused_bytes += known.entry.length
            shard.digest.add(ShardDigest.part(row, known.entry))
        elif known is None or options.gates.dedupe == "off":
            shard.fresh += 1
            sample.offer(row)

    outcomes, seconds = _try(context, sample.rows)
    records = [outcome.payload for outcome in outcomes if isinstance(outcome, Record)]
    fresh, tried = sum(shard.fresh for shard in shards.values()), max(len(outcomes), 1)
    each = sum(len(record) + OVERHEAD for record in records) / tried
    packing = 1.0
    if options.shards.compression == "gzip" and records:
        some = b"".join(records[:20])
        packing = len(zlib.compress(some)) / len(some)
    reasons = Counter(str(o.reason) for o in outcomes if isinstance(o, Rejection))
    expected = Counter({reason: round(n * fresh / tried) for reason, n in reasons.items()})
    rejections = expected + plan.ledger.rejections

    old = {shard.digest for shard in previous.metadata.shards} if previous else set()
    size = rewritten = 0.0
    for shard in shards.values():
        shard_bytes = (shard.reused_bytes + shard.fresh * each) * packing
        size += shard_bytes
        rewritten += shard_bytes if (shard.fresh and records) or str(shard.digest) not in old else 0
    total = _START_SECONDS + seconds * fresh / tried + plan.planned * _SECONDS_FOR_EACH_RECORD
    total += size / _VALIDATION_BYTES_PER_CORE_SECOND / usable_cores()
    context.result.splits = {split: size.rows for split, size in plan.sizes.items()}
    return {
        "sampled": len(outcomes),
        "to_decode": fresh,
        "to_reuse": reused,
        "shards": sum(plan.shard_counts.values()),
        "bytes": round(size),
        "bytes_to_rewrite": round(rewritten),
        "seconds": round(total),
        "rejected": rejections.total(),
        "rejections": dict(rejections.most_common()),
        "allowed_rejects": allowed_rejects(options.gates, plan.rows),
    }


def _try(context: Context, rows: list[PlannedRow]) -> tuple[list[Record | Rejection], float]:
    """Returns the rows' outcomes, and the seconds that they take once the decoders have started."""
    spec, crew = context.plan.spec, context.crew
    if not rows or rows[0].image is None:
        return [make_record(row, spec, None) for row in rows], 0.0
    pool = crew.decoders(remote=rows[0].is_remote)
    for started in [pool.submit(time.sleep, 0.05) for _ in range(pool.size)]:
        started.result()
    start = time.perf_counter()
    outcomes = [
        outcome if isinstance(outcome, Rejection) else make_record(row, spec, outcome)
        for row, outcome in zip(rows, decode_in_order(rows, spec.image, crew), strict=True)
    ]
    return outcomes, time.perf_counter() - start
