"""The lines of `duplicates.jsonl`, and the entries that they are made of."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from shardmill.model.splits import TEST, TRAIN, VALIDATION

_PRECEDENCE = {TEST: 0, VALIDATION: 1, TRAIN: 3}


class Copy(NamedTuple):
    """An entry that has a copy. They sort with the one most worth keeping first.

    Entries with the same bytes have one `picture`, and those that near matches link one `root`.
    """

    precedence: int
    split: str
    fewer_pixels: int
    id: str
    labels: tuple[str, ...]
    picture: int
    root: int


def precedence(split: str) -> int:
    """Lower where a copy should rather stay."""
    return _PRECEDENCE.get(split, 2)


def as_line(kind: str, members: Sequence[Copy], dropped: Container[str]) -> dict[str, Any]:
    return {
        "kind": kind,
        "ids": [copy.id for copy in members],
        "splits": [copy.split for copy in members],
        "labels": [copy.labels for copy in members],
        "crosses_splits": len({copy.split for copy in members}) > 1,
        "label_conflict": len({copy.labels for copy in members} - {()}) > 1,
        "dropped": [copy.id for copy in members if copy.id in dropped],
    }
