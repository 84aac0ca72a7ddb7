"""Rows between two stages: Arrow files that are sorted by a 64-bit `key` column.

A stage writes runs, and a part of the next reads its range of keys from each. That is a shuffle in
which no row passes through the runner.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage.arrays import numpy_of, taken
from shardmill.storage.location import Location

KEY = "key"
_KEYS = 2**64
# A reader fetches whole batches, so a run has many, unless they would be mostly overhead.
_BATCHES = 256
_BATCH_BYTES = 128 << 10, 1 << 20
_READS_AT_ONCE = 16
# Sorting joins a column's chunks, and Arrow's offsets end at 2 GiB.
_MOST_BYTES = 1 << 30


class KeyRange(NamedTuple):
    """The keys from `start` up to, but not including, `stop`."""

    start: int = 0
    stop: int = _KEYS

    def cut(self, count: int) -> list[KeyRange]:
        """Returns `count` equal ranges that make up this one."""
        bounds = [self.start - (n * (self.start - self.stop) // count) for n in range(count + 1)]
        return list(map(KeyRange, bounds, bounds[1:]))


@dataclass(frozen=True)
class SortedRun:
    """Describes a run. `first` and `last` are its lowest and highest keys."""

    file: Location
    rows: int
    bytes: int
    first: int
    last: int

    def meets(self, keys: KeyRange) -> bool:
        return max(self.first, keys.start) < min(self.last + 1, keys.stop)


def stable_order(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Returns the order of a stable sort. With few ties it takes half the time of NumPy's."""
    order = keys.argsort()
    ordered = keys[order]
    tied = np.append(ordered[1:] == ordered[:-1], False)[: len(keys)]
    places = np.flatnonzero(tied | np.roll(tied, 1))
    order[places] = order[places][np.lexsort((order[places], ordered[places]))]
    return order


def write_run(file: Location, table: pa.Table) -> list[SortedRun]:
    """Sorts and writes the rows, and returns their run: none for no rows, several for gigabytes.

    Ties keep their order, which is also that of the runs' file names.
    """
    if not table.num_rows:
        return []
    if table[KEY].type != pa.uint64() or table[KEY].null_count:
        raise TypeError("the key of a run must be a uint64 that is never null")
    if table.nbytes > _MOST_BYTES and (half := table.num_rows // 2):
        first, second = (file.parent / f"{file.name}.{number}" for number in range(2))
        return write_run(first, table[:half]) + write_run(second, table[half:])
    table, keys = table.unify_dictionaries(), numpy_of(table[KEY])
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys)
        table, keys = taken(table, order), keys[order]
    batch_bytes = np.clip(table.nbytes / _BATCHES, *_BATCH_BYTES)
    step = math.ceil(table.num_rows * batch_bytes / table.nbytes)
    schema = table.schema.with_metadata({"first keys": keys[::step].astype("<u8").tobytes()})
    with (
        file.writing(durable=False) as path,
        open(path, "wb") as sink,
        pa.ipc.new_file(sink, schema) as writer,
    ):
        writer.write_table(table.combine_chunks(), step)
    return [SortedRun(file, table.num_rows, table.nbytes, int(keys[0]), int(keys[-1]))]


def stream_run(run: SortedRun, keys: KeyRange) -> Iterator[pa.RecordBatch]:
    """Yields the rows of one run that lie in `keys`, in order, and reads little else."""
    if not run.meets(keys):
        return
    start, last = np.uint64(keys.start), np.uint64(keys.stop - 1)
    try:
        file = run.file.open()
    except FileNotFoundError:
        raise EnvironmentFailure(
            f"{run.file} is missing, though an earlier stage wrote it. Check that every worker "
            "sees the same OUTPUT, and run the same command again."
        ) from None
    with file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        firsts = np.frombuffer(reader.schema.metadata[b"first keys"], "<u8")
        before = max(int(firsts.searchsorted(start)) - 1, 0)
        for number in range(before, firsts.searchsorted(last, "right")):
            batch = reader.get_batch(number)
            own = np.from_dlpack(batch[KEY])
            begin, end = own.searchsorted(start), own.searchsorted(last, "right")
            if begin < end:
                yield batch.slice(begin, end - begin).replace_schema_metadata()


def read_range(runs: Iterable[SortedRun], keys: KeyRange) -> pa.Table | None:
    """Returns the rows of all runs that lie in `keys`, run after run; None if there is none.

    A column or field that only some runs have is null in the others.
    """

    def read(run: SortedRun) -> list[Any]:
        batches = list(stream_run(run, keys))
        return [pa.Table.from_batches(batches)] if batches else []

    wanted = [run for run in runs if run.meets(keys)]
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        remote = not all(run.file.is_local for run in wanted)
        tables = [
            table for found in (threads.map if remote else map)(read, wanted) for table in found
        ]
    return pa.concat_tables(tables, promote_options="permissive") if tables else None


class Merge(NamedTuple):
    """Some runs, and the range of them that becomes one run."""

    file: Location
    runs: Sequence[SortedRun]
    keys: KeyRange


def plan_merges(runs: Sequence[SortedRun], folder: Location, most: int) -> list[Merge]:
    """Returns the merges after which a range meets far fewer runs; none if `most` is not passed.

    Without them, every one of thousands of ranges would open every one of thousands of runs.
    """
    depth = sum(run.last - run.first for run in runs) / _KEYS
    if depth <= most:
        return []
    size = math.ceil(math.sqrt(len(runs)))
    groups = [runs[start : start + size] for start in range(0, len(runs), size)]
    return [
        Merge(folder / f"{number:05d}-{place:05d}", group, keys)
        for number, group in enumerate(groups)
        for place, keys in enumerate(KeyRange().cut(len(group)))
    ]


def merge_runs(merge: Merge) -> list[SortedRun]:
    table = read_range(merge.runs, merge.keys)
    return [] if table is None else write_run(merge.file, table)
