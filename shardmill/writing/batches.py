"""Planned rows in Arrow columns, and the batches in which they reach a decoder.

Beside a `Row`'s own columns and its key, a planned row has its `record_digest`, its weight, whether
`--dedupe` drops it and, if an earlier build has decoded its image, that build's entry.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.imaging.prepared import ImageFacts
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.records.columns import to_table
from shardmill.records.planned import RecordSpec, column_bytes, record_digest
from shardmill.storage.arrays import array_of, numpy_of
from shardmill.storage.sorted_runs import KEY
from shardmill.versions.entry import FILE
from shardmill.writing.decode import Decoded

DIGEST, DROP, _WEIGHT, _IN_FILE, _REMOTE = "digest", "drop", "weight", "in_file", "remote"
_FACTS = [field.name for field in fields(ImageFacts)]
EARLIER_COLUMNS = ["offset", "length", "mask_hash", "record_hash", *_FACTS]

# A batch is about a tenth of a second of work: long enough that sending it costs little, short
# enough that no core waits long for the last one. Work and memory are judged by bytes.
BATCH_WEIGHT = 4_000_000
_WEIGHT_OF_A_ROW = 2_000
# Only the decoder holds a file that is to be resized, so its bytes count for this share.
_SHARE_OF_A_RESIZED_FILE = 0.25
_SHARE_OF_A_COPIED_RECORD = 0.35  # which is little work, and seldom leaves the decoder either

Outcome = Decoded | Rejection


def planned_table(keys: Sequence[int], rows: Sequence[Row], earlier: pa.Table | None) -> pa.Table:
    table = to_table(rows)
    more = {
        KEY: array_of(keys, pa.uint64()),
        DIGEST: array_of(list(map(record_digest, rows)), pa.large_binary()),
        _WEIGHT: array_of(
            [r.size + column_bytes(r) if r.columns else r.size for r in rows], pa.int64()
        ),
        _IN_FILE: array_of([isinstance(row.image, str) for row in rows], pa.bool_()),
        _REMOTE: array_of([row.is_remote for row in rows], pa.bool_()),
    }
    for some in (table, earlier) if earlier is not None else (table,):
        more |= dict(zip(some.column_names, some.columns, strict=True))
    return pa.table(more)


def values(table: pa.Table, name: str) -> list[Any]:
    """Returns a column, which is all None if it is absent."""
    return table[name].to_pylist() if name in table.schema.names else [None] * len(table)


def numbers(table: pa.Table, name: str) -> NDArray[np.int64]:
    """Returns a column of numbers, with -1 for none."""
    if name not in table.schema.names:
        return np.full(len(table), -1)
    return numpy_of(table[name].cast(pa.int64()).fill_null(array_of([-1], pa.int64())[0]))


def needs_decoding(table: pa.Table) -> NDArray[np.bool_]:
    """Says of each row whether it has no earlier record, and is not dropped."""
    return (numbers(table, "length") <= 0) & (numbers(table, DROP) <= 0)


class EarlierEntry(NamedTuple):
    """Where a row's earlier record lies. `length` is 0 for a copy that was left out."""

    file: int
    offset: int
    length: int
    mask_hash: bytes
    record_hash: bytes
    facts: ImageFacts | None

    @property
    def end(self) -> int:
        return self.offset + self.length


def earlier_entries(table: pa.Table) -> list[EarlierEntry | None]:
    if FILE not in table.schema.names:
        return [None] * len(table)
    places = zip(*(values(table, name) for name in EarlierEntry._fields[:-1]), strict=True)
    facts = map(ImageFacts, *(values(table, name) for name in _FACTS))
    return [
        None if place[0] is None else EarlierEntry._make((*place, known if known.width else None))
        for place, known in zip(places, facts, strict=True)
    ]


@dataclass(frozen=True)
class Batch:
    """Consecutive planned rows, and for each the outcome of its image if that is at hand."""

    table: pa.Table
    spec: RecordSpec
    ready: Sequence[Outcome | None]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice) -> Batch:
        return Batch(self.table[rows], self.spec, self.ready[rows])

    @property
    def is_remote(self) -> bool:
        return bool(self.table[_REMOTE][0].as_py())

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (packed(self.table), self.spec, self.ready)


def _received(table: bytes, spec: RecordSpec, ready: Sequence[Outcome | None]) -> Batch:
    return Batch(unpacked(table), spec, ready)


def packed(table: pa.Table) -> bytes:
    """For another process. Pickling a slice would take along the whole of its table's buffers."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpacked(table: bytes) -> pa.Table:
    return pa.ipc.open_stream(table, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def batches_of(
    tables: Iterable[pa.Table],
    spec: RecordSpec,
    ready: Iterator[Outcome | None] | None = None,
    *,
    copies: bool = False,
) -> Iterator[Batch]:
    """Cuts planned rows into batches. `ready` has an item for each row.

    With `copies`, the writer takes earlier records from their files, and not from the decoders.
    """
    # Encoding a large stored image is work too, however small its source.
    encoding = math.prod(spec.image.target or (0,)) // 3
    share = _SHARE_OF_A_RESIZED_FILE if spec.image.target else 1
    at_hand, held, weight = ready or repeat(None), list[pa.Table](), 0

    def batch() -> Batch:
        table = pa.concat_tables(held, promote_options="permissive")
        held.clear()
        return Batch(table, spec, list(islice(at_hand, len(table))))

    for table in tables:
        weights = numbers(table, _WEIGHT) * np.where(numbers(table, _IN_FILE) > 0, share, 1)
        lengths = numbers(table, "length")  # of the earlier records, which need no decoding
        carried = np.where(numbers(table, _IN_FILE) > 0, 0, weights)
        reused = np.maximum(lengths * (_SHARE_OF_A_COPIED_RECORD if copies else 1), carried)
        weights = np.where(lengths > 0, reused, weights + encoding)
        ends = (_WEIGHT_OF_A_ROW + weights.astype(np.int64)).cumsum()
        start, before = 0, -weight
        while (last := int(ends.searchsorted(before + BATCH_WEIGHT))) < len(table):
            held.append(table[start : last + 1])
            yield batch()
            start, before = last + 1, int(ends[last])
        held += [table[start:]] if start < len(table) else []
        weight = int(ends[-1]) - before
    if held:
        yield batch()
