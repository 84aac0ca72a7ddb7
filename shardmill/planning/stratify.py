"""Holding the shares of the splits within each class, without moving a row that has a split."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardmill.model.errors import DataError
from shardmill.storage import Location
from shardmill.versions.index import read_table


class Strata:
    """Assigns units (the hash of a row's id, or of its group) to splits.

    Units with the rarest class go first, large ones before small, each to the split that most
    lacks that class. All is kept in arrays of numbers, which ten million rows fit in.
    """

    def __init__(self, shares: dict[str, float]) -> None:
        self._names = list(shares)
        self._shares = np.array(list(shares.values()))
        self._classes: dict[str, int] = {}
        self._seen_units, self._seen_classes = array("Q"), array("i")
        self._units, self._splits = array("Q"), array("h")

    def add(self, unit: int, labels: Iterable[str]) -> None:
        for label in set(labels) or {""}:
            self._seen_units.append(unit)
            self._seen_classes.append(self._classes.setdefault(label, len(self._classes)))

    def assign(self, remembered: Location | None) -> None:
        """Gives a split to each unit that the `remembered` file, written by `save`, lacks."""
        old_units, old_splits = self._read(remembered)
        # Numbered by name, so that ties do not depend on the order of the rows.
        rank = {name: n for n, name in enumerate(sorted(self._classes))}
        by_name = np.array([rank[name] for name in self._classes], np.int32)
        classes = by_name[np.asarray(self._seen_classes)]
        units = np.asarray(self._seen_units)
        totals = np.bincount(classes, minlength=len(rank))
        lacking = np.outer(totals, self._shares).astype(np.float64)
        old = np.isin(units, old_units)
        np.subtract.at(lacking, (classes[old], old_splits[old_units.searchsorted(units[old])]), 1)
        # The first unit of a class goes to the largest split, whatever the others are owed.
        unseen = np.bincount(classes[old], minlength=len(rank)) == 0
        first = [int(self._shares.argmax()) if new else -1 for new in unseen]
        new_units, new_splits = _fill(units[~old], classes[~old], totals, lacking, first)
        units = np.concatenate([old_units, new_units])
        order = units.argsort()
        self._units = array("Q", units[order].tobytes())
        self._splits = array("h", np.concatenate([old_splits, new_splits])[order].tobytes())
        self._seen_units, self._seen_classes = array("Q"), array("i")

    def _read(self, file: Location | None) -> tuple[NDArray[np.uint64], NDArray[np.int16]]:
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

    def split_of(self, unit: int) -> str:
        return self._names[self._splits[bisect_left(self._units, unit)]]

    def save(self, file: Location) -> None:
        """Writes every unit ever assigned, so that a row that comes back finds its split."""
        table = pa.table({"unit": np.asarray(self._units), "split": np.asarray(self._splits)})
        with file.writing() as path, open(path, "wb") as sink:
            pq.write_table(table, sink, write_page_checksum=True)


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
