"""Spreading batches over the decoders, in order, and blaming a crash on the one image at fault.

When a process dies its rows are tried again one by one, so a row is rejected only if it has taken
down two processes, the second time alone.
"""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from shardmill.model.rejections import Reason, Rejection
from shardmill.processes.pool import ProcessDied
from shardmill.processes.pools import Pools
from shardmill.records.columns import to_rows
from shardmill.versions.entry import FILE
from shardmill.writing.batches import Batch, values
from shardmill.writing.chunk import Chunk, Wanted, make_chunk
from shardmill.writing.earlier import EarlierShard

_BATCHES_FOR_EACH_DECODER = 2
# A decoder ends itself at --decode-timeout. One that is silent for longer has been stopped.
_SPARE_SECONDS = 10


@dataclass(frozen=True)
class Decoders:
    """Makes chunks in a pool's processes. `earlier` are the shards that records are taken from."""

    pools: Pools
    wanted: Wanted = "records"
    earlier: Mapping[int, EarlierShard] = field(default_factory=dict)

    def chunks(self, batches: Iterable[Batch], *, again: bool = False) -> Iterator[Chunk]:
        """Yields the chunks of the batches, in order. Only a few are in memory at any time."""
        pending: deque[tuple[Batch, Future[Chunk]]] = deque()
        try:
            for batch in batches:
                pending.append((batch, self._submit(batch)))
                size = self.pools.general(remote=batch.is_remote).size
                if len(pending) > _BATCHES_FOR_EACH_DECODER * size:
                    yield from self._finish(*pending.popleft(), again)
            while pending:
                yield from self._finish(*pending.popleft(), again)
        finally:
            for _, future in pending:
                future.cancel()

    def _submit(self, batch: Batch) -> Future[Chunk]:
        shards = {n: self.earlier[n] for n in set(values(batch.table, FILE)) if n in self.earlier}
        patience = batch.spec.image.decode_timeout + _SPARE_SECONDS
        pool = self.pools.general(remote=batch.is_remote)
        return pool.submit(make_chunk, batch, shards, self.wanted, patience=patience)

    def _finish(self, batch: Batch, future: Future[Chunk], again: bool) -> Iterator[Chunk]:
        while batch:
            try:
                chunk = future.result()
            except ProcessDied as died:
                if again:
                    yield self._blame(batch, died)
                else:
                    yield from self.chunks(
                        (batch[n : n + 1] for n in range(len(batch))), again=True
                    )
                return
            if batch := batch[chunk.rows :]:
                future = self._submit(batch)
            yield chunk

    def _blame(self, alone: Batch, died: ProcessDied) -> Chunk:
        (row,) = to_rows(alone.table)
        reason, detail = Reason.DECODER_CRASHED, f"the decoder ended: {died}"
        if died.status == -signal.SIGALRM:
            reason = Reason.DECODER_TIMEOUT
            detail = f"decoding took more than {alone.spec.image.decode_timeout:g} seconds"
        rejection = Rejection(row.id, row.row, reason, detail)
        return Chunk(rows=1, images=[rejection], rejections=[rejection])
