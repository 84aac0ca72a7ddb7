"""Index files as sorted runs, so that a range of keys meets one stretch of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.model.errors import DataError
from shardmill.model.hashes import order_hash
from shardmill.model.summaries import Summary
from shardmill.processes.shuffle import PART_ROWS, RunWriter, narrowed
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.arrays import array_of, numpy_of
from shardmill.storage.sorted_runs import KEY, SortedRun
from shardmill.versions.entry import FILE
from shardmill.versions.index import read_batches


class IndexFile(NamedTuple):
    number: int
    file: Location
    rows: int


@dataclass
class SortedIndex(Summary):
    """`spans` (the share of all keys that a file's lie within) and `faults` are by file."""

    runs: list[SortedRun] = field(default_factory=list)
    spans: dict[int, float] = field(default_factory=dict)
    faults: dict[int, list[str]] = field(default_factory=dict)


def sort_index(
    files: Sequence[IndexFile], columns: list[str], seed: int, workers: Workers, folder: Location
) -> SortedIndex:
    """Returns the `columns` of the files, with each entry's key under this `seed`."""
    rows = sum(file.rows for file in files)
    each = rows / workers.parts_for(rows, PART_ROWS)
    parts: dict[int, list[IndexFile]] = {}
    before = 0
    for file in files:
        parts.setdefault(int(before / (each + 1)), []).append(file)
        before += file.rows
    function = partial(sort_entries, columns, seed, folder)
    index = workers.map("Reading the index", function, list(parts.values()), rows)
    index.runs = narrowed(index.runs, workers, folder / "merged")
    return index


def with_keys(table: pa.Table, seed: int) -> pa.Table:
    keys = [order_hash(row_id, seed) for row_id in table["id"].to_pylist()]
    return table.append_column(KEY, array_of(keys, pa.uint64()))


def sort_entries(
    columns: list[str], seed: int, folder: Location, files: list[IndexFile]
) -> SortedIndex:
    index, writer = SortedIndex(), RunWriter(folder / f"{files[0].number:06d}")
    for number, file, _ in files:
        ends = []
        try:
            for batch in read_batches(file, columns):
                table = with_keys(pa.Table.from_batches([batch]), seed)
                keys = numpy_of(table[KEY])
                writer.add(table.append_column(FILE, array_of([number] * len(keys), pa.int64())))
                ends += [keys.min(), keys.max()]
                report_progress(len(table))
        except DataError as error:
            index.faults[number] = [str(error)]
        index.spans[number] = float(np.ptp(ends)) / 2**64 if ends else 0.0
    index.runs = writer.finish()
    return index
