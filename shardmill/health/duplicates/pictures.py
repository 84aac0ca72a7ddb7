"""From index files to pictures: one for all the entries with the same bytes, with its sketch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.health.duplicates.likeness import (
    PICTURE,
    SEVERAL_SPLITS,
    Flags,
    Records,
    add_sketches,
)
from shardmill.health.duplicates.records import EVERY_KEY, Runs, as_pairs, as_table
from shardmill.health.duplicates.request import Scope
from shardmill.health.duplicates.search import BANDS, band_keys
from shardmill.imaging.perceptual import HASH_LENGTH
from shardmill.processes.shuffle import RunWriter
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, read_range, write_run
from shardmill.versions.index import read_batches

# With 64-bit offsets, since the copies of one picture may have more than 2 GiB of ids.
_TEXT, _BYTES, _SIDE = pa.large_string(), pa.large_binary(), pa.int32()
_ENTRY = {"id": _TEXT, "split": _TEXT, "labels": pa.large_list(_TEXT)}
_ENTRY |= {"source_width": _SIDE, "source_height": _SIDE}
READ = pa.schema(_ENTRY | {"content_hash": _BYTES, "perceptual_hash": _BYTES, "blank": pa.bool_()})
_MOVED_AT_ONCE = 1024


class Numbered(NamedTuple):
    """An entry's key is its picture's number. `exact` pairs copied pictures with themselves."""

    entries: pa.Table
    exact: pa.Table
    pictures: Records  # those that have edges


def read_hashes(files: Sequence[Location]) -> Iterator[pa.RecordBatch]:
    """Yields the entries that have an image."""
    for file in files:
        for batch in read_batches(file, READ.names):
            has_all = not batch["content_hash"].null_count
            yield (batch if has_all else batch.filter(batch["content_hash"].is_valid())).cast(READ)


def number_pictures(
    table: pa.Table, scope: Scope | None, keys: KeyRange = EVERY_KEY, threads: int = 1
) -> Numbered:
    """Numbers the pictures in the order of their content, spread evenly over their range."""
    places = pc.rank(table["content_hash"], tiebreaker="dense").to_numpy().astype(np.intp) - 1
    rows = np.empty(places.max(initial=-1) + 1, np.intp)
    rows[places] = np.arange(len(places))
    step = (keys.stop - 1 - keys.start) // max(len(rows), 1)
    numbers = np.arange(len(rows), dtype=np.uint64) * step + keys.start
    pictures = np.zeros(len(rows), PICTURE)
    pictures["sketch"]["number"] = numbers
    if scope is not None:
        splits = np.asarray(pc.index_in(table["split"], pa.array(scope.splits, _TEXT))) + 1
        pictures["split"] = splits[rows]
        pictures["split"][places[splits != splits[rows][places]]] = SEVERAL_SPLITS
    is_chosen = (rows[places] == np.arange(len(places))) & ~np.asarray(table["blank"])
    start = 0
    for hashes in table["perceptual_hash"].chunks:  # one at a time, which stays in the cache
        own, start = slice(start, start + len(hashes)), start + len(hashes)
        usable = is_chosen[own] & np.equal(pc.binary_length(hashes), HASH_LENGTH)
        data = hashes.filter(usable).buffers()[2] if usable.any() else b""
        pictures["hash"][places[own][usable]] = np.frombuffer(
            data, ("u1", HASH_LENGTH), usable.sum()
        )
    add_sketches(pictures, threads)
    entries = table.select(list(_ENTRY)).append_column(KEY, [numbers[places]])
    copied = numbers[np.bincount(places) > 1]
    searchable = _only(pictures, pictures["sketch"]["edges"] > 0)
    return Numbered(entries, as_pairs(copied, copied), searchable)


def _only(pictures: Records, wanted: Flags) -> Records:
    """Moves the wanted pictures to the front of their own memory, and returns them."""
    whole, places = pictures.view(f"V{PICTURE.itemsize}"), np.flatnonzero(wanted)
    for start in range(0, len(places), _MOVED_AT_ONCE):
        some = places[start : start + _MOVED_AT_ONCE]
        whole[start : start + len(some)] = whole[some]
    return pictures[: len(places)]


def sort_hashes(folder: Location, part: tuple[int, Sequence[Location]]) -> Runs:
    """Writes the entries of some files by the start of their content hash."""
    number, files = part
    writer = RunWriter(folder / f"{number:08d}")
    for batch in read_hashes(files):
        keys = np.array(batch["content_hash"].to_pylist(), "S8").view(">u8").astype(np.uint64)
        writer.add(pa.table(batch).append_column(KEY, [keys]))
        report_progress(len(batch))
    return writer.finish()


def sketch_range(
    runs: Runs, scope: Scope | None, folder: Location, keys: KeyRange
) -> dict[str, Runs]:
    """Writes what is `Numbered` in a range, and the sketches in the order of each band."""
    table = read_range(runs, keys) or READ.empty_table()
    entries, exact, pictures = number_pictures(table, scope, keys)
    sketches, name = np.ascontiguousarray(pictures["sketch"]), f"{keys.start:016x}"
    tables = {"entries": entries, "exact": exact, "pictures": as_table(pictures)}
    for band in range(BANDS):
        tables[f"band{band}"] = as_table(sketches, band_keys(sketches["words"].T, band))
    report_progress(entries.num_rows)
    return {kind: write_run(folder / kind / name, own) for kind, own in tables.items()}
