"""Writing one planned shard, with its index and receipt. It is safe to do twice, even at once."""

from __future__ import annotations

import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import tee

from shardmill.dataset.attempt import Receipt
from shardmill.dataset.entry import Entry
from shardmill.dataset.index import write_entries
from shardmill.dataset.ledger import as_line
from shardmill.dataset.metadata import ShardInfo
from shardmill.dataset.tasks import Donor, Job, ShardDigest, ShardPlan, Task
from shardmill.errors import DataError
from shardmill.records.framing import OVERHEAD
from shardmill.rejections import Rejection, explain
from shardmill.storage import locate
from shardmill.workers.crew import Crew
from shardmill.workers.decode import Record, decode_records, describe, make_record
from shardmill.workers.dispatch import decode_in_order
from shardmill.workers.salvage import Salvage, file_sha256, is_intact

# Opens a local path as a TFRecord file, and gives the function that appends a record to it.
OpenSink = Callable[[str], AbstractContextManager[Callable[[bytes], None]]]

_ROWS_BETWEEN_REPORTS = 16


def write_shard(plan: ShardPlan, job: Job, open_sink: OpenSink, crew: Crew) -> Receipt:
    """Returns the receipt, which is also stored, once the shard and its index are complete."""
    receipt = job.attempt.receipt(plan.name)
    if receipt is None:
        receipt = _ShardWriter(plan, job, crew).write(open_sink)
        job.attempt.write_receipt(receipt)
    return receipt


class _ShardWriter:
    def __init__(self, plan: ShardPlan, job: Job, crew: Crew) -> None:
        self.plan, self.job, self.crew = plan, job, crew
        self.file = job.attempt.shard_file(plan.name)
        self.digest = ShardDigest(job.spec, job.origin)
        self.settled: dict[str, Record | Rejection] = {}  # decoded while looking for a twin
        self.rejections: list[Rejection] = []
        self.dropped: list[Entry] = []
        self.receipt = Receipt(ShardInfo(plan.name, plan.split, 0, 0, ""))
        self.records = self.decoded = self.reused = 0

    def write(self, open_sink: OpenSink) -> Receipt:
        attempt, name = self.job.attempt, self.plan.name
        twin = self._twin()
        if twin is not None:
            # Versions share no storage, so that damage to one cannot reach another.
            twin.file.copy_to(self.file, link=not twin.published)
            write_entries(attempt.index_file(name), self._entries(self._twins_outcomes(), None))
            size, sha256 = twin.shard.bytes, twin.shard.sha256
        else:
            with self.file.writing() as path:
                with open_sink(path) as append, closing(Salvage(attempt.folder)) as salvage:
                    outcomes = self._outcomes(salvage)
                    write_entries(attempt.index_file(name), self._entries(outcomes, append))
                size, sha256 = os.path.getsize(path), file_sha256(locate(path))
        if self.dropped:
            write_entries(attempt.dropped_file(name), self.dropped)
        return replace(
            self.receipt,
            shard=ShardInfo(name, self.plan.split, self.records, size, sha256, str(self.digest)),
            decoded=self.decoded,
            reused=self.reused,
            rejections=[as_line(rejection) for rejection in self.rejections],
            writer=f"{socket.gethostname()}:{os.getpid()}",
        )

    def _tasks(self) -> Iterator[Task]:
        return self.job.tasks(self.plan)

    def _twin(self) -> Donor | None:
        """Returns an intact donor that is the very shard which would be written."""
        if not self.plan.twin_possible:
            return None
        digest = ShardDigest(self.job.spec, self.job.origin)
        any_fresh = False
        for task in self._tasks():
            if task.needs_decoding:
                any_fresh = True
            elif task.known is not None and not task.drop:
                digest.add(task.row, task.known)
        twin = digest.find_twin(self.plan.donors)
        if twin is None or (any_fresh and self.job.origin.image_key is None):
            return None
        # Any other row must be rejected, as it was when the twin was written.
        for row in (task.row for task in self._tasks() if task.needs_decoding) if any_fresh else ():
            (outcome,) = decode_in_order([row], decode_records, self.job.spec, self.crew)
            self.settled[row.id] = outcome
            if isinstance(outcome, Record):
                return None
        return twin if is_intact(twin.file, twin.shard) else None

    def _described(self, task: Task) -> Record:
        assert task.known is not None
        return describe(task.row, self.job.spec, task.known.facts, task.known.mask_hash)

    def _twins_outcomes(self) -> Iterator[tuple[Task, Record | Rejection]]:
        for task in self._tasks():
            if task.needs_decoding:
                yield task, self.settled[task.row.id]
            else:
                assert task.known is not None
                record = self._described(task)
                record.entry.length = 0 if task.drop else task.known.length
                self.reused += not task.drop and task.row.image is not None
                yield task, record

    def _outcomes(self, salvage: Salvage) -> Iterator[tuple[Task, Record | Rejection]]:
        if self.plan.donors:
            salvage.gather(self._tasks(), self.plan.donors)

        def for_decoders(task: Task) -> bool:
            row = task.row
            return not (
                row.image is None or task.drop or row.id in salvage or row.id in self.settled
            )

        spec = self.job.spec
        # The next row to decode may be far ahead, and the rows up to it may hold their images.
        tasks, ahead = (self._tasks(), self._tasks()) if self.plan.donors else tee(self._tasks())
        fresh = (task.row for task in ahead if for_decoders(task))
        decoded = decode_in_order(fresh, decode_records, spec, self.crew)
        for task in tasks:
            if task.drop:
                yield task, self._described(task)
            elif task.row.image is None:
                yield task, make_record(task.row, spec, None)
            elif task.known is not None and task.row.id in salvage:
                self.reused += 1
                yield task, make_record(task.row, spec, salvage.take(task.known))
            else:
                outcome = self.settled.get(task.row.id) or next(decoded)
                self.decoded += isinstance(outcome, Record)
                yield task, outcome

    def _entries(
        self,
        outcomes: Iterable[tuple[Task, Record | Rejection]],
        append: Callable[[bytes], None] | None,
    ) -> Iterator[Entry]:
        """Accounts for each row, appends its record unless a twin has it, and yields its entry."""
        offset = 0
        for done, (task, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, Rejection):
                self._reject(outcome)
            elif task.drop:
                self.dropped.append(outcome.entry)
                self.receipt.dropped[task.row.id] = task.row.row
            else:
                entry = outcome.entry
                if append is not None:
                    append(outcome.payload)
                    entry.length = len(outcome.payload) + OVERHEAD
                entry.shard, entry.offset = self.plan.name, offset
                offset += entry.length
                self.records += 1
                self.digest.add(task.row, entry)
                self.receipt.problems.extend(map(as_line, outcome.problems))
                yield entry
            if done % _ROWS_BETWEEN_REPORTS == 0:
                self.crew.check_running()
                self.crew.advance(_ROWS_BETWEEN_REPORTS)
        self.crew.advance(self.plan.rows % _ROWS_BETWEEN_REPORTS)

    def _reject(self, rejection: Rejection) -> None:
        self.rejections.append(rejection)
        budget, rejected = self.job.reject_budget, len(self.rejections)
        tried = rejected + self.decoded
        if budget is not None and surely_over(budget, rejected, tried, self.plan.fresh_in_split):
            raise DataError(
                f"Stopped early: {rejected:,} of the first {tried:,} images read for "
                f"{self.plan.name} were rejected, and --max-rejects leaves room for {budget:,} "
                "in the whole build.\n"
                f"{explain(map(as_line, self.rejections))}\n"
                "Nothing was published. Mend the source, or raise --max-rejects."
            )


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
