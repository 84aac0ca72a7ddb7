"""`--dry-run` with a step, which is called on a sample of the rows that need it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from shardmill.pipelines.context import Context
from shardmill.pipelines.gates import allowed_rejects
from shardmill.pipelines.step import Stepped
from shardmill.planning.shard_count import SplitSize, shard_count
from shardmill.versions.ledger import most_common


def add_other_rows(estimate: dict[str, Any], context: Context, stepped: Stepped) -> None:
    """Takes the estimate for the sample's examples, which it saw as reused, to all rows."""
    calls, result, options = stepped.calls, context.result, context.options
    if not calls.rows:
        return
    times = stepped.waiting / calls.rows

    def more(counts: Counter[str]) -> Counter[str]:
        return Counter({name: round(n * (times - 1)) for name, n in counts.items()})

    examples, rejections = more(calls.examples), more(calls.refused + calls.ledger.rejections)
    result.splits = {split: n + examples[split] for split, n in result.splits.items()}
    result.rows += examples.total() + rejections.total()
    rejections += Counter(estimate["rejections"])
    sizes = (_grown(size, result.splits[split]) for split, size in context.plan.sizes.items())
    estimate["shards"] = sum(shard_count(s, context.spec.image, options.shards) for s in sizes)
    estimate["sampled"] = calls.rows
    estimate["to_decode"] += calls.examples.total() + examples.total()
    estimate["to_reuse"] = max(0, estimate["to_reuse"] - calls.examples.total())
    for name in ("bytes", "bytes_to_rewrite"):
        estimate[name] += round(calls.record_bytes * (times - 1))
    estimate["seconds"] += round(calls.seconds * times / context.workers.count)
    estimate["rejected"], estimate["rejections"] = rejections.total(), most_common(rejections)
    estimate["allowed_rejects"] = allowed_rejects(options.gates, result.rows, rejections)


def _grown(size: SplitSize, rows: int) -> SplitSize:
    return replace(size, **{name: n * rows // size.rows for name, n in vars(size).items()})
