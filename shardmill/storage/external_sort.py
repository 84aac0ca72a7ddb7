"""Sorting more lines than fit in memory."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from shardmill.model.errors import EnvironmentFailure


def externally_sorted(lines: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
    """Yields the lines by the number before each, and then by their bytes.

    They spill to a file without a name, which not even kill -9 leaves.
    """
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE lines (number, line)")
            database.executemany("INSERT INTO lines VALUES (?, ?)", lines)
            for (line,) in database.execute("SELECT line FROM lines ORDER BY number, line"):
                yield line
    except sqlite3.OperationalError as error:
        raise EnvironmentFailure(
            f"Cannot write temporary files ({error}). Free some space, or set TMPDIR to a folder "
            "that has more."
        ) from None
