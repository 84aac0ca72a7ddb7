"""Between two stages: gathering rows into sorted runs, and cutting those into the next's parts."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pyarrow as pa

from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import (
    KeyRange,
    Merge,
    SortedRun,
    merge_runs,
    plan_merges,
    write_run,
)

# A run or a range is held in memory, about three times over while it is sorted.
PART_BYTES = 48 << 20
PART_ROWS = 250_000
_RUNS_FOR_A_RANGE = 200


class RunWriter:
    """Takes any number of rows, in any order, in flat memory."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._tables: list[pa.Table] = []
        self._bytes = 0
        self._runs: list[SortedRun] = []

    def add(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._bytes += table.nbytes
        if self._bytes >= PART_BYTES:
            self.finish()

    def finish(self) -> list[SortedRun]:
        """Returns the runs of all rows so far."""
        if self._tables:
            table = pa.concat_tables(self._tables, promote_options="permissive")
            self._tables, self._bytes = [], 0
            self._runs += write_run(self._folder / f"{len(self._runs):05d}", table)
        return self._runs


def rows_in(runs: Sequence[SortedRun]) -> int:
    return sum(run.rows for run in runs)


def ranges_of(runs: Sequence[SortedRun], workers: Workers) -> list[KeyRange]:
    """Returns ranges that keep the workers busy, and whose rows each fit in memory."""
    for_bytes = math.ceil(sum(run.bytes for run in runs) / PART_BYTES)
    return KeyRange().cut(max(workers.parts_for(rows_in(runs), PART_ROWS), for_bytes))


def narrowed(runs: list[SortedRun], workers: Workers, folder: Location) -> list[SortedRun]:
    """Returns the same rows, merged if need be, so that no range has to open very many runs."""
    runs = sorted(runs, key=lambda run: run.file.path)
    merges = plan_merges(runs, folder, _RUNS_FOR_A_RANGE)
    return workers.map("Sorting", _merge, merges, rows_in(runs)) if merges else runs


def _merge(merge: Merge) -> list[SortedRun]:
    report_progress(rows_in(runs := merge_runs(merge)))
    return runs
