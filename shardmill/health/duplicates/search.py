"""Finds the pairs that match, with a fixed number of comparisons for each picture.

The pictures are sorted by 64 bits of their sketches, once for each band of bits, and each is
compared with the few that follow it. Copies share most bits, so some band puts them side by side.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.health.duplicates import likeness, records
from shardmill.health.duplicates.likeness import PICTURE, SKETCH, WORDS, Numbers, Records, Words
from shardmill.health.duplicates.records import PAIR, Runs, gather, having, stream
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, stable_order, write_run

BANDS = 4 * WORDS
_NEIGHBOURS = 4


class BandPart(NamedTuple):
    """One of so many even `stretches` of a band. `sample` is a fair sample of its keys."""

    band: int
    runs: Runs
    sample: SortedRun
    place: int
    stretches: int


def band_keys(words: Words, band: int) -> Words:
    word, start = divmod(16 * band, 64)
    keys: Words = words[word] << start | words[(word + 1) % WORDS] >> (64 - start)
    return keys


def match_all(pictures: Records, threads: int = 1) -> pa.Table:
    """Returns the matches among pictures that are few enough to be held at once."""
    words = pictures["sketch"]["words"].T.copy()
    with ThreadPoolExecutor(threads) as pool:
        bands = pool.map(lambda band: list(_neighbours(words, band)), range(BANDS))
        return _matches(pictures, chain.from_iterable(bands))


def search_stretch(folder: Location, stretch: BandPart) -> Runs:
    """Writes the pairs that may match by their sketches, and whose first is in the stretch."""
    band, runs, sample, place, count = stretch
    known = band_keys(gather(stream([sample]), SKETCH)["words"].T, band)
    bounds = [0, *known[np.arange(1, count) * len(known) // count].tolist(), KeyRange().stop]
    keys, beyond = KeyRange(*bounds[place : place + 2]), KeyRange(bounds[place + 1])
    next_ones = (batch for run in runs for batch in islice(stream([run], beyond), _NEIGHBOURS))
    sketches = gather(chain(stream(runs, keys), next_ones), SKETCH)
    words, found = sketches["words"].T, []
    own = int(np.count_nonzero(band_keys(words, band) < keys.stop))
    for these, those in _neighbours(words, band, own):
        one, other = sketches.take(these), sketches.take(those)
        likely = np.logical_or(*likeness.chances(one, other))
        found.append(np.sort([one["number"][likely], other["number"][likely]], axis=0))
    report_progress(own)
    return write_run(folder / f"{band:02d}-{place:08d}", records.as_pairs(*np.hstack(found)))


def send_pictures(
    pairs: Runs, pictures: Runs, ranges: Sequence[KeyRange], folder: Location, keys: KeyRange
) -> dict[str, Runs]:
    """Writes the `pairs` whose first is in `keys`, and that picture, for the second's range."""
    found = gather(stream(pairs, keys), PAIR)
    report_progress(len(found))
    one, other = _distinct(found["one"], found["other"])
    starts = np.array([own.start for own in ranges], np.uint64)
    to, numbers = _distinct(starts[starts.searchsorted(other, "right") - 1], one)
    held = gather(having(stream(pictures, keys), one), PICTURE)
    sent, name = held.take(held["sketch"]["number"].searchsorted(numbers)), f"{keys.start:016x}"
    return {
        "pairs": write_run(folder / "pairs" / name, records.as_pairs(other, one)),
        "sent": write_run(folder / "sent" / name, records.as_table(sent, to)),
    }


def confirm_pairs(
    pairs: Runs, sent: Runs, pictures: Runs, folder: Location, keys: KeyRange
) -> Runs:
    """Writes the matches among the pairs that were sent to this range."""
    found = gather(stream(pairs, keys), PAIR)
    own = having(stream(pictures, keys), np.sort(found["one"]))
    held = gather(chain(stream(sent, keys), own), PICTURE)
    numbers, rows = np.unique(held["sketch"]["number"], return_index=True)
    these, those = (rows[numbers.searchsorted(found[side])] for side in ("one", "other"))
    # In turns, so that in a crowd most pairs are joined before they would be compared.
    turns = ((these[turn::BANDS], those[turn::BANDS]) for turn in range(BANDS))
    report_progress(len(found))
    return write_run(folder / f"{keys.start:016x}", _matches(held, turns))


def join(roots: Numbers, these: Numbers, those: Numbers) -> Numbers:
    """Union-find on many pairs at once. Afterwards each points at the lowest of its group."""
    while (roots[these] != roots[those]).any():
        one, other = roots[these], roots[those]
        np.minimum.at(roots, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(above := roots[roots], roots):
            roots = above
    return roots


def _neighbours(
    words: Words, band: int, first: int | None = None
) -> Iterator[tuple[Numbers, Numbers]]:
    """Yields the pairs within reach: all, or those of the `first` so many in the band's order."""
    order = stable_order(band_keys(words, band))
    ordered = words.take(order, axis=1)
    for distance in range(1, _NEIGHBOURS + 1):
        reached = likeness.within_reach(ordered[:, :-distance], ordered[:, distance:])
        near = np.flatnonzero(reached[:first])
        yield order[near], order[near + distance]


def _distinct(one: Words, other: Words) -> tuple[Words, Words]:
    order = np.lexsort((other, one))
    one, other, new = one[order], other[order], np.ones(len(order), np.bool_)
    new[1:] = (one[1:] != one[:-1]) | (other[1:] != other[:-1])
    return one[new], other[new]


def _matches(pictures: Records, pairs: Iterable[tuple[Numbers, Numbers]]) -> pa.Table:
    """Returns one pair for each picture that joins another, however many of the pairs match."""
    roots = np.arange(len(pictures))
    for these, those in pairs:
        apart = np.flatnonzero(roots[these] != roots[those])
        matched = apart[likeness.match(pictures, these[apart], those[apart])]
        roots = join(roots, these[matched], those[matched])
    numbers, joined = pictures["sketch"]["number"], np.flatnonzero(roots != np.arange(len(roots)))
    return records.as_pairs(numbers[joined], numbers[roots[joined]])
