"""Writing one planned shard, with its index and receipt. It is safe to do twice, even at once."""

from __future__ import annotations

import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace

from shardmill.model.errors import DataError
from shardmill.model.rejections import Rejection, explain
from shardmill.processes.crew import Crew
from shardmill.storage import locate
from shardmill.versions.attempt import Receipt
from shardmill.versions.entry import FLAT_NAMES, Entry, Flat
from shardmill.versions.index import write_entries, write_flat
from shardmill.versions.ledger import as_line
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.tasks import Batch, Donor, Job, ShardDigest, ShardPlan
from shardmill.writing.chunk import Chunk, Ready, chunk_of
from shardmill.writing.decode import Decoded
from shardmill.writing.dispatch import chunks_in_order, decode_in_order
from shardmill.writing.relay import Baton
from shardmill.writing.salvage import Salvage, file_sha256, is_intact

# Opens a local path as a TFRecord file, and gives the function that appends records to it.
Append = Callable[[Iterable[bytes]], None]
OpenSink = Callable[[str], AbstractContextManager[Append]]

_SHARD, _OFFSET, _LENGTH = map(FLAT_NAMES.index, ("shard", "offset", "length"))


def write_shard(
    plan: ShardPlan, job: Job, open_sink: OpenSink, crew: Crew, baton: Baton
) -> Receipt:
    """Returns the receipt, which is also stored, once the shard and its index are complete.

    The `baton` is handed over when the decoders have been given all their work.
    """
    receipt = job.attempt.receipt(plan.name)
    if receipt is None:
        receipt = _ShardWriter(plan, job, crew).write(open_sink, baton)
        job.attempt.write_receipt(receipt)
    return receipt


class _ShardWriter:
    def __init__(self, plan: ShardPlan, job: Job, crew: Crew) -> None:
        self.plan, self.job, self.crew = plan, job, crew
        self.file = job.attempt.shard_file(plan.name)
        self.digest = ShardDigest(job.spec, job.origin)
        self.settled: dict[str, Decoded | Rejection] = {}  # decoded while looking for a twin
        self.dropped: list[Entry] = []
        self.receipt = Receipt(ShardInfo(plan.name, plan.split, 0, 0, ""))
        self.records = self.decoded = 0

    def write(self, open_sink: OpenSink, baton: Baton) -> Receipt:
        job, name = self.job, self.plan.name
        index, twin = job.attempt.index_file(name), self._twin()
        if twin is not None:
            # Versions share no storage, so that damage to one cannot reach another.
            twin.file.copy_to(self.file, link=not twin.published)
            batches = job.batches(self.plan)
            described = (chunk_of(b.tasks(), job.spec, self.settled, copied=True) for b in batches)
            write_flat(index, self._entries(described))
            size, sha256 = twin.shard.bytes, twin.shard.sha256
        else:
            with self.file.writing() as path:
                with open_sink(path) as append, closing(Salvage(job.attempt.folder)) as salvage:
                    chunks = chunks_in_order(self._batches(salvage, baton), job.spec, self.crew)
                    write_flat(index, self._entries(_appended(chunks, append)))
                size, sha256 = os.path.getsize(path), file_sha256(locate(path))
        if self.dropped:
            write_entries(job.attempt.dropped_file(name), self.dropped)
        return replace(
            self.receipt,
            shard=ShardInfo(name, self.plan.split, self.records, size, sha256, str(self.digest)),
            decoded=self.decoded,
            writer=f"{socket.gethostname()}:{os.getpid()}",
        )

    def _twin(self) -> Donor | None:
        """Returns an intact donor that is the very shard which would be written."""
        if not self.plan.twin_possible:
            return None
        digest = ShardDigest(self.job.spec, self.job.origin)
        any_fresh = False
        for task in self.job.tasks(self.plan):
            if task.needs_decoding:
                any_fresh = True
            elif task.known is not None and not task.drop:
                digest.add(digest.part(task.row, task.known))
        twin = digest.find_twin(self.plan.donors)
        if twin is None or (any_fresh and self.job.origin.image_key is None):
            return None
        # Any other row must be rejected, as it was when the twin was written.
        tasks = self.job.tasks(self.plan) if any_fresh else ()
        for row in (task.row for task in tasks if task.needs_decoding):
            (outcome,) = decode_in_order([row], self.job.spec.image, self.crew)
            self.settled[row.id] = outcome
            if isinstance(outcome, Decoded):
                return None
        return twin if is_intact(twin.file, twin.shard) else None

    def _batches(self, salvage: Salvage, baton: Baton) -> Iterator[tuple[Batch, Ready]]:
        """Yields each batch, with those of its images that are at hand."""
        if self.plan.donors:
            salvage.gather(self.job.tasks(self.plan), self.plan.donors)
        for batch in self.job.batches(self.plan):
            baton.check()
            ready: dict[str, Decoded | Rejection] = {}
            for task in batch.tasks() if self.plan.donors else ():
                if task.known is not None and task.row.id in salvage:
                    ready[task.row.id] = salvage.take(task.known)
                elif task.row.id in self.settled:
                    ready[task.row.id] = self.settled[task.row.id]
            yield batch, ready
        baton.hand_over()

    def _entries(self, chunks: Iterable[Chunk]) -> Iterator[Flat]:
        """Accounts for each row, and yields the entry of each record."""
        offset, receipt = 0, self.receipt
        for chunk in chunks:
            self.crew.check_running()
            for entry in chunk.entries:
                entry[_SHARD], entry[_OFFSET] = self.plan.name, offset
                offset += entry[_LENGTH]
            yield from chunk.entries
            self.records += len(chunk.entries)
            self.decoded += chunk.decoded
            self.digest.add(chunk.digested)
            receipt.problems.extend(map(as_line, chunk.problems))
            for dropped, row in chunk.dropped:
                self.dropped.append(dropped)
                receipt.dropped[dropped.id] = row
            if chunk.rejections:
                receipt.rejections.extend(map(as_line, chunk.rejections))
                self._check_budget()
            self.crew.advance(chunk.rows)

    def _check_budget(self) -> None:
        budget, rejections = self.job.reject_budget, self.receipt.rejections
        rejected, tried = len(rejections), len(rejections) + self.decoded
        if budget is not None and surely_over(budget, rejected, tried, self.plan.fresh_in_split):
            raise DataError(
                f"Stopped early: {rejected:,} of the first {tried:,} images read for "
                f"{self.plan.name} were rejected, and --max-rejects leaves room for {budget:,} "
                "in the whole build.\n"
                f"{explain(rejections)}\n"
                "Nothing was published. Mend the source, or raise --max-rejects."
            )


def _appended(chunks: Iterable[Chunk], append: Append) -> Iterator[Chunk]:
    for chunk in chunks:
        append(chunk.payloads)
        yield chunk


def surely_over(budget: int, rejected: int, tried: int, population: int) -> bool:
    """Whether `population` rows will exceed `budget`, given a random sample of them.

    Hash order is random order. By the Chernoff bound, a population that is just within its budget
    gives such a sample less than once in 10^15.
    """
    allowed, seen = budget / max(population, 1), rejected / tried
    if rejected > budget or seen <= allowed:
        return rejected > budget
    divergence = seen * math.log(seen / allowed)
    if seen < 1:
        divergence += (1 - seen) * math.log((1 - seen) / (1 - allowed))
    return tried * divergence > 35
