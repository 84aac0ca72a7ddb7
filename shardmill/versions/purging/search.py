"""Finding the rows to purge, and what each version holds of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.model.condition import Condition
from shardmill.model.errors import DataError
from shardmill.model.progress import Reporter
from shardmill.model.summaries import Summary
from shardmill.model.text import count, listing
from shardmill.processes.workers import S, Workers, dealt, report_progress
from shardmill.records.example import parse_example
from shardmill.records.features import ID
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.purged_ids import is_stand_in
from shardmill.versions.purging.shards import index_of
from shardmill.versions.purging.texts import sound_lines
from shardmill.versions.remade_index import labels_of, stored_records
from shardmill.versions.version import Version

_IN_THE_INDEX = {"id", "label", "split"}
_PART_ROWS = 50_000


@dataclass
class Found(Summary):
    """What one version holds of some rows.

    Attributes:
        ids: Those that it has, in a record or in a list.
        records: How many of them have a record.
        contents: The content hashes of their images, in hex.
        copies: Other ids, whose images are the same or nearly.
        faults: What could not be read.
    """

    ids: set[str] = field(default_factory=set)
    records: int = 0
    contents: set[str] = field(default_factory=set)
    copies: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)


def shard_parts(version: Version, workers: Workers) -> list[list[ShardInfo]]:
    """Shares the shards among the workers, since even a few of them may be many bytes."""
    return dealt(version.metadata.shards, workers.parts_for(version.metadata.written, _PART_ROWS))


def for_workers(version: Version) -> Version:
    return replace(version, metadata=version.metadata.for_workers())


def over_shards(
    title: str, function: Callable[..., S], given: object, version: Version, workers: Workers
) -> S:
    """Calls `function(given, version, shards)` on all of a version's shards."""
    call, rows = partial(function, given, for_workers(version)), version.metadata.written
    return workers.map(f"{title} {version.folder.name}", call, shard_parts(version, workers), rows)


def matching_ids(
    condition: Condition, versions: list[Version], workers: Workers, reporter: Reporter
) -> set[str]:
    """Returns the ids of the rows of which the condition holds in any version."""
    known = {v.folder.name: _IN_THE_INDEX | _columns(v.metadata) for v in versions}
    condition.check_names(sorted(set().union(*known.values())))
    condition.check_values("split", {split for v in versions for split in v.metadata.splits})
    if all(version.metadata.features.label_kind != "float" for version in versions):
        condition.check_values("label", {name for v in versions for name in v.metadata.classes})
    # There an empty value would make `consent != 1` hold of every row.
    if lacking := [name for name, names in known.items() if not condition.names <= names]:
        reporter.warn(
            f"--where is not tested on {listing(lacking)}, for want of a column that it uses. Only "
            "the rows that it finds in other versions are purged there."
        )
    ids, untested = set[str](), 0
    for version in (v for v in versions if v.folder.name not in lacking):
        found = over_shards("Searching", match_shards, condition, version, workers)
        if found.faults:
            raise DataError(
                f"{min(found.faults)} So --where cannot be tested, and nothing was purged. Restore "
                "that file, or delete its version."
            )
        search, lines = partial(match_lists, condition), version.metadata.rejected
        listed = workers.map("Searching the lists", search, [for_workers(version)], lines)
        ids |= found.ids | listed.ids
        untested = max(untested, listed.records)
    if untested:
        reporter.warn(
            f"--where cannot be tested on {count(untested, 'rejected row')}, as {layout.REJECTS} "
            "holds only the id of each. If one of them is to go, purge it with --ids."
        )
    return ids


def _columns(metadata: Metadata) -> set[str]:
    return {column.name for column in metadata.features.columns}


def match_shards(condition: Condition, version: Version, shards: list[ShardInfo]) -> Found:
    found = Found()
    for shard in shards:
        try:
            if condition.names <= _IN_THE_INDEX:
                rows = _rows_of(index_of(version, shard)[0], version.metadata)
            else:
                rows = record_values(version, shard)
            found.ids |= {row["id"] for row in rows if condition.holds(row)}
        except DataError as damage:
            found.faults.append(str(damage))
    return found


def match_lists(condition: Condition, version: Version) -> Found:
    """Tests the rows that have no record. `records` counts those of which too little is known."""
    found, tested = Found(), set[str]()
    if condition.names <= _IN_THE_INDEX and (dropped := _dropped(version)) is not None:
        rows = list(_rows_of(dropped, version.metadata))
        tested, found.ids = {r["id"] for r in rows}, {r["id"] for r in rows if condition.holds(r)}
    for name in (layout.REJECTS, layout.PROBLEMS):
        for line in sound_lines(version.folder / name, "id"):
            if is_stand_in(line["id"]) or line["id"] in tested:
                continue
            if not condition.names <= {"id"}:
                found.records += name == layout.REJECTS
            elif condition.holds({"id": line["id"]}):
                found.ids.add(line["id"])
    return found


def _label(labels: list[str], metadata: Metadata) -> object:
    is_single = metadata.features.label_kind in ("class", "float")
    return next(iter(labels), None) if is_single else labels


def _rows_of(entries: pa.Table, metadata: Metadata) -> Iterator[dict[str, Any]]:
    for row in entries.select(["id", "split", "labels"]).to_pylist():
        yield {"id": row["id"], "split": row["split"], "label": _label(row["labels"], metadata)}
    report_progress(len(entries))


def record_values(version: Version, shard: ShardInfo) -> Iterator[dict[str, Any]]:
    """Yields each record's columns, `id`, `split` and `label`."""
    metadata = version.metadata
    for _, record in stored_records(version.shard_file(shard.name), shard, metadata.compression):
        example, row = parse_example(record), dict[str, Any]()
        for column in metadata.features.columns:
            values = example[column.key]
            values = list(map(np.float32, values)) if column.dtype == "float" else values
            row[column.name] = values if column.arity == "list" else next(iter(values), None)
        label = _label(labels_of(example, metadata), metadata)
        row_id = example[metadata.features[ID].key][0].decode()
        yield row | {"id": row_id, "split": shard.split, "label": label}


def find_rows(ids: set[str], versions: list[Version], workers: Workers) -> dict[str, Found]:
    """Returns what each version holds of these rows, by its name."""
    found = _search(ids, set(), versions, workers)
    # An image may have had another id in another version.
    contents = set().union(*(own.contents for own in found.values()))
    return _search(ids, contents, versions, workers) if contents else found


def _search(
    ids: set[str], contents: set[str], versions: list[Version], workers: Workers
) -> dict[str, Found]:
    found = {}
    for version in versions:
        own = over_shards("Searching", search_shards, (ids, contents), version, workers)
        search, lines = partial(search_lists, (ids, contents)), version.metadata.rejected
        own.merge(workers.map("Searching the lists", search, [for_workers(version)], lines))
        found[version.folder.name] = own
    return found


def search_shards(
    sought: tuple[set[str], set[str]], version: Version, shards: list[ShardInfo]
) -> Found:
    found = Found()
    for shard in shards:
        try:
            found.records += _search_entries(index_of(version, shard)[0], *sought, found)
        except DataError as damage:
            found.faults.append(str(damage))
        report_progress(shard.records)
    return found


def search_lists(sought: tuple[set[str], set[str]], version: Version) -> Found:
    found, (ids, contents) = Found(), sought
    if (dropped := _dropped(version)) is not None:
        _search_entries(dropped, ids, contents, found)
    for name in (layout.REJECTS, layout.PROBLEMS):
        found.ids |= {x["id"] for x in sound_lines(version.folder / name, "id") if x["id"] in ids}
    for group in sound_lines(version.folder / layout.DUPLICATES, "kind", "ids"):
        if group["kind"] != "similar" and not ids.isdisjoint(group["ids"]):
            found.copies |= set(group["ids"]) - ids
    return found


def _search_entries(entries: pa.Table, ids: set[str], contents: set[str], found: Found) -> int:
    """Returns how many of the entries are sought."""
    sought, columns = 0, (entries[name].to_pylist() for name in ("id", "content_hash"))
    for row_id, content in zip(*columns, strict=True):
        if row_id in ids:
            sought += 1
            found.ids.add(row_id)
            found.contents |= {content.hex()} if content else set()
        elif content and contents and content.hex() in contents:
            found.copies.add(row_id)
    return sought


def _dropped(version: Version) -> pa.Table | None:
    with suppress(DataError):
        return read_table(version.folder / layout.DROPPED)
    return None
