"""From matching pairs to groups of copies, the copies to leave out, and the leaks that remain."""

from __future__ import annotations

import json
from array import array
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, groupby
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from shardmill.health.duplicates.likeness import PICTURE, Numbers, Records, Words, match
from shardmill.health.duplicates.lines import Copy, as_line, precedence
from shardmill.health.duplicates.records import PAIR, Batches, Runs, gather, having, stream
from shardmill.health.duplicates.request import Request
from shardmill.health.duplicates.search import join
from shardmill.health.duplicates.similar.groups import SimilarGroups
from shardmill.health.duplicates.similar.regions import SCORED
from shardmill.model.hashes import order_key
from shardmill.model.summaries import Summary
from shardmill.processes.shuffle import RunWriter
from shardmill.processes.workers import report_progress
from shardmill.storage.sorted_runs import KEY, SortedRun, write_run

_COUNTS = (
    "groups",
    "exact",
    "near",
    "leaks",
    "label_conflicts",
    "dropped",
    "similar",
    "similar_leaks",
)
_BY_NEAR_MATCHES = ("near", "similar")  # the values of `dedupe` that leave out near copies
_BATCH = 16_384
_Held = tuple[Words, Records]  # some pictures' numbers, and those pictures


@dataclass
class Copies(Summary):
    """The copies in a dataset.

    Attributes:
        counts: `groups`, `exact`, `near`, `similar` and `label_conflicts` count lines. `dropped`
            counts images, `leaks` the stored images with a stored exact or near copy in a later
            split, and `similar_leaks` those with a similar one.
        drops: Each `id` to leave out, by its place in the order, and the id `kept` in its stead.
        drops_sum: The sum of those keys, modulo 2**64.
        gone: The pictures of which `--dedupe similar` keeps no entry.
        is_settled: False if its last search still found more to leave out.
    """

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    drops: list[SortedRun] = field(default_factory=list)
    drops_sum: int = 0
    gone: list[SortedRun] = field(default_factory=list)
    is_settled: bool = True

    @property
    def dropped(self) -> int:
        return self.counts["dropped"]


def group_runs(
    request: Request, entries: Runs, pictures: Runs, similar: Runs, pairs: Runs
) -> Copies:
    return group_copies(request, stream(entries), stream(pictures), stream(pairs), stream(similar))


def group_copies(
    request: Request, entries: Batches, pictures: Batches, pairs: Batches, similar: Batches = ()
) -> Copies:
    """Writes the groups that `pairs` link, by their first pictures, then the `similar` ones."""
    linked, scored = gather(pairs, PAIR).view("<u8"), gather(similar, SCORED)
    paired = np.union1d(scored["one"], scored["other"])
    numbers, dedupe = np.union1d(linked, paired), request.dedupe
    roots = join(np.arange(len(numbers)), *numbers.searchsorted(linked).reshape(-1, 2).T)
    # In a group of two the match is known to be direct.
    crowded = numbers[(np.bincount(roots)[roots] > 2) & (dedupe in _BY_NEAR_MATCHES)]
    held = crowded, gather(having(pictures, crowded), PICTURE)
    table, own_roots = _entries(entries, numbers, roots, request.rows)

    rows = np.flatnonzero(np.isin(own_roots, roots[numbers.searchsorted(paired)]))
    groups = list(_groups(table, own_roots, rows))
    near_drops = {id: kept for group in groups for id, kept in _drops(group, dedupe, held).items()}
    within = bool(request.similar and request.similar.within_splits)
    alike = SimilarGroups(scored, chain(*groups), near_drops, dedupe, within_splits=within)

    copies, drops, writer = Copies(), dict[str, str](), RunWriter(request.drops)
    gone = array("Q")
    with request.target.writing() as path, open(path, "w", encoding="ascii") as text:
        for group in _groups(table, own_roots, np.arange(len(own_roots))):
            kept_for = _drops(group, dedupe, held)
            for copy in group:
                kept = kept_for.get(copy.id, copy)
                if (kept := alike.drops.get(kept.id, kept)) is not copy:
                    drops[copy.id] = kept.id
            if dedupe == "similar":
                stored = {copy.picture for copy in group if copy.id not in drops}
                gone.extend({copy.picture for copy in group} - stored)
            if dedupe not in _BY_NEAR_MATCHES:  # after which no two that are left match each other
                splits = [copy.split for copy in group if copy.id not in drops]
                copies.counts["leaks"] += len(splits) - splits.count(splits[-1])
            _write(_lines(group, drops), text, copies.counts)
            if len(drops) >= _BATCH:
                writer.add(_take_drops(drops, request.seed, copies))
            report_progress(len(group))
        _write(alike.lines(), text, copies.counts)
    writer.add(_take_drops(drops, request.seed, copies))
    copies.drops, copies.counts["similar_leaks"] = writer.finish(), alike.leaks()
    copies.gone = write_run(request.drops / "gone", pa.table({KEY: np.asarray(gone, np.uint64)}))
    return copies


def _entries(
    entries: Batches, numbers: Words, roots: Numbers, rows: int
) -> tuple[pa.RecordBatch | None, Numbers]:
    """Returns the entries of these pictures, and the root of each."""
    batches = list(having(entries, numbers))
    report_progress(rows - sum(map(len, batches)))
    if not batches:
        return None, roots[:0]
    table = pa.concat_batches(batches)
    return table, roots[numbers.searchsorted(table[KEY])]


def _groups(table: pa.RecordBatch, roots: Numbers, rows: Numbers) -> Iterator[list[Copy]]:
    """Yields these rows group by group, each with the copy most worth keeping first."""
    # Shared, since there may be a million copies and only a few splits and labels.
    shared = cache(lambda split, labels: (split, tuple(sorted(set(labels)))))
    order = rows[roots[rows].argsort()]

    def copies() -> Iterator[Copy]:
        for some in (order[start : start + _BATCH] for start in range(0, len(order), _BATCH)):
            columns = (column.to_pylist() for column in table.take(some).columns)
            for root, id, split, labels, width, height, key in zip(
                roots[some].tolist(), *columns, strict=True
            ):
                split, labels = shared(split, tuple(labels))
                yield Copy(precedence(split), split, -width * height, id, labels, key, root)

    return (sorted(group) for _, group in groupby(copies(), lambda copy: copy.root))


def _by_picture(group: list[Copy]) -> dict[int, list[Copy]]:
    same_bytes: dict[int, list[Copy]] = {}
    for copy in group:
        same_bytes.setdefault(copy.picture, []).append(copy)
    return same_bytes


def _drops(group: list[Copy], dedupe: str, held: _Held) -> dict[str, Copy]:
    """Returns the copy that is kept for each id of a linked group that is left out."""
    if dedupe == "off":
        return {}
    same_bytes = _by_picture(group)
    stand_ins = _stand_ins(*held, list(same_bytes)) if dedupe in _BY_NEAR_MATCHES else {}
    kept = ((copy, same_bytes[stand_ins.get(copy.picture, copy.picture)][0]) for copy in group)
    return {copy.id: stand_in for copy, stand_in in kept if stand_in is not copy}


def _lines(group: list[Copy], drops: Container[str]) -> Iterator[dict[str, Any]]:
    same_bytes = _by_picture(group)
    yield from (as_line("exact", same, drops) for same in same_bytes.values() if len(same) > 1)
    if len(same_bytes) > 1:
        yield as_line("near", group, drops)


def _write(lines: Iterable[dict[str, Any]], text: TextIO, counts: dict[str, int]) -> None:
    for line in lines:
        counts["groups"] += 1
        counts[line["kind"]] += 1
        counts["label_conflicts"] += line["label_conflict"]
        print(json.dumps(line), file=text)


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
