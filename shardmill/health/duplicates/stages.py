"""The stages of the search, in order. The driver sees only the descriptors of their runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

from shardmill.health.duplicates import search
from shardmill.health.duplicates.groups import Copies, Request, group_copies, group_runs
from shardmill.health.duplicates.pictures import (
    number_pictures,
    read_hashes,
    sketch_range,
    sort_hashes,
)
from shardmill.health.duplicates.records import Runs, as_table
from shardmill.health.parts import PART_ROWS, file_parts
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, Merge, SortedRun, merge_runs, plan_merges

Files = Sequence[tuple[Location, int]]

_WORTH_STAGES = 6  # times the fewest rows of a part
_MOST_HELD = 500_000  # pictures with their hashes, in one process
_MOST_READERS = 8
_MOST_SKETCHES = 2_000_000
_MOST_PAIRS = 1_000_000
_MOST_RUNS = 256  # that a range reads from


def find_copies(
    files: Files, dedupe: str, seed: int, workers: Workers, folder: Location, target: Location
) -> Copies:
    """Lists the copies among the files' entries in `target`, with the drops that `dedupe` asks for.

    The result depends on the set of entries alone: not on their order, files, shards or offsets.

    Args:
        files: Index files, with their row counts.
        folder: For the stages' runs. Those of the drops stay in use afterwards.
    """
    rows = sum(rows for _, rows in files)
    request = Request(rows, dedupe, seed, folder / "drops", target)
    if rows < _WORTH_STAGES * workers.fewest_rows:
        return workers.map("Finding duplicates", partial(search_alone, request), [files], rows)
    parts = file_parts(files, workers)
    if rows <= _MOST_HELD:  # Another stage would cost more than reading each file twice.
        count, runs = min(workers.count, _MOST_READERS), list[SortedRun]()
    else:
        sort = partial(sort_hashes, folder / "sorted")
        runs = _fewer(workers.map("Sorting hashes", sort, list(enumerate(parts)), rows), workers)
        count, parts = workers.parts_for(rows, PART_ROWS), []
    sketch = partial(sketch_range, list(chain(*parts)), runs, folder)
    made = defaultdict(list, workers.map("Sketching", sketch, KeyRange().cut(count), rows))
    entries, pictures = _in_order(made["entries"]), _in_order(made["pictures"])
    if runs:
        pairs = _likely_pairs([made[f"band{n}"] for n in range(search.BANDS)], workers, folder)
        matches = _confirmed(pairs, pictures, workers, folder) if pairs else []
    else:
        bands = [range(first, search.BANDS, count) for first in range(min(count, search.BANDS))]
        find = partial(search.search_bands, pictures, folder / "matches")
        matches = workers.map("Finding duplicates", find, bands, search.BANDS * _rows(pictures))
    group = partial(group_runs, request, entries, pictures)
    return workers.map("Grouping duplicates", group, [made["exact"] + matches], rows)


def search_alone(request: Request, files: Files) -> Copies:
    """Does the work of every stage, in memory."""
    entries, exact, pictures = number_pictures(read_hashes([file for file, rows in files if rows]))
    pairs = exact.to_batches() + search.match_bands(pictures, range(search.BANDS)).to_batches()
    return group_copies(request, entries.to_batches(), as_table(pictures).to_batches(), pairs)


def _likely_pairs(bands: list[list[SortedRun]], workers: Workers, folder: Location) -> Runs:
    rows, parts = _rows(bands[0]), []
    count = math.ceil(workers.parts_for(search.BANDS * rows, _MOST_SKETCHES) / search.BANDS)
    for band, runs in enumerate(bands if rows else ()):
        sample, merged = max(_in_order(runs), key=lambda run: run.rows), _fewer(runs, workers)
        parts += [search.Stretch(band, merged, sample, place, count) for place in range(count)]
    find = partial(search.search_stretch, folder / "likely")
    return _fewer(workers.map("Finding duplicates", find, parts, search.BANDS * rows), workers)


def _confirmed(pairs: Runs, pictures: Runs, workers: Workers, folder: Location) -> list[SortedRun]:
    ranges = KeyRange().cut(workers.parts_for(max(_rows(pairs), _rows(pictures)), _MOST_PAIRS))
    send = partial(search.send_pictures, pairs, pictures, ranges, folder)
    made = workers.map("Pairing hashes", send, ranges, _rows(pairs))
    pairs, sent = _fewer(made["pairs"], workers), _fewer(made["sent"], workers)
    confirm = partial(search.confirm_pairs, pairs, sent, pictures, folder / "matches")
    return workers.map("Comparing hashes", confirm, ranges, _rows(pairs))


def merge(part: Merge) -> list[SortedRun]:
    report_progress(_rows(runs := merge_runs(part)))
    return runs


def _rows(runs: Runs) -> int:
    return sum(run.rows for run in runs)


def _in_order(runs: Runs) -> list[SortedRun]:
    """Puts runs in the order of the parts that wrote them, which settles ties between keys."""
    return sorted(runs, key=lambda run: run.file.path)


def _fewer(runs: Runs, workers: Workers) -> list[SortedRun]:
    """Returns the runs in order, merged first if every range would have to read too many."""
    runs = _in_order(runs)
    merges = plan_merges(runs, runs[0].file.parent / "merged", _MOST_RUNS) if runs else []
    return _in_order(workers.map("Merging", merge, merges, _rows(runs))) if merges else runs
