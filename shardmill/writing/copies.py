"""Accounting for the rows that `--dedupe` left out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shardmill.model.rejections import Reason, Rejection
from shardmill.model.summaries import Summary
from shardmill.processes.workers import report_progress
from shardmill.records.columns import to_rows
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions.index import INDEX_SCHEMA, read_table, write_tables
from shardmill.versions.ledger import Ledger, LedgerWriter
from shardmill.writing.batches import DROP


@dataclass
class LeftOut(Summary):
    """A rejection for each copy. This build `decoded` so many of them."""

    ledger: Ledger = field(default_factory=Ledger)
    decoded: int = 0


def reject_copies(
    planned: list[SortedRun],
    drops: list[SortedRun],
    decoded: list[SortedRun],
    folder: Location,
    keys: KeyRange,
) -> LeftOut:
    copies, rows = read_range(drops, keys), read_range(planned, keys)
    if copies is None or rows is None:
        return LeftOut()
    kept = dict(zip(copies["id"].to_pylist(), copies["kept"].to_pylist(), strict=True))
    ledger = LedgerWriter(folder / f"{keys.start:016x}")
    for batch in rows.filter(rows[DROP]).to_batches(4096):
        for row in to_rows(pa.table(batch)):
            detail = f"a copy of {kept[row.id]}, which was kept"
            ledger.add(Rejection(row.id, row.row, Reason.DUPLICATE, detail))
    report_progress(len(rows))
    fresh = read_range(decoded, keys)
    among = np.isin(copies[KEY].to_numpy(), fresh[KEY].to_numpy()).sum() if fresh else 0
    return LeftOut(ledger.finish(), int(among))


def join_entries(target: Location, files: Sequence[Location]) -> int:
    def tables() -> Iterator[pa.Table]:
        for table in map(read_table, files):
            yield table.cast(INDEX_SCHEMA)
            report_progress(len(table))

    write_tables(target, tables())
    return len(files)
