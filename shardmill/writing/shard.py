"""Writing one planned shard, with its index and receipt. It is safe to do twice, even at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import count
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from shardmill.model.rejections import Rejection
from shardmill.processes.pools import Pools
from shardmill.storage import locate
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.sorted_runs import KEY, write_run
from shardmill.versions import layout
from shardmill.versions.index import INDEX_SCHEMA, write_tables
from shardmill.versions.ledger import LedgerWriter
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.validated import write_marks
from shardmill.versions.work_folder import Receipt
from shardmill.writing.batches import Batch, Outcome, batches_of, unpacked
from shardmill.writing.chunk import Chunk, Wanted
from shardmill.writing.dispatch import Decoders
from shardmill.writing.earlier import EarlierShard, is_intact, stream_sha256, unpack_shard
from shardmill.writing.early_stop import EarlyStop
from shardmill.writing.job import ShardPlan, WriteJob
from shardmill.writing.reuse import fresh_rows, new_digest, survey_reuse
from shardmill.writing.stretches import Sink, Stretch, write_records

WRITING = "Writing"

OpenSink = Callable[[str], AbstractContextManager[Sink]]  # takes a local path
_Append = Callable[[list[bytes], list[Stretch]], None]

_SHARD, _OFFSET = map(INDEX_SCHEMA.get_field_index, ("shard", "offset"))


class Turns:
    """Shards that are written side by side take turns to give the decoders work.

    So the next starts while the last is still being hashed and flushed, and no decoder waits.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cancelled = False


def write_shard(
    plan: ShardPlan,
    job: WriteJob,
    open_sink: OpenSink,
    pools: Pools,
    turns: Turns,
    given: Iterable[Batch] | None = None,
) -> Receipt:
    """Returns the receipt, which is also stored, once the shard and its index are complete.

    Its rows are `given`, or else lie in the plan's runs.
    """
    receipt = job.work.receipt(plan.name)
    if receipt is None:
        receipt = _ShardWriter(plan, job, pools, turns).write(open_sink, given)
        job.work.write_receipt(receipt)
    return receipt


def _start_hashing(path: str, stack: ExitStack) -> Future[str]:
    """Hashes a finished file while it is flushed or uploaded, and so loses its name."""
    stream = stack.enter_context(locate(path).open())
    return stack.enter_context(ThreadPoolExecutor(1)).submit(stream_sha256, stream)


class _ShardWriter:
    def __init__(self, plan: ShardPlan, job: WriteJob, pools: Pools, turns: Turns) -> None:
        self.plan, self.job, self.pools, self.turns = plan, job, pools, turns
        self.ready: dict[int, Outcome] = {}  # by the row's place in the shard
        self.scratch = job.scratch / layout.stem(plan.name)
        self.digest = new_digest(job.spec, job.format)
        self.receipt = Receipt(ShardInfo(plan.name, plan.split, 0, 0, ""))
        self.records = 0

    def write(self, open_sink: OpenSink, given: Iterable[Batch] | None) -> Receipt:
        job, name = self.job, self.plan.name
        file, index = self.plan.file or job.work.shard_file(name), job.work.index_file(name)
        reuse = survey_reuse(self.plan, job) if job.earlier else None
        with ExitStack() as stack:
            batches = stack.enter_context(closing(self._batches(given)))
            marks = self._open_marks(stack) if reuse and reuse.shards else None
            if reuse and (same := reuse.same) and self._is_whole(same, reuse.fresh):
                # Versions share no storage, so that damage to one cannot reach another.
                same.file.copy_to(file, link=not same.published)
                earlier = dict.fromkeys(reuse.shards, same)
                chunks = Decoders(self.pools, "entries", earlier).chunks(batches)
                write_tables(index, self._entries(chunks, lambda *records: None, marks))
                size, sha256 = same.info.bytes, same.info.sha256
            else:
                earlier = {n: self._seekable(n, stack) for n in reuse.shards} if reuse else {}
                # A compressor's output may depend on how its input is cut.
                wanted: Wanted = "stretches" if job.format.compression == "none" else "records"
                chunks = Decoders(self.pools, wanted, earlier).chunks(batches)
                with file.writing() as path:
                    with open_sink(path) as sink:
                        append = partial(write_records, sink, earlier)
                        write_tables(index, self._entries(chunks, append, marks))
                    size, hashing = os.path.getsize(path), _start_hashing(path, stack)
                sha256 = hashing.result()
        shard = ShardInfo(
            name, self.plan.split, self.records, size, sha256, self.digest.hexdigest()
        )
        reused = self.records - self.receipt.decoded if job.format.image_key else 0
        return replace(self.receipt, shard=shard, reused=reused)

    def _open_marks(self, stack: ExitStack) -> BinaryIO:
        file = self.receipt.validated = self.scratch / "validated"
        return stack.enter_context(open(stack.enter_context(file.writing(durable=False)), "wb"))

    def _is_whole(self, same: EarlierShard, fresh: int) -> bool:
        """Whether it is intact, and each other row is rejected as it was when that was written."""
        for place, row in fresh_rows(self.plan) if fresh else ():
            (chunk,) = Decoders(self.pools, "images").chunks([Batch(row, self.job.spec, [None])])
            if (outcome := chunk.images[0]) is not None:
                self.ready[place] = outcome
            if not isinstance(outcome, Rejection):
                return False
        return is_intact(same.file, same.info)

    def _seekable(self, number: int, stack: ExitStack) -> EarlierShard:
        shard = self.job.earlier[number]
        if shard.is_seekable:
            return shard
        if self.scratch.is_local:
            folder = self.scratch / f"unpacked-{os.urandom(8).hex()}"
            stack.callback(folder.delete_tree)
        else:
            folder = locate(stack.enter_context(scratch_folder()))
        return replace(shard, unpacked=unpack_shard(folder, (number, shard))[number])

    def _batches(self, given: Iterable[Batch] | None) -> Generator[Batch, None, None]:
        job, ready = self.job, map(self.ready.get, count())
        copies = job.format.compression == "none" and job.work.folder.is_local
        with self.turns.lock:
            for batch in given or batches_of(self.plan.tables(), job.spec, ready, copies=copies):
                if self.turns.cancelled:
                    raise CancelledError
                yield batch

    def _placed(self, entries: pa.Table) -> pa.Table:
        """Fills in where the next records lie."""
        receipt, lengths = self.receipt, entries["length"].to_numpy()
        offsets = receipt.record_bytes + lengths.cumsum() - lengths
        self.records += len(entries)
        receipt.record_bytes += int(lengths.sum())
        receipt.longest = max(receipt.longest, int(lengths.max()))
        if not entries["width"].null_count:
            pixels = entries["width"].to_numpy().astype(int) * entries["height"].to_numpy()
            receipt.most_pixels = max(receipt.most_pixels, int(pixels.max()))
        entries = entries.set_column(_SHARD, "shard", pa.repeat(self.plan.name, len(entries)))
        return entries.set_column(_OFFSET, "offset", pa.array(offsets))

    def _entries(
        self, chunks: Iterable[Chunk], append: _Append, marks: BinaryIO | None
    ) -> Iterator[pa.Table]:
        """Writes and accounts for each row, and yields the entries of the records."""
        receipt, ledger = self.receipt, LedgerWriter(self.scratch)
        early_stop = EarlyStop(self.plan, self.job.reject_budget)
        copies, decoded = list[pa.Table](), list[int]()
        for chunk in chunks:
            append(chunk.payloads, chunk.stretches)
            if chunk.entries:
                yield (entries := self._placed(unpacked(chunk.entries)))
                if marks:
                    write_marks(marks, len(entries), chunk.validated)
            self.digest.update(chunk.digested)
            receipt.decoded += len(chunk.decoded)
            receipt.copies_sum += chunk.copies_sum
            copies += [unpacked(chunk.copies)] if chunk.copies else []
            decoded += chunk.decoded if self.job.notes_decoded else ()
            for item in chunk.problems + chunk.rejections:
                ledger.add(item)
            early_stop.add(chunk)
            self.pools.progress(WRITING, chunk.rows)
        if copies:
            write_tables(self.job.work.dropped_file(self.plan.name), copies)
        keys = pa.table({KEY: np.array(decoded, np.uint64)})
        receipt.decoded_keys = write_run(self.scratch / "decoded", keys)
        receipt.copies, receipt.ledger = sum(map(len, copies)), ledger.finish()
