"""The stages of the search for similar pictures, in order."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from shardmill.health.duplicates.records import EVERY_KEY, Runs
from shardmill.health.duplicates.request import Scope
from shardmill.health.duplicates.similar import regions
from shardmill.health.duplicates.similar.neighbours import sample_size
from shardmill.processes.shuffle import narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, read_range, write_run

_REGION = 40_000  # pictures, on average
_DEARER = 8  # than a row of the other stages: so many times fewer are worth a part


def find_similar(pictures: Runs, scope: Scope, workers: Workers, folder: Location) -> Runs:
    """Returns runs of `regions.SCORED` pairs."""
    members = sought = pictures
    count = max(1, round(rows_in(pictures) / _REGION))
    if count > 1:
        place = partial(regions.place_regions, count, folder / "centres")
        centres = workers.map("Placing regions", place, [pictures], sample_size(count))
        route = partial(regions.route_pictures, pictures, centres, scope, folder)
        made = workers.map("Routing hashes", route, ranges_of(pictures, workers), rows_in(pictures))
        members, sought = (
            narrowed(made[kind], workers, folder / kind / "merged")
            for kind in ("members", "sought")
        )
    parts = workers.parts_for(scope.rows_sought * _DEARER, _REGION * _DEARER)
    each = math.ceil(parts / count)
    shares = [regions.Share(keys, n, each) for keys in EVERY_KEY.cut(count) for n in range(each)]
    search = partial(regions.search_region, members, sought, scope, folder / "pairs")
    return workers.map("Finding similar images", search, shares, rows_in(sought))


def pictures_left(pictures: Runs, gone: Runs, workers: Workers, folder: Location) -> Runs:
    """Returns runs of the pictures whose keys are not `gone`."""
    keep, ranges = partial(_keep_others, pictures, gone, folder), ranges_of(pictures, workers)
    return narrowed(workers.map("Looking again", keep, ranges, rows_in(pictures)), workers, folder)


def _keep_others(pictures: Runs, gone: Runs, folder: Location, keys: KeyRange) -> Runs:
    if (table := read_range(pictures, keys)) is None:
        return []
    report_progress(len(table))
    if (dropped := read_range(gone, keys)) is not None:
        table = table.filter(~np.isin(table[KEY], dropped[KEY]))
    return write_run(folder / f"{keys.start:016x}", table)
