"""Sharing index files among workers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from shardmill.processes.shuffle import PART_ROWS
from shardmill.processes.workers import Workers
from shardmill.storage import Location


def file_parts(files: Sequence[tuple[Location, int]], workers: Workers) -> list[list[Location]]:
    """Cuts files, given with their row counts, into even stretches. Empty files are left out."""
    total, before = sum(rows for _, rows in files), 0
    count = workers.parts_for(total, PART_ROWS)
    parts = defaultdict(list)
    for file, rows in files:
        if rows:
            parts[(before + rows // 2) * count // total].append(file)
        before += rows
    return list(parts.values())
