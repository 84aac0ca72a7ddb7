"""Images that come back under another id with other labels, as when class folders swap names."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import pyarrow as pa

from shardmill.processes.shuffle import narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range, write_run


def by_content(entries: pa.Table, file: Location) -> list[SortedRun]:
    """Returns the labels of the entries that have an image, under a key of its content."""
    entries = entries.filter(entries["content_hash"].is_valid())
    keys = [int.from_bytes(content[:8]) for content in entries["content_hash"].to_pylist()]
    labels = [repr(sorted(names)) for names in entries["labels"].to_pylist()]
    columns = {KEY: pa.array(keys, pa.uint64()), "labels": pa.array(labels, pa.large_string())}
    return write_run(file, pa.table(columns))


def count_renamed(
    gone: list[SortedRun], come: list[SortedRun], workers: Workers, folder: Location
) -> int:
    """Returns how many images that have `come` had other labels as those that have `gone`."""
    if not (rows_in(gone) and rows_in(come)):
        return 0
    gone, come = narrowed(gone, workers, folder / "gone"), narrowed(come, workers, folder / "come")
    function, both = partial(count_in_range, gone, come), gone + come
    return workers.map("Comparing the labels", function, ranges_of(both, workers), rows_in(both))


def count_in_range(gone: list[SortedRun], come: list[SortedRun], keys: KeyRange) -> int:
    old, new = read_range(gone, keys), read_range(come, keys)
    if old is None or new is None:
        return 0
    had = defaultdict(set)
    for key, labels in zip(old[KEY].to_pylist(), old["labels"].to_pylist(), strict=True):
        had[key].add(labels)
    report_progress(len(old) + len(new))
    has = zip(new[KEY].to_pylist(), new["labels"].to_pylist(), strict=True)
    return sum(key in had and labels not in had[key] for key, labels in has)
