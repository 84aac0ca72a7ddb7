"""What is asked of a search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from shardmill.storage import Location


class Scope(NamedTuple):
    """Where similar pictures are looked for. A split's number is its place in `splits`, from 1."""

    splits: tuple[str, ...]
    within_splits: bool
    number_of_largest: int
    rows_sought: int

    @staticmethod
    def of(similar: str, rows: Mapping[str, int]) -> Scope | None:
        """Takes `--similar` and each split's rows. Returns None if there is nowhere to look."""
        splits = tuple(sorted(split for split in rows if rows[split]))
        if similar == "off" or len(splits) < (2 if similar == "leaks" else 1):
            return None
        largest = max(splits, key=rows.__getitem__)
        sought = sum(rows.values()) - (rows[largest] if similar == "leaks" else 0)
        return Scope(splits, similar == "all", splits.index(largest) + 1, sought)


class Request(NamedTuple):
    """`drops` is a folder for the copies to leave out, and `target` is `duplicates.jsonl`."""

    rows: int
    dedupe: str
    seed: int
    drops: Location
    target: Location
    similar: Scope | None
