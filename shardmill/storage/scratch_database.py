"""Looking up and sorting more items than fit in memory."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from shardmill.model.errors import EnvironmentFailure


@contextmanager
def temporary_space() -> Iterator[None]:
    """Reports a failure of SQLite's temporary files as the environment's."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise EnvironmentFailure(
            f"Cannot write temporary files ({error}). Free some space, or set TMPDIR to a folder "
            "that has more."
        ) from None


def scratch_database(table: str) -> sqlite3.Connection:
    """Returns a database that spills to a file without a name, which not even kill -9 leaves."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;")
    database.execute(f"CREATE TABLE {table}")
    return database


def externally_sorted(lines: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
    """Yields the lines by the number before each, and then by their bytes."""
    with temporary_space(), closing(scratch_database("lines (number, line)")) as database:
        database.executemany("INSERT INTO lines VALUES (?, ?)", lines)
        for (line,) in database.execute("SELECT line FROM lines ORDER BY number, line"):
            yield line
