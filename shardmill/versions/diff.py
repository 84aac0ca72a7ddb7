"""What differs between two versions, from their indexes."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.model.errors import DataError
from shardmill.model.rejections import ASKED_FOR, Reason
from shardmill.model.summaries import Summary
from shardmill.processes.shuffle import RunWriter, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.entry import FILE
from shardmill.versions.index import write_entries
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.remade_index import remade_entries
from shardmill.versions.renamed import by_content, count_renamed
from shardmill.versions.sorted_index import IndexFile, sort_index, with_keys
from shardmill.versions.version import Version

KINDS = ("added", "removed", "edited", "relabelled", "moved")
NEWLY_REJECTED = "newly rejected"
RENAMED = "renamed_and_relabelled"  # the same image, under another id and with other labels
MOST_IDS = 1000
_DIFFERS_IN = {
    "edited": ["content_hash"],
    "relabelled": ["annotation_hash", "mask_hash"],
    "moved": ["split"],
}


@dataclass
class Changes(Summary):
    """How many rows are of each of `KINDS`, and the first `MOST_IDS` of each.

    `gone` and `come` are the images that only the old and only the new version has under an id.
    """

    counts: Counter[str] = field(default_factory=Counter)
    ids: dict[str, list[str]] = field(default_factory=dict)
    gone: list[SortedRun] = field(default_factory=list)
    come: list[SortedRun] = field(default_factory=list)

    @property
    def with_other_labels(self) -> int:
        return self.counts["relabelled"] + self.counts[RENAMED]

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
        renamed_and_relabelled: Its image had another id and other labels, as in another folder.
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
    renamed_and_relabelled: int = 0

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def find_changes(
    old: Version, new: Version, workers: Workers, folder: Location, *, rejects: bool = False
) -> Changes:
    """`rejects` also finds the `NEWLY_REJECTED` rows.

    Where an index is damaged, the records are compared. Raises `DataError` if a shard is too.
    """
    shards = [(version, shard) for version in (old, new) for shard in version.metadata.shards]
    files = [
        IndexFile(n, v.index_file(shard), shard.records) for n, (v, shard) in enumerate(shards)
    ]
    seed = new.metadata.options.get("seed", 0)
    differs_in = _DIFFERS_IN
    if ("sources" in old.metadata.source) != ("sources" in new.metadata.source):
        # The column that names each row's source comes or goes, and with it every hash changes.
        differs_in = differs_in | {"relabelled": ["labels", "box_sizes", "mask_hash"]}
    columns = [*dict.fromkeys(chain(["id", "labels"], *differs_in.values()))]
    index = sort_index(files, columns, seed, workers, folder)
    if index.faults or old.metadata.remade_index or new.metadata.remade_index:
        files = [file._replace(file=folder / "remade" / str(file.number)) for file in files]
        alike = old.metadata.pixel_recipe == new.metadata.pixel_recipe
        parts = [
            (v.shard_file(shard.name), shard, v.metadata.for_workers(), file.file)
            for (v, shard), file in zip(shards, files, strict=True)
        ]
        rows = sum(file.rows for file in files)
        faults = workers.map("Reading the records", partial(remake_index, alike), parts, rows)
        if faults:
            causes = [*(fault for fault, *_ in index.faults.values()), min(faults)]
            raise DataError(" ".join(causes[-2:]))
        index = sort_index(files, columns, seed, workers, folder / "again")
    rejected = []
    if rejects:
        function = partial(sort_rejections, seed, folder / "rejected")
        rejected = workers.map("Reading the rejections", function, [new], new.metadata.rejected)
    compare = partial(
        compare_rows, differs_in, index.runs, len(old.metadata.shards), rejected, folder
    )
    changes = workers.map("Comparing", compare, ranges_of(index.runs, workers), rows_in(index.runs))
    changes.counts[RENAMED] = count_renamed(changes.gone, changes.come, workers, folder / "renamed")
    return changes


def remake_index(alike: bool, part: tuple[Location, ShardInfo, Metadata, Location]) -> list[str]:
    """Returns what is wrong with the shard. Pixels compare only where they were made `alike`."""
    file, shard, metadata, target = part
    entries = remade_entries(file, shard, metadata, with_geometry=alike)
    try:
        write_entries(target, entries if alike else (replace(e, facts=None) for e in entries))
    except DataError as error:
        return [str(error)]
    return []


def sort_rejections(seed: int, folder: Location, version: Version) -> list[SortedRun]:
    harmless, writer = {*ASKED_FOR, Reason.REPEATED_ROW}, RunWriter(folder)
    ids = (line["id"] for line in version.lines(layout.REJECTS) if line["reason"] not in harmless)
    while some := list(islice(ids, 10_000)):
        writer.add(with_keys(pa.table({"id": some}), seed))
        report_progress(len(some))
    return writer.finish()


def compare_rows(
    differs_in: dict[str, list[str]],
    runs: list[SortedRun],
    old_files: int,
    rejected: list[SortedRun],
    folder: Location,
    keys: KeyRange,
) -> Changes:
    if (table := read_range(runs, keys)) is None:
        return Changes()
    is_new = table[FILE].to_numpy() >= old_files
    ids = defaultdict(list)
    old, new = table.filter(~is_new), table.filter(is_new)
    for kind, row_id in _changed(old, new, differs_in):
        ids[kind].append(row_id)
    if (failed := read_range(rejected, keys)) is not None:
        ids[NEWLY_REJECTED] = list(set(ids["removed"]).intersection(failed["id"].to_pylist()))
    report_progress(len(table))
    counts = Counter({kind: len(found) for kind, found in ids.items()})
    changes = Changes(counts, {kind: sorted(found)[:MOST_IDS] for kind, found in ids.items()})
    gone = {*ids["removed"], *ids["edited"]}
    come = {*ids["added"], *ids["edited"]}.difference(ids["relabelled"])
    changes.gone = by_content(_having(old, gone), folder / "gone" / f"{keys.start:016x}")
    changes.come = by_content(_having(new, come), folder / "come" / f"{keys.start:016x}")
    return changes


def _having(table: pa.Table, ids: set[str]) -> pa.Table:
    return table.filter(pc.is_in(table["id"], pa.array(list(ids), table["id"].type)))


def _changed(
    old: pa.Table, new: pa.Table, differs_in: dict[str, list[str]]
) -> Iterator[tuple[str, str]]:
    places = {row_id: place for place, row_id in enumerate(old["id"].to_pylist())}
    ids = new["id"].to_pylist()
    before = [places.pop(row_id, None) for row_id in ids]
    yield from (("removed", row_id) for row_id in places)
    yield from (("added", i) for i, place in zip(ids, before, strict=True) if place is None)
    old = old.take(pa.array(before, pa.int64()))
    for kind, names in differs_in.items():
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


def as_stored(old: Version, new: Version, changes: Changes) -> dict[str, Any]:
    """Returns the `changes` of `dataset.json`."""
    diff = describe_changes(old, new, changes)
    counts = {kind: changes.counts[kind] for kind in KINDS}
    renamed = {RENAMED: changes.counts[RENAMED]} if changes.counts[RENAMED] else {}
    return {"since": old.folder.name, **counts, **renamed, "classes_added": diff.classes_added}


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
        renamed_and_relabelled=changes.counts[RENAMED],
    )
