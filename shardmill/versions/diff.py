"""What differs between two versions, from their indexes alone."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Self

import pyarrow as pa

from shardmill.model.errors import DataError
from shardmill.model.rejections import ASKED_FOR, Reason
from shardmill.model.summaries import Summary
from shardmill.processes.shuffle import RunWriter, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.entry import FILE
from shardmill.versions.metadata import Metadata
from shardmill.versions.sorted_index import IndexFile, sort_index, with_keys
from shardmill.versions.version import Version

KINDS = ("added", "removed", "edited", "relabelled", "moved")
NEWLY_REJECTED = "newly rejected"
MOST_IDS = 1000
_DIFFERS_IN = {
    "edited": ["content_hash"],
    "relabelled": ["annotation_hash", "mask_hash"],
    "moved": ["split"],
}
_COLUMNS = ["id", *(name for names in _DIFFERS_IN.values() for name in names)]


@dataclass
class Changes(Summary):
    """How many rows are of each of `KINDS`, and the first `MOST_IDS` of each."""

    counts: Counter[str] = field(default_factory=Counter)
    ids: dict[str, list[str]] = field(default_factory=dict)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.ids = {kind: sorted(ids)[:MOST_IDS] for kind, ids in self.ids.items()}


@dataclass(frozen=True)
class Diff:
    """Counts of rows by what happened to them; one row may count under several.

    Attributes:
        edited: The source image has other content.
        relabelled: Its labels, boxes, mask or other columns differ.
        moved: It is in another split.
        ids: The first `MOST_IDS` ids of each kind, sorted.
        class_counts: The `old` and `new` count of each class whose count changed.
        drift: The share of labels that would have to change class to restore the old balance.
        pixel_mean: The `old` and `new` values, for each channel.
    """

    old: str
    new: str
    added: int
    removed: int
    edited: int
    relabelled: int
    moved: int
    ids: dict[str, list[str]]
    classes_added: list[str]
    classes_removed: list[str]
    class_counts: dict[str, dict[str, int]]
    drift: float
    pixel_mean: dict[str, list[float] | None]
    pixel_std: dict[str, list[float] | None]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def find_changes(
    old: Version, new: Version, workers: Workers, folder: Location, *, rejects: bool = False
) -> Changes:
    """Raises `DataError` for a damaged index. `rejects` also finds the `NEWLY_REJECTED` rows."""
    shards = [(version, shard) for version in (old, new) for shard in version.metadata.shards]
    files = [
        IndexFile(n, v.index_file(shard), shard.records) for n, (v, shard) in enumerate(shards)
    ]
    seed = new.metadata.options.get("seed", 0)
    index = sort_index(files, _COLUMNS, seed, workers, folder)
    if index.faults:
        raise DataError(index.faults[min(index.faults)][0])
    rejected = []
    if rejects:
        function = partial(sort_rejections, seed, folder / "rejected")
        rejected = workers.map("Reading the rejections", function, [new], new.metadata.rejected)
    compare = partial(compare_rows, index.runs, len(old.metadata.shards), rejected)
    return workers.map("Comparing", compare, ranges_of(index.runs, workers), rows_in(index.runs))


def sort_rejections(seed: int, folder: Location, version: Version) -> list[SortedRun]:
    harmless, writer = {*ASKED_FOR, Reason.REPEATED_ROW}, RunWriter(folder)
    ids = (line["id"] for line in version.lines(layout.REJECTS) if line["reason"] not in harmless)
    while some := list(islice(ids, 10_000)):
        writer.add(with_keys(pa.table({"id": some}), seed))
        report_progress(len(some))
    return writer.finish()


def compare_rows(
    runs: list[SortedRun], old_files: int, rejected: list[SortedRun], keys: KeyRange
) -> Changes:
    if (table := read_range(runs, keys)) is None:
        return Changes()
    is_new = table[FILE].to_numpy() >= old_files
    ids = defaultdict(list)
    for kind, row_id in _changed(table.filter(~is_new), table.filter(is_new)):
        ids[kind].append(row_id)
    if (failed := read_range(rejected, keys)) is not None:
        ids[NEWLY_REJECTED] = list(set(ids["removed"]).intersection(failed["id"].to_pylist()))
    report_progress(len(table))
    counts = Counter({kind: len(found) for kind, found in ids.items()})
    return Changes(counts, {kind: sorted(found)[:MOST_IDS] for kind, found in ids.items()})


def _changed(old: pa.Table, new: pa.Table) -> Iterator[tuple[str, str]]:
    places = {row_id: place for place, row_id in enumerate(old["id"].to_pylist())}
    ids = new["id"].to_pylist()
    before = [places.pop(row_id, None) for row_id in ids]
    yield from (("removed", row_id) for row_id in places)
    yield from (("added", i) for i, place in zip(ids, before, strict=True) if place is None)
    old = old.take(pa.array(before, pa.int64()))
    for kind, names in _DIFFERS_IN.items():
        was, now = (zip(*(t[name].to_pylist() for name in names), strict=True) for t in (old, new))
        rows = zip(ids, before, was, now, strict=True)
        yield from ((kind, i) for i, place, a, b in rows if a != b and place is not None)


def class_totals(metadata: Metadata) -> Counter[str]:
    """Returns how many labels each class has, over all splits."""
    totals: Counter[str] = Counter()
    for counts in metadata.statistics.get("classes", {}).values():
        totals.update(counts)
    return +totals


def drift(old: Metadata, new: Metadata) -> float:
    """Returns the total variation distance between two class balances, from 0 to 1."""
    before, after = class_totals(old), class_totals(new)
    if not (before and after):
        return float(bool(before or after))
    had, has = before.total(), after.total()
    return sum(abs(before[name] * has - after[name] * had) for name in before | after) / (
        2 * had * has
    )


def describe_changes(old: Version, new: Version, changes: Changes) -> Diff:
    before, after = class_totals(old.metadata), class_totals(new.metadata)
    return Diff(
        old=str(old.folder),
        new=str(new.folder),
        **{kind: changes.counts[kind] for kind in KINDS},
        ids={kind: changes.ids.get(kind, []) for kind in KINDS},
        classes_added=sorted(after.keys() - before.keys()),
        classes_removed=sorted(before.keys() - after.keys()),
        class_counts={
            name: {"old": before[name], "new": after[name]}
            for name in sorted(before | after)
            if before[name] != after[name]
        },
        drift=drift(old.metadata, new.metadata),
        pixel_mean={"old": old.metadata.pixel_mean, "new": new.metadata.pixel_mean},
        pixel_std={"old": old.metadata.pixel_std, "new": new.metadata.pixel_std},
    )
