"""The stages of the search, in order. The driver sees only the descriptors of their runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from contextvars import Context
from functools import partial

from shardmill.health.duplicates import search
from shardmill.health.duplicates.groups import Copies, Request, group_copies
from shardmill.health.duplicates.pictures import sketch_pictures, sort_entries
from shardmill.health.duplicates.records import Runs
from shardmill.health.parts import PART_ROWS, file_parts
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location, locate
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.sorted_runs import KeyRange, SortedRun, merge_runs, plan_merges

Files = Sequence[tuple[Location, int]]

_WORTH_STAGES = 6  # times the fewest rows of a part
_MOST_HELD = 500_000  # pictures with their hashes, in one process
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
    request, rows = Request(dedupe, seed, folder / "drops", target), sum(rows for _, rows in files)
    if rows < _WORTH_STAGES * workers.fewest_rows:
        return workers.map("Finding duplicates", partial(search_alone, request), [files], rows)
    return _run(request, files, workers, folder)


def search_alone(request: Request, files: Files) -> Copies:
    """Runs every stage here, on a local disk, and reports their progress as one."""
    with scratch_folder() as folder:
        copies = Context().run(_run, request, files, _Alone(), locate(folder))
    report_progress(sum(rows for _, rows in files))
    return copies


class _Alone(Workers):
    fewest_rows = PART_ROWS


def _run(request: Request, files: Files, workers: Workers, folder: Location) -> Copies:
    rows = sum(rows for _, rows in files)
    parts = list(enumerate(file_parts(files, workers)))
    runs = workers.map("Sorting hashes", partial(sort_entries, folder / "sorted"), parts, rows)
    sketch = partial(sketch_pictures, _fewer(runs, workers), rows > _MOST_HELD, folder)
    ranges = KeyRange().cut(workers.parts_for(rows, PART_ROWS))
    made = defaultdict(list, workers.map("Sketching", sketch, ranges, rows))
    entries, pictures = _in_order(made["entries"]), _in_order(made["pictures"])
    if rows > _MOST_HELD:
        pairs = _likely_pairs([made[f"band{n}"] for n in range(search.BANDS)], workers, folder)
        matches = _confirmed(pairs, pictures, workers, folder) if pairs else []
    else:
        count = min(workers.count, search.BANDS)
        bands = [range(first, search.BANDS, count) for first in range(count)]
        find = partial(search.search_bands, pictures, folder / "matches")
        matches = workers.map("Finding duplicates", find, bands, search.BANDS * _rows(pictures))
    group = partial(group_copies, request, entries, pictures)
    return workers.map("Grouping duplicates", group, [made["exact"] + matches], rows)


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


def _rows(runs: Runs) -> int:
    return sum(run.rows for run in runs)


def _in_order(runs: Runs) -> Runs:
    """Puts runs in the order of the parts that wrote them, which settles ties between keys."""
    return sorted(runs, key=lambda run: run.file.path)


def _fewer(runs: Runs, workers: Workers) -> Runs:
    """Returns the runs in order, merged first if every range would have to read too many."""
    runs = _in_order(runs)
    merges = plan_merges(runs, runs[0].file.parent / "merged", _MOST_RUNS) if runs else []
    return _in_order(workers.map("Merging", merge_runs, merges, None)) if merges else runs
