"""`ValidateShards`: reading staged shards back through tf.data, on the workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

import apache_beam as beam

from shardmill.model.splits import TRAIN
from shardmill.processes.crew import join_crew
from shardmill.transforms.failures import marked_failures
from shardmill.validation.verdict import Expectations, Verdict, await_verdict, get_ready, judge
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.tasks import Job


class ValidateShards(beam.PTransform):
    """Takes the names of complete shards, and leaves a verdict for each in the attempt's folder."""

    def __init__(self, job: Job, expected: Expectations) -> None:
        super().__init__()
        self._validate = _Validate(job, expected)

    def expand(self, names: Any) -> Any:
        return names | "ReadBack" >> beam.ParDo(self._validate)


class _Validate(beam.DoFn):
    """Does not wait for a verdict until its bundle ends, so the next shard is written meanwhile."""

    def __init__(self, job: Job, expected: Expectations) -> None:
        self._job, self._expected = job, expected

    def start_bundle(self) -> None:
        self._pending: deque[tuple[ShardInfo, Future[Verdict]]] = deque()
        self._held = ExitStack()
        self._crew = self._held.enter_context(join_crew(self._job.crew, self._job.workers))
        self._crew.checker.submit(get_ready, self._expected)

    def process(self, name: str) -> Iterator[str]:
        with marked_failures():
            receipt = self._job.attempt.receipt(name)
            if receipt is None:
                raise FileNotFoundError(f"{name} is gone from {self._job.attempt.folder}")
            shard, file = receipt.shard, self._job.attempt.shard_file(name)
            future = self._crew.checker.submit(
                judge, file, shard, self._expected, shard.split == TRAIN
            )
            self._pending.append((shard, future))
            while self._pending and self._pending[0][1].done():
                self._record_oldest()
        yield name

    def finish_bundle(self) -> None:
        with marked_failures(), self._held:
            while self._pending:
                self._record_oldest()

    def teardown(self) -> None:
        if hasattr(self, "_held"):  # a bundle that failed was never finished
            self._held.close()

    def _record_oldest(self) -> None:
        shard, future = self._pending.popleft()
        await_verdict(future, shard).write(self._job.attempt.verdict_file(shard.name))
