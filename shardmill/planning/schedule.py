"""Cutting a plan into shards: a file of tasks for each, and a small descriptor."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from shardmill.dataset import layout
from shardmill.dataset.attempt import Attempt
from shardmill.dataset.tasks import Donor, ShardPlan, Task
from shardmill.hashing import shard_number
from shardmill.planning.plan import Plan
from shardmill.planning.reuse import Match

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
    with ExitStack() as everything:
        stacks = {split: everything.enter_context(ExitStack()) for split in plan.shard_counts}
        files: dict[str, BinaryIO] = {}
        for match in matches:
            split = match.row.split
            tally = tallies[split, shard_number(match.key, plan.shard_counts[split])]
            if not tally.rows:
                stacks[split].close()
                path = stacks[split].enter_context(attempt.plan_file(tally.name).writing())
                files[split] = stacks[split].enter_context(open(path, "wb"))
            files[split].write(pickle.dumps(tally.task(match, drops)))
    fresh: Counter[str] = Counter()
    for tally in tallies.values():
        fresh[tally.split] += tally.fresh
    shards = [replace(t.plan(), fresh_in_split=fresh[t.split]) for t in tallies.values()]
    return Schedule(shards, fresh.total())
