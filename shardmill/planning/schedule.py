"""Cutting a plan into shards: a file of tasks for each, and a small descriptor."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

from shardmill.model.hashes import shard_number
from shardmill.planning.plan import Plan
from shardmill.planning.reuse import Match
from shardmill.records.planned import PlannedRow
from shardmill.versions import layout
from shardmill.versions.attempt import Attempt
from shardmill.versions.tasks import BATCH_WEIGHT, Batch, Donor, ShardPlan, Task, weigher

# Says of a row that is known from an earlier build whether `--dedupe` leaves it out.
Drops = Callable[[Match], bool]


@dataclass
class _Tally:
    """One shard, as its rows go by."""

    name: str
    split: str
    rows: int = 0
    fresh: int = 0
    donors: list[Donor] = field(default_factory=list)
    numbers: dict[int, int] = field(default_factory=dict)
    taken: Counter[int] = field(default_factory=Counter)

    def task(self, match: Match, drops: Drops) -> Task:
        self.rows += 1
        known = match.known
        if known is not None and drops(match):
            return Task(match.row, known.entry, drop=True)
        if known is None or known.donor is None:
            self.fresh += 1
            return Task(match.row)
        number = self.numbers.setdefault(id(known.donor), len(self.donors))
        if number == len(self.donors):
            self.donors.append(known.donor)
        self.taken[number] += 1
        return Task(match.row, known.entry, number)

    def plan(self) -> ShardPlan:
        whole = len(self.donors) == 1 and self.taken[0] == self.donors[0].shard.records
        return ShardPlan(self.name, self.split, self.rows, tuple(self.donors), whole)


class _PlanFiles:
    """Writes the tasks of one shard after another, in batches."""

    def __init__(self, attempt: Attempt, weigh: Callable[[PlannedRow], int]) -> None:
        self._attempt, self._weigh = attempt, weigh
        self._open = ExitStack()
        self._tasks: list[Task] = []
        self._weight = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def begin(self, shard: str) -> None:
        self._open.close()
        path = self._open.enter_context(self._attempt.plan_file(shard).writing())
        self._file = self._open.enter_context(open(path, "wb"))  # noqa: SIM115
        self._open.callback(self._flush)

    def add(self, task: Task) -> None:
        self._tasks.append(task)
        self._weight += max(self._weigh(task.row), task.known.length if task.known else 0)
        if self._weight >= BATCH_WEIGHT:
            self._flush()

    def _flush(self) -> None:
        tasks, self._tasks, self._weight = self._tasks, [], 0
        if tasks:
            pickle.dump(Batch.of(tasks), self._file)


@dataclass(frozen=True)
class Schedule:
    """The shards of one pass, and how many of their rows need decoding."""

    shards: list[ShardPlan]
    fresh: int


def _names(plan: Plan, compression: str) -> Iterator[tuple[str, int, str]]:
    for split, count in plan.shard_counts.items():
        for number in range(count):
            yield split, number, layout.shard_name(split, number, count, compression)


def make_schedule(
    plan: Plan, matches: Iterable[Match], drops: Drops, attempt: Attempt, compression: str
) -> Schedule:
    """Writes the plan files. Rows come in hash order, so each split has one file open at a time."""
    tallies = {(split, n): _Tally(name, split) for split, n, name in _names(plan, compression)}
    with ExitStack() as stack:
        files = {
            split: stack.enter_context(_PlanFiles(attempt, weigher(plan.spec.image)))
            for split in plan.shard_counts
        }
        for match in matches:
            split = match.row.split
            tally = tallies[split, shard_number(match.key, plan.shard_counts[split])]
            if not tally.rows:
                files[split].begin(tally.name)
            files[split].add(tally.task(match, drops))
    fresh: Counter[str] = Counter()
    for tally in tallies.values():
        fresh[tally.split] += tally.fresh
    shards = [replace(t.plan(), fresh_in_split=fresh[t.split]) for t in tallies.values()]
    return Schedule(shards, fresh.total())
