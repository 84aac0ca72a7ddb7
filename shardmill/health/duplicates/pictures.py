"""The first two stages: entries are sorted by content, and each content becomes a picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.health.duplicates.likeness import PICTURE, add_sketches
from shardmill.health.duplicates.records import Runs, write_pairs, write_records
from shardmill.health.duplicates.search import BANDS, band_keys
from shardmill.imaging.perceptual import HASH_LENGTH
from shardmill.processes.workers import report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range, write_run
from shardmill.versions.index import read_table

# With 64-bit offsets, since the copies of one picture may have more than 2 GiB of ids.
_ENTRY = pa.schema(
    {
        "id": pa.large_string(),
        "split": pa.large_string(),
        "labels": pa.large_list(pa.large_string()),
        "source_width": pa.int32(),
        "source_height": pa.int32(),
    }
)
_HASHES = {"content_hash": pa.large_binary(), "perceptual_hash": pa.large_binary()}
_COLUMNS = pa.schema([*_ENTRY, *_HASHES.items(), ("blank", pa.bool_())])


def sort_entries(folder: Location, part: tuple[int, Sequence[Location]]) -> list[SortedRun]:
    """Writes the entries that have an image, by the start of their content hash."""
    number, files = part
    table = pa.concat_tables(read_table(file, _COLUMNS.names).cast(_COLUMNS) for file in files)
    rows, table = table.num_rows, table.filter(table["content_hash"].is_valid())
    keys = np.array(table["content_hash"].to_pylist(), "S8").view(">u8").astype(np.uint64)
    runs = write_run(folder / f"{number:08d}", table.append_column(KEY, [keys]))
    report_progress(rows)
    return runs


def sketch_pictures(
    runs: Runs, by_band: bool, folder: Location, keys: KeyRange
) -> dict[str, list[SortedRun]]:
    """Numbers and sketches the pictures of a range.

    Returns:
        Runs of `entries` and `pictures` by number, of the pictures with `exact` copies (each paired
        with itself), and if `by_band`, of the sketches in each band's order.
    """
    if (table := read_range(runs, keys)) is None:
        return {}
    places = pc.rank(table["content_hash"], tiebreaker="dense").to_numpy().astype(np.intp) - 1
    rows = np.empty(places.max() + 1, np.intp)
    rows[places] = np.arange(len(places))
    # Spread over the range, so that equal ranges of numbers hold equally many.
    step = (keys.stop - 1 - keys.start) // len(rows)
    numbers = np.arange(len(rows), dtype=np.uint64) * step + keys.start
    pictures = np.zeros(len(rows), PICTURE)
    pictures["sketch"]["number"] = numbers
    hashes = table["perceptual_hash"].take(rows).to_pylist()
    usable = ~np.asarray(table["blank"])[rows] & [len(one) == HASH_LENGTH for one in hashes]
    pictures["hash"] = np.array(hashes, f"S{HASH_LENGTH}")[:, None].view(np.uint8)
    pictures["hash"][~usable] = 0
    add_sketches(pictures)
    pictures = pictures.compress(pictures["sketch"]["edges"] > 0)
    sketches, name = np.ascontiguousarray(pictures["sketch"]), f"{keys.start:016x}"
    entries = table.select(_ENTRY.names).append_column(KEY, [numbers[places]])
    copied = numbers[np.bincount(places) > 1]
    found = {
        "entries": write_run(folder / "entries" / name, entries),
        "pictures": write_records(folder / "pictures" / name, sketches["number"], pictures),
        "exact": write_pairs(folder / "exact" / name, copied, copied),
    }
    for band in range(BANDS if by_band else 0):
        own = band_keys(sketches["words"].T, band)
        found[f"band{band}"] = write_records(folder / f"band{band}" / name, own, sketches)
    report_progress(table.num_rows)
    return found
