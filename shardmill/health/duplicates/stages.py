"""The stages of the search, in order. The driver sees only the descriptors of their runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from shardmill.health.duplicates import pictures, search
from shardmill.health.duplicates.groups import Copies, Request, group_copies, group_runs
from shardmill.health.duplicates.records import Runs, as_table
from shardmill.health.parts import file_parts
from shardmill.processes.shuffle import PART_ROWS, narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange

Files = Sequence[tuple[Location, int]]

_WORTH_A_CLUSTER = 6  # times the fewest rows of a part
_PART_SKETCHES = 2_000_000
_PART_PAIRS = 1_000_000


def find_copies(
    files: Files, dedupe: str, seed: int, workers: Workers, folder: Location, target: Location
) -> Copies:
    """Lists the copies among the files' entries in `target`, with the drops that `dedupe` asks for.

    `files` are index files with their row counts. The result depends on the set of entries alone:
    not on their order, files, shards or offsets.
    """
    rows = sum(rows for _, rows in files)
    request = Request(rows, dedupe, seed, folder / "drops", target)
    if rows < (PART_ROWS if workers.machines == 1 else _WORTH_A_CLUSTER * workers.fewest_rows):
        return workers.map("Finding duplicates", partial(search_alone, request), [files], rows)
    sort, parts = partial(pictures.sort_hashes, folder / "sorted"), file_parts(files, workers)
    runs = _ordered(workers.map("Sorting hashes", sort, list(enumerate(parts)), rows), workers)
    sketch, ranges = partial(pictures.sketch_range, runs, folder), ranges_of(runs, workers)
    made = defaultdict(list, workers.map("Sketching", sketch, ranges, rows_in(runs)))
    entries, hashes = (_ordered(made[kind], workers) for kind in ("entries", "pictures"))
    pairs = _likely_pairs([made[f"band{n}"] for n in range(search.BANDS)], workers, folder)
    matches = _confirmed(pairs, hashes, workers, folder) if pairs else []
    group = partial(group_runs, request, entries, hashes)
    return workers.map("Grouping duplicates", group, [made["exact"] + matches], rows)


def search_alone(request: Request, files: Files) -> Copies:
    """Does the work of every stage in memory, which for few rows is quicker."""
    batches = pictures.read_hashes([file for file, rows in files if rows])
    entries, exact, found = pictures.number_pictures(pa.Table.from_batches(batches, pictures.READ))
    pairs = exact.to_batches() + search.match_all(found).to_batches()
    return group_copies(request, entries.to_batches(), as_table(found).to_batches(), pairs)


def _likely_pairs(bands: Sequence[Runs], workers: Workers, folder: Location) -> Runs:
    rows, parts = search.BANDS * rows_in(bands[0]), []
    count = math.ceil(workers.parts_for(rows, _PART_SKETCHES) / search.BANDS)
    for band, runs in enumerate(bands if rows else ()):
        sample, merged = max(runs, key=lambda run: run.rows), _ordered(runs, workers)
        parts += [search.Stretch(band, merged, sample, place, count) for place in range(count)]
    find = partial(search.search_stretch, folder / "likely")
    return _ordered(workers.map("Finding duplicates", find, parts, rows), workers)


def _confirmed(pairs: Runs, hashes: Runs, workers: Workers, folder: Location) -> Runs:
    ranges = KeyRange().cut(workers.parts_for(max(rows_in(pairs), rows_in(hashes)), _PART_PAIRS))
    send = partial(search.send_pictures, pairs, hashes, ranges, folder)
    made = workers.map("Pairing hashes", send, ranges, rows_in(pairs))
    pairs, sent = _ordered(made["pairs"], workers), _ordered(made["sent"], workers)
    confirm = partial(search.confirm_pairs, pairs, sent, hashes, folder / "matches")
    return workers.map("Comparing hashes", confirm, ranges, rows_in(pairs))


def _ordered(runs: Runs, workers: Workers) -> Runs:
    """Returns few enough runs, in the order of the parts that wrote them, which settles ties."""
    fewer = narrowed(runs, workers, runs[0].file.parent / "merged") if runs else []
    return sorted(fewer, key=lambda run: run.file.path)
