"""Holding the shares of the splits within each class, without moving a row that has a split."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.model.errors import DataError
from shardmill.planning.group_shares import balanced
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, stream_run, write_run
from shardmill.versions import layout
from shardmill.versions.index import read_table, write_parquet

UNITS = pa.schema({KEY: pa.uint64(), "unit": pa.uint64(), "label": pa.large_string()})


class Strata(NamedTuple):
    """Units with their labels, and the file of those that the last version gave a split."""

    units: list[SortedRun]
    shares: list[float]
    remembered: Location | None
    folder: Location
    is_grouped: bool

    @property
    def assignments(self) -> Location:
        """Every unit ever assigned, so that a row that comes back finds its split."""
        return self.folder / layout.ASSIGNMENTS


def assign_units(strata: Strata) -> list[SortedRun]:
    """Gives a split to each unit that has none, and returns each row's under the row's key.

    Units with the rarest class go first, large ones before small, each to the split that most
    lacks that class. Each choice depends on those before it, so this is one part, in arrays.
    """
    keys, units, classes, count = read_units(strata.units)
    old_units, old_splits = _remembered(strata.remembered)
    totals = np.bincount(classes, minlength=count)
    lacking = np.outer(totals, strata.shares).astype(np.float64)
    old = np.isin(units, old_units)
    np.subtract.at(lacking, (classes[old], old_splits[old_units.searchsorted(units[old])]), 1)
    # The first unit of a class goes to the largest split, whatever the others are owed.
    unseen = np.bincount(classes[old], minlength=count) == 0
    first = [int(np.argmax(strata.shares)) if new else -1 for new in unseen]
    new_units, new_splits = _fill(units[~old], classes[~old], totals, lacking, first)
    every = np.concatenate([old_units, new_units])
    order = every.argsort()
    every, splits = every[order], np.concatenate([old_splits, new_splits])[order]
    if strata.is_grouped and len(new_units) and len(strata.shares) > 1:
        present, groups = np.unique(every.searchsorted(units), return_inverse=True)
        is_new = order[present] >= len(old_units)
        splits[present] = balanced(groups, classes, splits[present], is_new, strata.shares)
    write_parquet(strata.assignments, pa.table({"unit": every, "split": splits}), durable=False)
    own = {KEY: keys, "unit": units, "split": splits[every.searchsorted(units)]}
    return write_run(strata.folder / "assigned", pa.table(own))


def read_units(
    runs: list[SortedRun],
) -> tuple[NDArray[np.uint64], NDArray[np.uint64], NDArray[np.int32], int]:
    """Returns the keys, units and classes of the runs, and how many classes there are."""
    numbers: dict[str, int] = {}
    keys, units, classes = (
        [np.empty(0, np.uint64)],
        [np.empty(0, np.uint64)],
        [np.empty(0, np.int32)],
    )
    for batch in (batch for run in runs for batch in stream_run(run, KeyRange())):
        keys.append(batch[KEY].to_numpy().copy())
        units.append(batch["unit"].to_numpy().copy())
        own = [numbers.setdefault(label, len(numbers)) for label in batch["label"].to_pylist()]
        classes.append(np.array(own, np.int32))
        report_progress(len(batch))
    # Numbered by name, so that ties do not depend on the order of the rows.
    rank = {name: n for n, name in enumerate(sorted(numbers))}
    by_name = np.array([rank[name] for name in numbers], np.int32)
    return np.concatenate(keys), np.concatenate(units), by_name[np.concatenate(classes)], len(rank)


def _remembered(file: Location | None) -> tuple[NDArray[np.uint64], NDArray[np.int16]]:
    if file is None:
        return np.empty(0, np.uint64), np.empty(0, np.int16)
    try:
        table = read_table(file)
    except DataError:
        raise DataError(
            f"{file} is missing or damaged, and --stratify needs it to keep rows in their "
            "splits. Restore it, or pass another --seed to split all rows anew."
        ) from None
    return table["unit"].to_numpy(), table["split"].to_numpy()


def _fill(
    units: NDArray[np.uint64],
    classes: NDArray[np.int32],
    totals: NDArray[np.intp],
    shortfall: NDArray[np.float64],
    first: list[int],
) -> tuple[NDArray[np.uint64], NDArray[np.int16]]:
    """Returns the distinct units and their splits. `shortfall` is by class and split.

    What rounding leaves owed after one class is carried to the next, up to a row. Otherwise small
    classes would all round alike, and a small split would stay empty.
    """
    order = np.lexsort((classes, totals[classes], units))
    units, classes = units[order], classes[order]
    distinct, starts, sizes = np.unique(units, return_index=True, return_counts=True)
    rarest = classes[starts]
    turns = np.lexsort((distinct, -sizes, rarest, totals[rarest]))
    splits = np.empty(len(distinct), np.int16)
    members, start, size = classes.data, starts.data, sizes.data
    lacking: list[list[float]] = shortfall.tolist()
    wanted: list[float] = np.delete(shortfall, classes, axis=0).sum(axis=0).tolist()
    current = -1
    for unit in turns.data:
        if current != members[start[unit]]:
            current, owed = members[start[unit]], wanted
            wanted = lacking[current]
            for split, rows in enumerate(owed):
                wanted[split] += max(-1.0, min(1.0, rows))
        splits[unit] = split = first[current] if first[current] >= 0 else wanted.index(max(wanted))
        for member in members[start[unit] : start[unit] + size[unit]]:
            lacking[member][split] -= 1
            first[member] = -1
    return distinct, splits
