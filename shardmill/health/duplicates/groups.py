"""From matching pairs to groups of copies, the copies to leave out, and the leaks that remain."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.health.duplicates.likeness import PICTURE, Numbers, Records, Words, match
from shardmill.health.duplicates.records import PAIR, Batches, Runs, gather, having, stream
from shardmill.health.duplicates.search import join
from shardmill.model.hashes import order_key
from shardmill.model.splits import TEST, TRAIN, VALIDATION
from shardmill.model.summaries import Summary
from shardmill.processes.shuffle import RunWriter
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, SortedRun

_COUNTS = ("groups", "exact", "near", "leaks", "label_conflicts", "dropped")
_PRECEDENCE = {TEST: 0, VALIDATION: 1, TRAIN: 3}  # lower where a copy should rather stay
_BATCH = 16_384
_Held = tuple[Words, Records]  # some pictures' numbers, and those pictures


@dataclass
class Copies(Summary):
    """The copies in a dataset.

    Attributes:
        counts: `groups`, `exact`, `near` and `label_conflicts` count lines. `dropped` counts
            images, and `leaks` the stored images that have a stored copy in an earlier split.
        drops: Each `id` to leave out, by its place in the order, and the id `kept` in its stead.
        drops_sum: The sum of those keys, modulo 2**64.
    """

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    drops: list[SortedRun] = field(default_factory=list)
    drops_sum: int = 0

    @property
    def dropped(self) -> int:
        return self.counts["dropped"]


class Request(NamedTuple):
    """What is asked of a search, and where its drops and `duplicates.jsonl` go."""

    rows: int
    dedupe: str
    seed: int
    drops: Location
    target: Location


class _Copy(NamedTuple):
    """An entry that has a copy. They sort with the one most worth keeping first."""

    precedence: int
    split: str
    fewer_pixels: int
    id: str
    labels: tuple[str, ...]
    picture: int
    root: int


def group_runs(request: Request, entries: Runs, pictures: Runs, pairs: Runs) -> Copies:
    return group_copies(request, stream(entries), stream(pictures), stream(pairs))


def group_copies(request: Request, entries: Batches, pictures: Batches, pairs: Batches) -> Copies:
    """Writes the groups that the pairs link, ordered by their first pictures, and the drops."""
    numbers, places = np.unique(gather(pairs, PAIR).view("<u8"), return_inverse=True)
    roots = join(np.arange(len(numbers)), places[::2], places[1::2])
    # In a group of two the match is known to be direct.
    crowded = numbers[(np.bincount(roots)[roots] > 2) & (request.dedupe == "near")]
    held = crowded, gather(having(pictures, crowded), PICTURE)
    copies, drops, writer = Copies(), dict[str, str](), RunWriter(request.drops)
    found = _copies(entries, numbers, roots, request.rows)
    with request.target.writing() as path, open(path, "w", encoding="ascii") as text:
        for _, group in groupby(found, lambda copy: copy.root):
            for line in _lines(sorted(group), request.dedupe, held, copies.counts, drops):
                print(json.dumps(line), file=text)
            if len(drops) >= _BATCH:
                writer.add(_take_drops(drops, request.seed, copies))
    writer.add(_take_drops(drops, request.seed, copies))
    copies.drops = writer.finish()
    return copies


def _copies(entries: Batches, numbers: Words, roots: Numbers, rows: int) -> Iterator[_Copy]:
    """Yields the entries of these pictures, group by group."""
    batches = list(having(entries, numbers))
    report_progress(rows - sum(map(len, batches)))
    if not batches:
        return
    table = pa.concat_batches(batches)
    del batches
    own_roots = roots[numbers.searchsorted(table[KEY])]
    order = own_roots.argsort()
    # Shared, since there may be a million copies and only a few splits and labels.
    shared = cache(lambda split, labels: (split, tuple(sorted(set(labels)))))
    for some in np.split(order, range(_BATCH, len(order), _BATCH)):
        columns = (column.to_pylist() for column in table.take(some).columns)
        for root, id, split, labels, width, height, key in zip(
            own_roots[some].tolist(), *columns, strict=True
        ):
            split, labels = shared(split, tuple(labels))
            yield _Copy(_PRECEDENCE.get(split, 2), split, -width * height, id, labels, key, root)
        report_progress(len(some))


def _lines(
    copies: list[_Copy], dedupe: str, held: _Held, counts: dict[str, int], drops: dict[str, str]
) -> Iterator[dict[str, Any]]:
    """Yields the lines of a linked group, given best first. Adds to `counts` and `drops`."""
    same_bytes: dict[int, list[_Copy]] = {}
    for copy in copies:
        same_bytes.setdefault(copy.picture, []).append(copy)
    stand_ins = _stand_ins(*held, list(same_bytes)) if dedupe == "near" else {}
    for copy in copies if dedupe != "off" else ():
        if (kept := same_bytes[stand_ins.get(copy.picture, copy.picture)][0]) is not copy:
            drops[copy.id] = kept.id
    if dedupe != "near":  # after which no two that are left match each other
        splits = [copy.split for copy in copies if copy.id not in drops]
        counts["leaks"] += len(splits) - splits.count(splits[-1])
    groups = [("exact", same) for same in same_bytes.values() if len(same) > 1]
    for kind, members in groups + [("near", copies)] * (len(same_bytes) > 1):
        conflict = len({copy.labels for copy in members} - {()}) > 1
        counts["groups"] += 1
        counts[kind] += 1
        counts["label_conflicts"] += conflict
        yield {
            "kind": kind,
            "ids": [copy.id for copy in members],
            "splits": [copy.split for copy in members],
            "labels": [copy.labels for copy in members],
            "crosses_splits": members[0].split != members[-1].split,
            "label_conflict": conflict,
            "dropped": [copy.id for copy in members if copy.id in drops],
        }


def _stand_ins(numbers: Words, held: Records, group: list[int]) -> dict[int, int]:
    """Returns the picture that is kept for each of a linked group, given best first.

    A chain of matches may end far from where it began, so each is matched directly.
    """
    if len(group) <= 2:
        return dict.fromkeys(group, group[0])
    rest, kept = numbers.searchsorted(np.array(group, np.uint64)), dict[int, int]()
    while len(rest):
        best, rest = rest[0], rest[1:]
        matched = match(held, np.full(len(rest), best), rest)
        kept |= dict.fromkeys(numbers[rest[matched]].tolist(), int(numbers[best]))
        rest = rest[~matched]
    return kept


def _take_drops(drops: dict[str, str], seed: int, copies: Copies) -> pa.Table:
    """Empties `drops` into a table, and counts them in `copies`."""
    keys = np.array([order_key(id, seed) for id in drops], "S8").view(">u8").astype(np.uint64)
    ids, kept = (pa.array(ids, pa.large_string()) for ids in (list(drops), list(drops.values())))
    copies.drops_sum = (copies.drops_sum + int(keys.sum())) % 2**64
    copies.counts["dropped"] += len(drops)
    drops.clear()
    return pa.table({KEY: keys, "id": ids, "kept": kept})
