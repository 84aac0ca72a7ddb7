"""The stages of the search, in order. The driver sees only the descriptors of their runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from shardmill.health.duplicates import pictures, search
from shardmill.health.duplicates.groups import Copies, group_copies, group_runs
from shardmill.health.duplicates.records import Runs, as_table
from shardmill.health.duplicates.request import Request, Scope
from shardmill.health.duplicates.similar.stages import find_similar, pictures_left
from shardmill.health.parts import file_parts
from shardmill.processes.cores import usable_cores
from shardmill.processes.shuffle import PART_ROWS, narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, write_run

Files = Sequence[tuple[Location, int]]

_MATCHED = ("entries", "pictures", "pairs")  # what the search for exact and near copies leaves
_WORTH_A_CLUSTER = 6  # times the fewest rows of a part
_MOST_SEARCHES = 8
_MOST_THREADS = 4
_PART_SKETCHES = 2_000_000
_PART_PAIRS = 1_000_000


def find_copies(
    files: Files,
    dedupe: str,
    seed: int,
    workers: Workers,
    folder: Location,
    target: Location,
    similar: Scope | None = None,
) -> Copies:
    """Lists the copies among the files' entries in `target`, with the drops that `dedupe` asks for.

    `files` are index files with their row counts. The result depends on the set of entries alone:
    not on their order, files, shards or offsets.
    """
    rows, title = sum(rows for _, rows in files), "Finding duplicates"
    request = Request(rows, dedupe, seed, folder / "drops", target, similar)
    if rows >= (PART_ROWS if workers.machines == 1 else _WORTH_A_CLUSTER * workers.fewest_rows):
        made = _match_in_stages(files, request, workers, folder)
    elif similar:
        made = defaultdict(
            list, workers.map_light(title, partial(match_alone, similar, folder), [files], rows)
        )
    else:
        return workers.map_light(title, partial(search_alone, request), [files], rows)
    alike = find_similar(made["pictures"], similar, workers, folder / "similar") if similar else []

    def grouped(request: Request, alike: Runs) -> Copies:
        group = partial(group_runs, request, made["entries"], made["pictures"], alike)
        return workers.map("Grouping duplicates", group, [made["pairs"]], rows)

    copies = grouped(request, alike)
    if not (similar and copies.gone):
        return copies
    # A picture is compared with only its nearest few, so those that are left out may hide others.
    for number in range(1, _MOST_SEARCHES):
        again, before = folder / f"search-{number}", copies.drops_sum
        left = pictures_left(made["pictures"], copies.gone, workers, again / "left")
        if not (more := find_similar(left, similar, workers, again)):
            return copies
        alike += more
        copies = grouped(request._replace(drops=again / "drops"), alike)
        if copies.drops_sum == before:
            return copies
    return replace(copies, is_settled=False)


def search_alone(request: Request, files: Files) -> Copies:
    """Does the work of every stage in memory, which for few rows is quicker."""
    tables = _match_in_memory(files, None)
    return group_copies(request, *(tables[kind].to_batches() for kind in _MATCHED))


def match_alone(scope: Scope, folder: Location, files: Files) -> dict[str, Runs]:
    tables = _match_in_memory(files, scope)
    report_progress(sum(rows for _, rows in files))
    return {kind: write_run(folder / kind, table) for kind, table in tables.items()}


def _match_in_memory(files: Files, scope: Scope | None) -> dict[str, pa.Table]:
    threads = min(usable_cores(), _MOST_THREADS)  # as no other part is at work
    with ThreadPoolExecutor(threads) as pool:
        read = pool.map(lambda file: [*pictures.read_hashes([file])], (f for f, n in files if n))
        table = pa.Table.from_batches(chain.from_iterable(read), pictures.READ)
    entries, exact, found = pictures.number_pictures(table, scope, threads=threads)
    pairs = pa.concat_tables([exact, search.match_all(found, threads)])
    return dict(zip(_MATCHED, (entries, as_table(found), pairs), strict=True))


def _match_in_stages(
    files: Files, request: Request, workers: Workers, folder: Location
) -> dict[str, Runs]:
    sort, parts = partial(pictures.sort_hashes, folder / "sorted"), file_parts(files, workers)
    runs = workers.map("Sorting hashes", sort, list(enumerate(parts)), request.rows)
    runs = _ordered(runs, workers)
    sketch = partial(pictures.sketch_range, runs, request.similar, folder)
    made = workers.map("Sketching", sketch, ranges_of(runs, workers), rows_in(runs))
    made = defaultdict(list, made)
    entries, hashes = (_ordered(made[kind], workers) for kind in ("entries", "pictures"))
    pairs = _likely_pairs([made[f"band{n}"] for n in range(search.BANDS)], workers, folder)
    matches = _confirmed(pairs, hashes, workers, folder) if pairs else []
    return dict(zip(_MATCHED, (entries, hashes, made["exact"] + matches), strict=True))


def _likely_pairs(bands: Sequence[Runs], workers: Workers, folder: Location) -> Runs:
    rows, parts = search.BANDS * rows_in(bands[0]), []
    count = math.ceil(workers.parts_for(rows, _PART_SKETCHES) / search.BANDS)
    for band, runs in enumerate(bands if rows else ()):
        sample, merged = max(runs, key=lambda run: run.rows), _ordered(runs, workers)
        parts += [search.BandPart(band, merged, sample, place, count) for place in range(count)]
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
