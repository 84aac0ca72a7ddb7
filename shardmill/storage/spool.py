"""Holding and sorting more items than fit in memory."""

from __future__ import annotations

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from shardmill.model.errors import EnvironmentFailure

T = TypeVar("T")

_PENDING_BYTES = 4 << 20
_BLOCK_BYTES = 1 << 16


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


def scratch_database() -> sqlite3.Connection:
    """Returns a database that spills to a file without a name, which not even kill -9 leaves."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;")
    return database


class Spool:
    """Pairs of bytes, added in any order and read back by key, as often as needed."""

    def __init__(self) -> None:
        self._database = scratch_database()
        self._database.execute("CREATE TABLE items (key BLOB, value BLOB)")
        self._pending: list[tuple[bytes, bytes]] = []
        self._pending_bytes = 0

    def add(self, key: bytes, value: bytes) -> None:
        self._pending.append((key, value))
        self._pending_bytes += len(value) + 200
        if self._pending_bytes > _PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        with temporary_space():
            self._database.executemany("INSERT INTO items VALUES (?, ?)", self._pending)
        self._pending, self._pending_bytes = [], 0

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields by key. Items with equal keys come in the order in which they were added."""
        self._flush()
        with temporary_space():
            # Not `yield from`, which would close the cursor, perhaps after the database.
            for item in self._database.execute("SELECT * FROM items ORDER BY key, rowid"):  # noqa: UP028
                yield item

    def close(self) -> None:
        self._database.close()


class Tape(Generic[T]):
    """Items that are read back in the order of adding, as often as needed.

    They are pickled in blocks, which takes less than half the time that single items would.
    """

    def __init__(self) -> None:
        self._database = scratch_database()
        self._database.execute("CREATE TABLE blocks (block BLOB)")
        self._block: list[T] = []
        self._block_bytes = 0

    def add(self, item: T, size: int) -> None:
        """`size` is roughly the item's bytes."""
        self._block.append(item)
        self._block_bytes += size
        if self._block_bytes > _BLOCK_BYTES:
            with temporary_space():
                self._database.execute("INSERT INTO blocks VALUES (?)", [pickle.dumps(self._block)])
            self._block, self._block_bytes = [], 0

    def __iter__(self) -> Iterator[T]:
        with temporary_space():
            for (block,) in self._database.execute("SELECT block FROM blocks ORDER BY rowid"):
                yield from pickle.loads(block)
        yield from self._block

    def close(self) -> None:
        self._database.close()
