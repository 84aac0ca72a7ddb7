"""The second stage: a range of rows is merged, planned and joined with earlier work."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import split_order
from shardmill.model.summaries import Summary
from shardmill.planning.decisions import Decisions
from shardmill.planning.exclusions import NAMED, ChoiceCounts, ids_in
from shardmill.planning.merge import Merger
from shardmill.planning.read import Survey, rows_by_id
from shardmill.planning.reuse import EarlierEntries, EarlierWork
from shardmill.planning.row import plan_row
from shardmill.planning.shard_count import SplitSize
from shardmill.processes.shuffle import RunWriter, ranges_of, rows_in
from shardmill.processes.workers import Workers
from shardmill.storage import Location
from shardmill.storage.arrays import array_of
from shardmill.storage.sorted_runs import KeyRange, SortedRun
from shardmill.versions import layout
from shardmill.versions.entry import FILE
from shardmill.versions.ledger import Ledger, LedgerWriter
from shardmill.versions.purged_ids import PurgedIds
from shardmill.writing.batches import DIGEST, DROP, numbers, planned_table
from shardmill.writing.job import ShardPlan


@dataclass
class Plan(Summary):
    """Some rows, each planned or rejected.

    Attributes:
        runs: The planned rows of each split. No two runs of a split overlap.
        digest: Stands for all planned records apart from their images, in whatever order.
        varying_columns: Those that differ between the rows of one image: no record can hold them.
        fresh: How many rows have no earlier record, and are not left out as copies.
        unpublished: How many have no entry that fits in the last version.
    """

    runs: dict[str, list[SortedRun]] = field(default_factory=dict)
    sizes: dict[str, SplitSize] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    choices: ChoiceCounts = field(default_factory=ChoiceCounts)
    digest: int = 0
    varying_columns: set[str] = field(default_factory=set)
    fresh: int = 0
    unpublished: int = 0

    def metrics(self) -> dict[str, int]:
        return {"rows_rejected": self.ledger.rejected}

    @property
    def planned(self) -> int:
        return sum(size.rows for size in self.sizes.values())

    @property
    def rows(self) -> int:
        return self.planned + self.ledger.rejected

    @property
    def all_runs(self) -> list[SortedRun]:
        return [run for runs in self.runs.values() for run in runs]

    def shards(self, counts: Mapping[str, int], compression: str) -> Iterator[ShardPlan]:
        """Cuts each split into so many shards."""
        for split, count in counts.items():
            runs = sorted(self.runs[split], key=lambda run: run.first)
            firsts, lasts = [run.first for run in runs], [run.last for run in runs]
            for number, keys in enumerate(KeyRange().cut(count)):
                own = runs[bisect_left(lasts, keys.start) : bisect_left(firsts, keys.stop)]
                name = layout.shard_name(split, number, count, compression)
                yield ShardPlan(name, split, own, keys, self.sizes[split].rows)


class PlanJob(NamedTuple):
    """`drops` are the copies to leave out; None for those that earlier work left out."""

    decided: Decisions
    runs: list[SortedRun]
    earlier: list[SortedRun]
    published: int
    excluded: Sequence[SortedRun]
    drops: list[SortedRun] | None
    checksum: bool
    folder: Location


def make_plan(
    survey: Survey,
    decided: Decisions,
    earlier: EarlierWork,
    workers: Workers,
    folder: Location,
    drops: list[SortedRun] | None = None,
    excluded: Sequence[SortedRun] = (),
) -> Plan:
    """With `drops`, the `earlier` work is this build's own, whose files need no second look."""
    checksum = decided.options.run.checksum and drops is None
    job = PlanJob(
        decided, survey.runs, earlier.runs, earlier.published, excluded, drops, checksum, folder
    )
    larger = max(survey.runs, earlier.runs, key=lambda runs: sum(run.bytes for run in runs))
    ranges = ranges_of(larger, workers)
    plan = workers.map("Planning", partial(plan_rows, job), ranges, rows_in(survey.runs))
    plan.sizes = {split: plan.sizes[split] for split in sorted(plan.sizes, key=split_order)}
    plan.ledger = plan.ledger.plus(survey.ledger)
    return plan


def plan_rows(job: PlanJob, keys: KeyRange) -> Plan:
    decided, folder = job.decided, job.folder / f"{keys.start:016x}"
    plan, ledger, writers = Plan(), LedgerWriter(folder), dict[str, RunWriter]()
    merger = Merger(boxes=decided.row_for_each_box, labels=decided.multi_label)
    earlier = EarlierEntries(job.earlier, keys, decided.image, checksum=job.checksum)
    split_of, purged = decided.splitter.within(keys), PurgedIds.read(decided.purged)
    chooser = None if decided.chooser.is_idle else decided.chooser.within(keys, split_of)
    plan.choices = chooser.counts if chooser else plan.choices
    dropped, excluded = ids_in(job.drops or [], keys), ids_in(job.excluded, keys)
    for groups in rows_by_id(job.runs, keys):
        by_split: dict[str, list[tuple[int, Row]]] = defaultdict(list)
        for key, rows in groups:
            if purged.hashes and rows[0].id in purged:
                ledger.add(purged.rejection(rows[0].id, min(row.row for row in rows)))
                continue
            if rows[0].id in excluded:
                first = min(row.row for row in rows)
                ledger.add(Rejection(rows[0].id, first, Reason.EXCLUDED, NAMED))
                plan.choices.rows["exclude"] += 1
                continue
            if chooser is not None:
                rows, rejections = chooser.choose(key, rows)
                for rejection in rejections:
                    ledger.add(rejection)
            for item in rows if len(rows) < 2 else merger.merge(rows):
                if not isinstance(item, Row):
                    ledger.add(item)
                    continue
                try:
                    plan_row(item, decided, split_of, ledger.add)
                    by_split[str(item.split)].append((key, item))
                except Rejected as why:
                    ledger.add(Rejection(item.id, item.row, why.reason, why.detail))
        for split, keyed in by_split.items():
            own_keys, rows = [key for key, _ in keyed], [row for _, row in keyed]
            table = planned_table(own_keys, rows, earlier.match(own_keys, rows))
            if job.drops is None:
                copies = (numbers(table, "length") == 0) & (decided.options.gates.dedupe != "off")
            else:
                copies = np.array([row.id in dropped for row in rows]) & (numbers(table, FILE) >= 0)
            table = table.append_column(DROP, array_of(copies, pa.bool_()))
            _count(plan, split, rows, table, job.published)
            writers.setdefault(split, RunWriter(folder / split)).add(table)
    plan.runs = {split: writer.finish() for split, writer in writers.items()}
    plan.ledger, plan.varying_columns = ledger.finish(), merger.varying_columns
    return plan


def _count(plan: Plan, split: str, rows: list[Row], table: pa.Table, published: int) -> None:
    files, lengths = numbers(table, FILE), numbers(table, "length")[numbers(table, DROP) == 0]
    plan.unpublished += int(((files < 0) | (files >= published)).sum())
    plan.fresh += int((lengths <= 0).sum())
    size = plan.sizes.setdefault(split, SplitSize())
    size.add(rows)
    size.stored += int((lengths > 0).sum())
    size.stored_bytes += int(lengths[lengths > 0].sum())
    name = split.encode()
    hashes = (hashlib.blake2b(name + digest).digest() for digest in table[DIGEST].to_pylist())
    plan.digest += sum([int.from_bytes(hashed[:16], "little") for hashed in hashes])
