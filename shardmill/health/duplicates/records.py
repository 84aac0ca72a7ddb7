"""NumPy records of a fixed size in sorted runs, where each is one binary value beside its key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.health.duplicates.likeness import Records, Words
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, stream_run, write_run

Runs = Sequence[SortedRun]
PAIR = np.dtype([("one", "<u8"), ("other", "<u8")])  # the numbers of two pictures
EVERY_KEY = KeyRange()


def write_records(file: Location, keys: Words, records: Records) -> list[SortedRun]:
    data = pa.py_buffer(np.ascontiguousarray(records).view(np.uint8))
    column = pa.Array.from_buffers(pa.binary(records.itemsize), len(records), [None, data])
    return write_run(file, pa.table({KEY: keys, "record": column}))


def write_pairs(file: Location, one: Words, other: Words) -> list[SortedRun]:
    return write_records(file, one, np.column_stack([one, other]).view(PAIR)[:, 0])


def stream(runs: Runs, keys: KeyRange = EVERY_KEY) -> Iterator[pa.RecordBatch]:
    return (batch for run in runs if run.meets(keys) for batch in stream_run(run, keys))


def having(batches: Iterable[pa.RecordBatch], wanted: Words) -> Iterator[pa.RecordBatch]:
    """Yields the rows whose keys are among `wanted`, which are sorted."""
    for batch in batches if len(wanted) else ():
        keys = np.from_dlpack(batch[KEY])
        yield batch.filter(wanted.take(wanted.searchsorted(keys), mode="clip") == keys)


def gather(batches: Iterable[pa.RecordBatch], kind: np.dtype[Any]) -> NDArray[Any]:
    """Returns the batches' records as one array."""
    data = bytearray()
    for batch in filter(len, batches):
        column, size = batch["record"], kind.itemsize
        data += memoryview(column.buffers()[1].slice(column.offset * size, len(column) * size))
    return np.frombuffer(data, kind)
