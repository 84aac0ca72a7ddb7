"""From index files to groups of copies, the copies to leave out, and the leaks that remain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.health.duplicates.likeness import Hashes, Likeness, Numbers
from shardmill.health.duplicates.search import keepers, link
from shardmill.imaging.perceptual import HASH_LENGTH
from shardmill.model.splits import TEST, TRAIN, VALIDATION
from shardmill.storage import Location
from shardmill.versions.index import read_table

_COLUMNS = ["id", "split", "labels", "source_width", "source_height", "content_hash"]
_COUNTS = ("groups", "exact", "near", "leaks", "label_conflicts", "dropped")
_NO_HASH = bytes(HASH_LENGTH)
_BATCH = 16_384


@dataclass(frozen=True, slots=True)
class _Copy:
    """An entry that has a copy. Those with the same bytes have the same `picture`."""

    id: str
    split: str
    labels: tuple[str, ...]
    pixels: int
    picture: int

    @property
    def precedence(self) -> tuple[int, str]:
        """Lower for the split that a copy should rather stay in."""
        return {TEST: 0, VALIDATION: 1, TRAIN: 3}.get(self.split, 2), self.split


@dataclass
class Duplicates:
    """The copies in a dataset.

    Attributes:
        drops: Each id to leave out, and the id that is kept in its place.
        counts: `groups`, `exact`, `near` and `label_conflicts` count lines. `dropped` counts
            images, and `leaks` the stored images that have a stored copy in an earlier split.
    """

    drops: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    _groups: list[tuple[str, list[_Copy]]] = field(default_factory=list, repr=False)

    def lines(self) -> Iterator[dict[str, Any]]:
        """Streams `duplicates.jsonl`. Within a line, the copy most worth keeping comes first."""
        for kind, copies in self._groups:
            yield {
                "kind": kind,
                "ids": [copy.id for copy in copies],
                "splits": [copy.split for copy in copies],
                "labels": [list(copy.labels) for copy in copies],
                "crosses_splits": copies[0].split != copies[-1].split,
                "label_conflict": _labels_conflict(copies),
                "dropped": [copy.id for copy in copies if copy.id in self.drops],
            }

    def _add(self, copies: list[_Copy], likeness: Likeness, dedupe: str) -> None:
        """Takes in all the copies that matches link, best first."""
        same_bytes: dict[int, list[_Copy]] = {}
        for copy in copies:
            same_bytes.setdefault(copy.picture, []).append(copy)
        groups = [("exact", same) for same in same_bytes.values() if len(same) > 1]
        if len(same_bytes) > 1:
            groups.append(("near", copies))
        self._groups += groups
        for kind, members in groups:
            self.counts["groups"] += 1
            self.counts[kind] += 1
            self.counts["label_conflicts"] += _labels_conflict(members)

        if dedupe != "off":
            stand_ins = keepers(likeness, list(same_bytes)) if dedupe == "near" else {}
            for copy in copies:
                kept = same_bytes[stand_ins.get(copy.picture, copy.picture)][0]
                if kept is not copy:
                    self.drops[copy.id] = kept.id
            self.counts["dropped"] = len(self.drops)
        # After `near`, no two that are left match each other.
        if dedupe != "near":
            splits = [copy.split for copy in copies if copy.id not in self.drops]
            self.counts["leaks"] += len(splits) - splits.count(splits[-1])


def find_duplicates(index_files: Sequence[Location], dedupe: str) -> Duplicates:
    """Returns the copies among the files' entries, with the drops that `dedupe` asks for.

    The result depends on the set of entries alone: not on their order, files, shards or offsets.
    """
    duplicates = Duplicates()
    table, hashes = _read(index_files)
    if len(hashes) < 2:
        return duplicates
    # Numbering pictures by their content gives every later step the same order.
    pictures = pc.rank(table["content_hash"], tiebreaker="dense").to_numpy().astype(np.intp) - 1
    table = table.drop_columns("content_hash")
    pa.default_memory_pool().release_unused()
    rows = np.empty(pictures.max() + 1, np.intp)
    rows[pictures] = np.arange(len(pictures))
    likeness = Likeness(hashes, rows)
    roots = link(likeness)
    groups = roots[pictures]
    copied = np.flatnonzero(np.bincount(groups)[groups] > 1)
    copied = copied[np.argsort(groups[copied])]
    for _, copies in groupby(_copies(table, copied, pictures), lambda copy: roots[copy.picture]):
        best_first = sorted(copies, key=lambda copy: (copy.precedence, -copy.pixels, copy.id))
        duplicates._add(best_first, likeness, dedupe)
    return duplicates


def _read(index_files: Sequence[Location]) -> tuple[pa.Table, Hashes]:
    """Returns the entries that have an image, and their perceptual hashes (flat if blank)."""
    tables, hashes = [], bytearray()
    for file in index_files:
        table = read_table(file, [*_COLUMNS, "perceptual_hash", "blank"])
        if table["content_hash"].null_count:
            table = table.filter(table["content_hash"].is_valid())
        tables.append(table.select(_COLUMNS))
        for batch in table.to_batches(_BATCH):
            found = zip(
                batch["perceptual_hash"].to_pylist(), batch["blank"].to_pylist(), strict=True
            )
            hashes += b"".join(
                _NO_HASH if blank or len(hashed) != HASH_LENGTH else hashed
                for hashed, blank in found
            )
    table = pa.concat_tables(tables) if tables else pa.table({})
    return table, np.frombuffer(hashes, np.uint8).reshape(-1, HASH_LENGTH)


def _copies(table: pa.Table, rows: Numbers, pictures: Numbers) -> Iterator[_Copy]:
    # Shared, since there may be a million copies and only a few splits and labels.
    shared: dict[Any, Any] = {}
    numbers = iter(pictures[rows].tolist())
    for batch in table.take(rows).to_batches(_BATCH):
        for entry in batch.to_pylist():
            split, labels = entry["split"], tuple(sorted(set(entry["labels"])))
            yield _Copy(
                entry["id"],
                shared.setdefault(split, split),
                shared.setdefault(labels, labels),
                entry["source_width"] * entry["source_height"],
                next(numbers),
            )


def _labels_conflict(copies: list[_Copy]) -> bool:
    return len({copy.labels for copy in copies} - {()}) > 1
