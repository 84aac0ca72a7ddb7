"""The parts of the search. A region is some tens of thousands of pictures with like outlines.

Regions follow from the set of pictures alone, so the result does not depend on the workers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shardmill.health.duplicates.likeness import PICTURE, SEVERAL_SPLITS, Flags, Records
from shardmill.health.duplicates.records import EVERY_KEY, Runs, as_table, gather, stream
from shardmill.health.duplicates.request import Scope
from shardmill.health.duplicates.similar.matching import find_matches
from shardmill.health.duplicates.similar.neighbours import best, find_centres, sample_size
from shardmill.health.duplicates.similar.outlines import LENGTH, MIRROR, TERMS, outlines
from shardmill.health.duplicates.similar.windows import Cells
from shardmill.imaging.perceptual import SIDE
from shardmill.processes.shuffle import rows_in
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, write_run

SCORED = np.dtype([("one", "<u8"), ("other", "<u8"), ("score", "<f8")])  # of two pictures' numbers
_CENTRE = np.dtype([("terms", "<f4", TERMS)])
# A picture is sought in its own region, and in the next few if its outline is nearly as near them.
_MOST_VISITS = 3
_MARGIN = 0.09 * LENGTH**2


class Share(NamedTuple):
    """One of so many even `shares` of the pictures that are sought in a region."""

    region: KeyRange
    place: int
    shares: int


def place_regions(count: int, file: Location, pictures: Runs) -> Runs:
    """Writes the regions' centres, from the pictures that come first by their content."""
    total = rows_in(pictures)
    size, stop = min(sample_size(count), total), 0
    while len(sample := _in_order(pictures, KeyRange(0, stop))) < size:
        stop = min(EVERY_KEY.stop, stop + EVERY_KEY.stop * size // total * 5 // 4)
    centres = find_centres(outlines(_cells(sample[:size])), count, or_mirrored=True)
    report_progress(sample_size(count))
    return write_run(file, as_table(centres.view(_CENTRE)[:, 0], _region_keys(count)))


def route_pictures(
    pictures: Runs, centres: Runs, scope: Scope, folder: Location, keys: KeyRange
) -> dict[str, Runs]:
    """Writes a range of pictures for the regions where they are `members`, and are `sought`."""
    own, terms = _in_order(pictures, keys), gather(stream(centres), _CENTRE)["terms"]
    both, name = np.concatenate([terms, terms * MIRROR]), f"{keys.start:016x}"
    places, products = best(outlines(_cells(own)), both, min(_MOST_VISITS, len(both)))
    regions = _region_keys(len(terms))[places % len(terms)]
    visits = (products >= products[:, :1] - _MARGIN) & _is_sought(own, scope)[:, None]
    visits &= ~np.tril(regions[:, :, None] == regions[:, None], -1).any(axis=2)
    sought = as_table(own.take(np.nonzero(visits)[0]), regions[visits])
    report_progress(len(own))
    return {
        "members": write_run(folder / "members" / name, as_table(own, regions[:, 0].copy())),
        "sought": write_run(folder / "sought" / name, sought),
    }


def search_region(
    members: Runs, sought: Runs, scope: Scope, folder: Location, share: Share
) -> Runs:
    """Writes the pairs that are the same shot. One may be found from both sides."""
    held, own = _in_order(members, share.region), _in_order(sought, share.region)
    own, found = own[share.place :: share.shares], [np.empty(0, SCORED)]
    splits, wanted = own["split"] * (not scope.within_splits), _is_sought(own, scope)
    report_progress(int((~wanted).sum()))
    for split in np.unique(splits[wanted]):
        these = own.compress(wanted & (splits == split))
        those = held if split == SEVERAL_SPLITS else held.compress(held["split"] != split)
        if not len(those):
            report_progress(len(these))
            continue
        one, other = these["sketch"]["number"], those["sketch"]["number"]
        itself = np.where(np.isin(one, other), other.searchsorted(one), -1)
        at_home = np.isin(one, held["sketch"]["number"])
        for rows, places, scores in find_matches(_cells(these), _cells(those), itself, at_home):
            found.append(np.rec.fromarrays([one[rows], other[places], scores], SCORED))
    pairs, name = np.concatenate(found), f"{share.region.start:016x}-{share.place:05d}"
    return write_run(folder / name, as_table(pairs, pairs["one"].copy()))


def _is_sought(pictures: Records, scope: Scope) -> Flags:
    """Every pair between two splits has a picture outside the largest."""
    return np.asarray((pictures["split"] != scope.number_of_largest) | scope.within_splits)


def _region_keys(count: int) -> np.typing.NDArray[np.uint64]:
    return np.array([region.start for region in EVERY_KEY.cut(count)], np.uint64)


def _in_order(pictures: Runs, keys: KeyRange) -> Records:
    found = gather(stream(pictures, keys), PICTURE)
    return found.take(found["sketch"]["number"].argsort())


def _cells(pictures: Records) -> Cells:
    return pictures["hash"][:, : SIDE * SIDE].reshape(-1, SIDE, SIDE)
