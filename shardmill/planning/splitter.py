"""Which split a row belongs to."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Self

import pyarrow as pa

from shardmill.model.hashes import split_hash, split_point
from shardmill.model.rows import Row
from shardmill.model.splits import TRAIN, split_order
from shardmill.model.summaries import Summary
from shardmill.options import BuildOptions
from shardmill.planning.read import Survey, rows_by_id
from shardmill.planning.stratify import Strata, assign_units
from shardmill.processes.shuffle import RunWriter, narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.version import Version

GROUPS_NAMED = 5
_DECIDING_OPTIONS = ("split", "seed", "stratify", "group_by")
_UNITS = pa.schema({KEY: pa.uint64(), "unit": pa.uint64(), "label": pa.large_string()})
_GROUPS = pa.schema({KEY: pa.uint64(), "group": pa.large_string(), "split": pa.large_string()})


@dataclass(frozen=True)
class Splitter:
    """Divides the source's train rows by `--split`. Other rows stay where the source has them.

    Attributes:
        assigned: With `--stratify`, the split of each row's unit, under the row's key.
        assignments: The file that the next version then needs in order to move no row.
    """

    shares: dict[str, float]
    seed: int
    assigned: list[SortedRun] = field(default_factory=list)
    assignments: Location | None = None

    def within(self, keys: KeyRange) -> Callable[[Row], str]:
        """Returns what gives the split of each row of a range."""
        names, bounds = list(self.shares), list(accumulate(self.shares.values()))[:-1]
        assigned = {}
        if (table := read_range(self.assigned, keys)) is not None:
            assigned = dict(zip(table["unit"].to_pylist(), table["split"].to_pylist(), strict=True))

        def split_of(row: Row) -> str:
            if row.split is not None and row.split != TRAIN:
                return row.split
            if not bounds:
                return names[0]
            if self.assignments is not None:
                return names[int(assigned[split_hash(row.group or row.id, self.seed)])]
            return names[bisect_right(bounds, split_point(row.group or row.id, self.seed))]

        return split_of


def make_splitter(
    survey: Survey,
    options: BuildOptions,
    previous: Version | None,
    workers: Workers,
    folder: Location,
) -> Splitter:
    # In a fixed order, so that the order in which --split names them moves no row.
    shares = dict(sorted(options.splits.split or [(TRAIN, 1.0)], key=lambda s: split_order(s[0])))
    seed, runs, now = options.splits.seed, survey.runs, options.to_flat()
    if not options.splits.stratify:
        return Splitter(shares, seed)
    remembered = None
    if previous and all(previous.metadata.options.get(k) == now[k] for k in _DECIDING_OPTIONS):
        remembered = previous.folder / layout.ASSIGNMENTS
    function, rows = partial(list_units, runs, seed, folder / "units"), rows_in(runs)
    units = workers.map("Listing the classes", function, ranges_of(runs, workers), rows)
    strata = Strata(units, list(shares.values()), remembered, folder)
    assigned = workers.map("Stratifying", assign_units, [strata], rows)
    return Splitter(shares, seed, assigned, strata.assignments)


def list_units(
    runs: list[SortedRun], seed: int, folder: Location, keys: KeyRange
) -> list[SortedRun]:
    """Returns each train row's unit (the hash of its group or id), once for each label."""
    writer = RunWriter(folder / f"{keys.start:016x}")
    for groups in rows_by_id(runs, keys):
        units = [
            (key, split_hash(row.group or row.id, seed), label)
            for key, rows in groups
            for row in rows
            if row.split in (None, TRAIN)
            for label in set(row.named) or {""}
        ]
        if units:
            writer.add(pa.table(list(zip(*units, strict=True)), schema=_UNITS))
    return writer.finish()


@dataclass
class StraddlingGroups(Summary):
    """The groups that the source itself puts in several splits: how many, and the first."""

    count: int = 0
    names: list[str] = field(default_factory=list)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.names = sorted(self.names)[:GROUPS_NAMED]


def find_straddling_groups(
    survey: Survey, options: BuildOptions, workers: Workers, folder: Location
) -> StraddlingGroups:
    if not options.source.group_by or len(survey.splits - {""}) < 2:
        return StraddlingGroups()
    runs, function = survey.runs, partial(list_groups, survey.runs, folder)
    runs = workers.map("Listing the groups", function, ranges_of(runs, workers), rows_in(runs))
    runs = narrowed(runs, workers, folder / "merged")
    compare = partial(compare_groups, runs)
    return workers.map("Comparing the groups", compare, ranges_of(runs, workers), rows_in(runs))


def list_groups(runs: list[SortedRun], folder: Location, keys: KeyRange) -> list[SortedRun]:
    writer = RunWriter(folder / f"{keys.start:016x}")
    for groups in rows_by_id(runs, keys):
        pairs = {(r.group, r.split) for _, rows in groups for r in rows if r.group and r.split}
        if keyed := [(split_hash(group, 0), group, split) for group, split in sorted(pairs)]:
            writer.add(pa.table(list(zip(*keyed, strict=True)), schema=_GROUPS))
    return writer.finish()


def compare_groups(runs: list[SortedRun], keys: KeyRange) -> StraddlingGroups:
    splits = defaultdict(set)
    if (table := read_range(runs, keys)) is not None:
        for group, split in zip(
            table["group"].to_pylist(), table["split"].to_pylist(), strict=True
        ):
            splits[group].add(split)
        report_progress(len(table))
    names = sorted(group for group, found in splits.items() if len(found) > 1)
    return StraddlingGroups(len(names), names[:GROUPS_NAMED])
