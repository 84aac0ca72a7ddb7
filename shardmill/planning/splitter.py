"""Which split a row belongs to."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Self

import pyarrow as pa

from shardmill.model.hashes import split_hash, split_point
from shardmill.model.rows import Row
from shardmill.model.splits import DECIDING_OPTIONS, TRAIN, split_order
from shardmill.model.summaries import Summary
from shardmill.options import BuildOptions
from shardmill.planning.chooser import Chooser
from shardmill.planning.read import Survey, rows_by_id
from shardmill.planning.stratify import UNITS, Strata, assign_units
from shardmill.processes.shuffle import RunWriter, narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.sources.base import OpenedSource
from shardmill.sources.several import members_of, source_of
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.version import Version

GROUPS_NAMED = 5
_GROUPS = pa.schema({KEY: pa.uint64(), "group": pa.large_string(), "split": pa.large_string()})


@dataclass(frozen=True)
class Splitter:
    """Divides the source's train rows by `--split`. Other rows stay where the source has them.

    Attributes:
        fixed: The names of the sources that were given a split of their own.
        is_grouped: Whether a source has `--group-by`.
        assigned: With `--stratify`, the split of each row's unit, under the row's key.
        assignments: The file that the next version then needs in order to move no row.
    """

    shares: dict[str, float]
    seed: int
    fixed: frozenset[str] = frozenset()
    is_grouped: bool = False
    assigned: list[SortedRun] = field(default_factory=list)
    assignments: Location | None = None

    def divides(self, row: Row) -> bool:
        if row.split == TRAIN:
            return not (self.fixed and source_of(row.columns) in self.fixed)
        return row.split is None

    def within(self, keys: KeyRange) -> Callable[[Row], str]:
        """Returns what gives the split of each row of a range."""
        names, bounds = list(self.shares), list(accumulate(self.shares.values()))[:-1]
        assigned = {}
        if (table := read_range(self.assigned, keys)) is not None:
            assigned = dict(zip(table["unit"].to_pylist(), table["split"].to_pylist(), strict=True))

        def split_of(row: Row) -> str:
            if row.split is not None and not self.divides(row):
                return row.split
            if not bounds:
                return names[0]
            if self.assignments is not None:
                return names[int(assigned[split_hash(row.group or row.id, self.seed)])]
            return names[bisect_right(bounds, split_point(row.group or row.id, self.seed))]

        return split_of


def make_splitter(source: OpenedSource, options: BuildOptions) -> Splitter:
    """Returns the splitter that goes by hashes alone."""
    # In a fixed order, so that the order in which --split names them moves no row.
    shares = dict(sorted(options.splits.split or [(TRAIN, 1.0)], key=lambda s: split_order(s[0])))
    members = members_of(source)
    fixed = frozenset(member.name for member in members if member.marks.split)
    is_grouped = any(own.group_by for own in [m.options for m in members] or [options.source])
    return Splitter(shares, options.splits.seed, fixed, is_grouped)


def stratified(
    splitter: Splitter,
    chooser: Chooser,
    survey: Survey,
    previous: Version | None,
    workers: Workers,
    folder: Location,
) -> Splitter:
    """With `--stratify`, returns the splitter that holds the shares among the chosen rows."""
    options, runs = chooser.options, survey.runs
    if not options.splits.stratify:
        return splitter
    # Among several sources, --group-by may have moved from the build to one of them.
    now, remembered = options.to_flat(), None
    deciding = [name for name in DECIDING_OPTIONS if name != "group_by" or not survey.of_sources]
    if previous and all(previous.metadata.options.get(name) == now[name] for name in deciding):
        remembered = previous.folder / layout.ASSIGNMENTS
    function, rows = partial(list_units, runs, splitter, chooser, folder / "units"), rows_in(runs)
    units = workers.map("Listing the classes", function, ranges_of(runs, workers), rows)
    strata = Strata(units, list(splitter.shares.values()), remembered, folder, splitter.is_grouped)
    assigned = workers.map("Stratifying", assign_units, [strata], rows)
    return replace(splitter, assigned=assigned, assignments=strata.assignments)


def list_units(
    runs: list[SortedRun], splitter: Splitter, chooser: Chooser, folder: Location, keys: KeyRange
) -> list[SortedRun]:
    """Returns each train row's unit (the hash of its group or id), once for each label."""
    writer, seed = RunWriter(folder / f"{keys.start:016x}"), splitter.seed
    for groups in chooser.chosen_rows(runs, keys, splitter.within(keys)):
        units = [
            (key, split_hash(row.group or row.id, seed), label)
            for key, rows in groups
            for row in rows
            if splitter.divides(row)
            for label in set(row.named) or {""}
        ]
        if units:
            writer.add(pa.table(list(zip(*units, strict=True)), schema=UNITS))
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
    survey: Survey, splitter: Splitter, workers: Workers, folder: Location
) -> StraddlingGroups:
    if not splitter.is_grouped or len(survey.splits - {""}) < 2:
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
