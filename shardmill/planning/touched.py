"""Local files that were touched, renamed or copied since an earlier build read them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from shardmill.model.rows import Row
from shardmill.processes.workers import report_progress

_READS_AT_ONCE = 16
# What follows a local file's size: its time, and then its inode and change time.
_TIMES = re.compile(r":-?\d+(@[0-9a-f]+\.-?[0-9a-f]+)?")


def same_content(
    rows: Sequence[Row],
    places: Mapping[str, Sequence[int]],
    entries: pa.Table,
    read_hashes: Callable[[Row], object],
) -> dict[str, int]:
    """Returns the place among `entries` of each row whose files differ in their times alone.

    A size and a time cannot tell a copied folder from two files that swapped their names, so such
    rows are read, and their content hashes decide.
    """
    had = entries["fingerprint"].to_pylist()
    doubtful = []
    for row in rows:
        own, has = places.get(row.id, ()), row.fingerprint or ""
        if "@" in has and has not in [had[place] for place in own]:
            sizes = _TIMES.sub("", has)
            if alike := [place for place in own if _TIMES.sub("", had[place]) == sizes]:
                doubtful.append((row, alike))
    if not doubtful:
        return {}
    columns = (entries[name].to_pylist() for name in ("content_hash", "mask_hash"))
    hashes, found = list(zip(*columns, strict=True)), dict[str, int]()
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        contents = threads.map(read_hashes, [row for row, _ in doubtful])
        for (row, alike), content in zip(doubtful, contents, strict=True):
            if same := [place for place in alike if hashes[place] == content]:
                found[row.id] = same[0]
            report_progress(0)
    return found
