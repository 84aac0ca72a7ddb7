"""Spreading rows over the decoders, in order, and blaming a crash on the one image at fault."""

from __future__ import annotations

import math
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.rejections import Reason, Rejection
from shardmill.workers.crew import Crew
from shardmill.workers.fetch import is_remote
from shardmill.workers.pool import ProcessDied

T = TypeVar("T")

# A batch is about a tenth of a second of work, judged by its bytes: long enough that sending it
# costs little, short enough that no core waits long for the last one.
_BATCH_BYTES = 2_000_000
_BYTES_FOR_EACH_IMAGE = 10_000


@dataclass
class _Batch(Generic[T]):
    rows: Sequence[PlannedRow]
    future: Future[list[T | Rejection]]
    suspect: bool  # a single row, from a batch whose process died


def decode_in_order(
    rows: Iterable[PlannedRow],
    decode: Callable[[Sequence[PlannedRow], RecordSpec], list[T | Rejection]],
    spec: RecordSpec,
    crew: Crew,
) -> Iterator[T | Rejection]:
    """Yields an outcome for each row. Only a few batches are in memory at any time.

    When a process dies its rows are tried again one by one, so a row is rejected only if it has
    taken down two processes, the second time alone.
    """
    batches = _batches(rows, spec)
    first = next(batches, None)
    if first is None:
        return
    pool = crew.decoders(remote=is_remote(first[0]))
    pending: deque[_Batch[T]] = deque()

    def submit(batch: Sequence[PlannedRow], *, suspect: bool = False) -> _Batch[T]:
        return _Batch(batch, pool.submit(decode, batch, spec), suspect)

    def finish_oldest() -> list[T | Rejection]:
        batch = pending.popleft()
        try:
            outcomes = batch.future.result()
        except ProcessDied as died:
            if batch.suspect:
                return [_blame(batch.rows[0], died, spec)]
            pending.extendleft(reversed([submit([row], suspect=True) for row in batch.rows]))
            return []
        if rest := batch.rows[len(outcomes) :]:
            pending.appendleft(submit(rest))
        return outcomes

    try:
        for batch in chain([first], batches):
            pending.append(submit(batch))
            while len(pending) > 3 * pool.size:
                yield from finish_oldest()
        while pending:
            yield from finish_oldest()
    finally:
        for unfinished in pending:
            unfinished.future.cancel()


def _batches(rows: Iterable[PlannedRow], spec: RecordSpec) -> Iterator[list[PlannedRow]]:
    # Encoding a large stored image is work too, however small its source.
    each = _BYTES_FOR_EACH_IMAGE + math.prod(spec.image.target or (0,)) // 3
    batch: list[PlannedRow] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += row.size + each
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _blame(row: PlannedRow, died: ProcessDied, spec: RecordSpec) -> Rejection:
    if died.status == -signal.SIGALRM:
        detail = f"decoding took more than {spec.image.decode_timeout:g} seconds"
        return Rejection(row.id, row.row, Reason.DECODER_TIMEOUT, detail)
    return Rejection(row.id, row.row, Reason.DECODER_CRASHED, f"the decoder ended: {died}")
