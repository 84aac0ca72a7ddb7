"""`--max-per-class`: the rows that each class has room for."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.planning.chooser import Chooser, unit_hash
from shardmill.planning.exclusions import ids_in
from shardmill.planning.splitter import Splitter
from shardmill.planning.stratify import UNITS, read_units
from shardmill.processes.shuffle import RunWriter, ranges_of, rows_in
from shardmill.processes.workers import Workers
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, write_run


class LimitJob(NamedTuple):
    """`excluded` has the ids of `--exclude`, which take no class's room."""

    chooser: Chooser
    splitter: Splitter
    runs: list[SortedRun]
    excluded: Sequence[SortedRun]
    folder: Location


def with_limit(job: LimitJob, workers: Workers) -> Chooser:
    """Returns the job's chooser, which then knows the rows that are within the limit."""
    if not (most := job.chooser.options.choice.max_per_class):
        return job.chooser
    ranges, function = ranges_of(job.runs, workers), partial(list_candidates, job, most)
    units = workers.map("Counting the classes", function, ranges, rows_in(job.runs))
    fill = partial(fill_classes, most, job.folder / "kept")
    kept = workers.map("Limiting the classes", fill, [units], rows_in(units))
    return replace(job.chooser, within_limit=kept)


def list_candidates(job: LimitJob, most: int, keys: KeyRange) -> list[SortedRun]:
    """Returns each chosen row's unit (the hash of its group or id), once for each class."""
    chooser, excluded = job.chooser, ids_in(job.excluded, keys)
    by_class: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for groups in chooser.chosen_rows(job.runs, keys, job.splitter.within(keys)):
        for key, rows in groups:
            if rows[0].id not in excluded:
                unit = unit_hash(rows, chooser.options.splits.seed)
                for label in chooser.classes.intersection(n for row in rows for n in row.named):
                    by_class[label].append((unit, key))
    are_alone = not (chooser.has_many_labels or job.splitter.is_grouped)  # so hashes decide
    writer = RunWriter(job.folder / f"{keys.start:016x}")
    units = [
        (key, unit, label)
        for label, own in by_class.items()
        for unit, key in (heapq.nsmallest(most, own) if are_alone else own)
    ]
    if units:
        writer.add(pa.table(list(zip(*units, strict=True)), schema=UNITS))
    return writer.finish()


def fill_classes(most: int, folder: Location, runs: list[SortedRun]) -> list[SortedRun]:
    """Returns the keys of the rows to keep. Each choice depends on those before, so it is one part.

    Units are taken whole. Only a class that none fits in gets single rows of its groups.
    """
    keys, units, classes, count = read_units(runs)
    if not len(keys):
        return []
    totals, room = np.bincount(classes, minlength=count), [most] * count
    taken = _take(units, units, classes, totals, room)
    starved = np.isin(keys, keys[(np.array(room) == most)[classes]])
    taken[starved] = _take(keys[starved], units[starved], classes[starved], totals, room)
    return write_run(folder, pa.table({KEY: np.unique(keys[taken])}))


def _take(
    units: NDArray[np.uint64],
    hashes: NDArray[np.uint64],
    classes: NDArray[np.int32],
    totals: NDArray[np.intp],
    room: list[int],
) -> NDArray[np.bool_]:
    """Takes each unit that all its classes have room for: by its rarest class, then by its hash."""
    order = np.lexsort((totals[classes], units))
    distinct, starts, sizes = np.unique(units[order], return_index=True, return_counts=True)
    turns = np.lexsort((distinct, hashes[order][starts], totals[classes[order][starts]]))
    members, start, size = classes[order].data, starts.data, sizes.data
    fits = np.zeros(len(distinct), np.bool_)
    for unit in turns.data:
        if room[members[start[unit]]]:
            needs = Counter(members[start[unit] : start[unit] + size[unit]])
            if all(rows <= room[member] for member, rows in needs.items()):
                fits[unit] = True
                for member, rows in needs.items():
                    room[member] -= rows
    return fits[distinct.searchsorted(units)]
