"""NumPy records of a fixed size in sorted runs, where each is one binary value beside its key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.health.duplicates.likeness import Records, Words
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, stream_run

Runs = list[SortedRun]
Batches = Iterable[pa.RecordBatch]
PAIR = np.dtype([("one", "<u8"), ("other", "<u8")])  # the numbers of two pictures
EVERY_KEY = KeyRange()


def as_table(records: Records, keys: Words | None = None) -> pa.Table:
    """Without `keys`, the records are pictures and go by their numbers."""
    data = pa.py_buffer(np.ascontiguousarray(records).view(np.uint8))
    column = pa.Array.from_buffers(pa.binary(records.itemsize), len(records), [None, data])
    return pa.table({KEY: records["sketch"]["number"] if keys is None else keys, "record": column})


def as_pairs(one: Words, other: Words) -> pa.Table:
    return as_table(np.column_stack([one, other]).view(PAIR)[:, 0], one)


def stream(runs: Runs, keys: KeyRange = EVERY_KEY) -> Iterator[pa.RecordBatch]:
    return (batch for run in runs for batch in stream_run(run, keys))


def having(batches: Batches, wanted: Words) -> Iterator[pa.RecordBatch]:
    """Yields the rows whose keys are among `wanted`, which are sorted."""
    for batch in batches if len(wanted) else ():
        keys = np.from_dlpack(batch[KEY])
        if (found := wanted.take(wanted.searchsorted(keys), mode="clip") == keys).any():
            yield batch.filter(found)


def gather(batches: Batches, kind: np.dtype[Any]) -> Records:
    """Returns the batches' records as one array."""
    data, size = bytearray(), kind.itemsize
    for column in (batch["record"] for batch in batches):
        data += memoryview(column.buffers()[1].slice(column.offset * size, len(column) * size))
    return np.frombuffer(data, kind)
