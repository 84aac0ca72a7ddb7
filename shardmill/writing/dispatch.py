"""Spreading rows over the decoders, in order, and blaming a crash on the one image at fault.

When a process dies its rows are tried again one by one, so a row is rejected only if it has taken
down two processes, the second time alone.
"""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

from shardmill.model.rejections import Reason, Rejection
from shardmill.options import ImageOptions
from shardmill.processes.crew import Crew
from shardmill.processes.pool import ProcessDied
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.versions.tasks import BATCH_WEIGHT, Batch, Task, weigher
from shardmill.writing.chunk import Chunk, Ready, chunk_of, is_pending, make_chunk
from shardmill.writing.decode import Decoded, decode_images

Part = TypeVar("Part")
T = TypeVar("T")

_BATCHES_FOR_EACH_DECODER = 3


def decode_in_order(
    rows: Iterable[PlannedRow], options: ImageOptions, crew: Crew
) -> Iterator[Decoded | Rejection]:
    """Yields an outcome for each row. Only a few batches are in memory at any time."""

    def submit(batch: Sequence[PlannedRow]) -> Future[list[Decoded | Rejection]]:
        return crew.decoders(remote=batch[0].is_remote).submit(decode_images, batch, options)

    for batch, future in _ahead(_batches(rows, options), submit, crew):
        while batch:
            try:
                outcomes = future.result()
            except ProcessDied:
                yield from _one_by_one(batch, options, crew)
                break
            if batch := batch[len(outcomes) :]:
                future = submit(batch)
            yield from outcomes


def chunks_in_order(
    batches: Iterable[tuple[Batch, Ready]], spec: RecordSpec, crew: Crew
) -> Iterator[Chunk]:
    """Yields the chunks of each batch. One that has nothing to decode is made in this process."""

    def submit(part: tuple[Batch, Ready], start: int = 0) -> Future[Chunk] | None:
        batch, ready = part
        if batch.images == len(ready):
            return None
        return crew.decoders(remote=batch.remote).submit(make_chunk, batch, start, spec, ready)

    for (batch, ready), future in _ahead(batches, submit, crew):
        done = 0
        while done < batch.rows:
            try:
                chunk = future.result() if future else make_chunk(batch, done, spec, ready)
            except ProcessDied:
                yield from _chunk_for_each(batch.tasks()[done:], spec, ready, crew)
                break
            done += chunk.rows
            if future and done < batch.rows:
                future = submit((batch, ready), done)
            yield chunk


def _chunk_for_each(
    tasks: list[Task], spec: RecordSpec, ready: Ready, crew: Crew
) -> Iterator[Chunk]:
    outcomes = _one_by_one([t.row for t in tasks if is_pending(t, ready)], spec.image, crew)
    for task in tasks:
        own = {task.row.id: next(outcomes)} if is_pending(task, ready) else ready
        yield chunk_of([task], spec, own)


def _one_by_one(
    rows: Sequence[PlannedRow], options: ImageOptions, crew: Crew
) -> Iterator[Decoded | Rejection]:
    def submit(row: PlannedRow) -> Future[list[Decoded | Rejection]]:
        return crew.decoders(remote=row.is_remote).submit(decode_images, [row], options)

    for row, future in _ahead(rows, submit, crew):
        try:
            yield from future.result()
        except ProcessDied as died:
            yield _blame(row, died, options)


def _ahead(
    parts: Iterable[Part], submit: Callable[[Part], T], crew: Crew
) -> Iterator[tuple[Part, T]]:
    """Yields each part with its future, once enough later ones are under way to busy every core."""
    pending: deque[tuple[Part, T]] = deque()
    try:
        for part in parts:
            pending.append((part, submit(part)))
            if len(pending) > _BATCHES_FOR_EACH_DECODER * crew.size:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        for _, future in pending:
            if isinstance(future, Future):
                future.cancel()


def _batches(rows: Iterable[PlannedRow], options: ImageOptions) -> Iterator[Sequence[PlannedRow]]:
    batch: list[PlannedRow] = []
    weigh, weight = weigher(options), 0
    for row in rows:
        batch.append(row)
        weight += weigh(row)
        if weight >= BATCH_WEIGHT:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _blame(row: PlannedRow, died: ProcessDied, options: ImageOptions) -> Rejection:
    if died.status == -signal.SIGALRM:
        detail = f"decoding took more than {options.decode_timeout:g} seconds"
        return Rejection(row.id, row.row, Reason.DECODER_TIMEOUT, detail)
    return Rejection(row.id, row.row, Reason.DECODER_CRASHED, f"the decoder ended: {died}")
