"""What differs between two versions, from their indexes alone."""

from __future__ import annotations

import dataclasses
import marshal
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from shardmill.storage.spool import Spool
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

KINDS = ("added", "removed", "edited", "relabelled", "moved")
MOST_IDS = 1000


class _State(NamedTuple):
    split: str
    content_hash: bytes | None
    mask_hash: bytes
    annotation_hash: bytes


@dataclass(frozen=True)
class Diff:
    """Counts of rows by what happened to them; one row may count under several.

    Attributes:
        edited: The source image has other content.
        relabelled: Its labels, boxes, mask or other columns differ.
        moved: It is in another split.
        ids: The first `MOST_IDS` ids of each kind, sorted.
        class_counts: The `old` and `new` count of each class whose count changed.
        drift: The share of labels that would have to change class to restore the old balance.
        pixel_mean: The `old` and `new` values, for each channel.
    """

    old: str
    new: str
    added: int
    removed: int
    edited: int
    relabelled: int
    moved: int
    ids: dict[str, list[str]]
    classes_added: list[str]
    classes_removed: list[str]
    class_counts: dict[str, dict[str, int]]
    drift: float
    pixel_mean: dict[str, list[float] | None]
    pixel_std: dict[str, list[float] | None]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def changed_rows(old: Version, new: Version) -> Iterator[tuple[str, str]]:
    """Yields (one of `KINDS`, id) in the order of the ids. Memory does not grow with the rows."""
    with closing(Spool()) as spool:
        for is_new, version in enumerate((old, new)):
            for table in version.tables(["id", *_State._fields]):
                for row_id, *state in zip(*table.to_pydict().values(), strict=True):
                    spool.add(row_id.encode(), marshal.dumps((is_new, state)))
        for key, group in groupby(spool, itemgetter(0)):
            states = dict(marshal.loads(value) for _, value in group)
            if len(states) == 1:
                yield "added" if 1 in states else "removed", key.decode()
            elif states[0] != states[1]:
                for kind in _kinds(_State(*states[0]), _State(*states[1])):
                    yield kind, key.decode()


def _kinds(old: _State, new: _State) -> Iterator[str]:
    if old.content_hash != new.content_hash:
        yield "edited"
    if (old.annotation_hash, old.mask_hash) != (new.annotation_hash, new.mask_hash):
        yield "relabelled"
    if old.split != new.split:
        yield "moved"


def class_totals(metadata: Metadata) -> Counter[str]:
    """Returns how many labels each class has, over all splits."""
    totals: Counter[str] = Counter()
    for counts in metadata.statistics.get("classes", {}).values():
        totals.update(counts)
    return +totals


def drift(old: Metadata, new: Metadata) -> float:
    """Returns the total variation distance between two class balances, from 0 to 1."""
    before, after = class_totals(old), class_totals(new)
    if not (before and after):
        return float(bool(before or after))
    had, has = before.total(), after.total()
    return sum(abs(before[name] * has - after[name] * had) for name in before | after) / (
        2 * had * has
    )


def compare(old: Version, new: Version) -> Diff:
    counts: Counter[str] = Counter()
    ids: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for kind, row_id in changed_rows(old, new):
        counts[kind] += 1
        if counts[kind] <= MOST_IDS:
            ids[kind].append(row_id)
    before, after = class_totals(old.metadata), class_totals(new.metadata)
    return Diff(
        old=str(old.folder),
        new=str(new.folder),
        **{kind: counts[kind] for kind in KINDS},
        ids=ids,
        classes_added=sorted(after.keys() - before.keys()),
        classes_removed=sorted(before.keys() - after.keys()),
        class_counts={
            name: {"old": before[name], "new": after[name]}
            for name in sorted(before | after)
            if before[name] != after[name]
        },
        drift=drift(old.metadata, new.metadata),
        pixel_mean={"old": old.metadata.pixel_mean, "new": new.metadata.pixel_mean},
        pixel_std={"old": old.metadata.pixel_std, "new": new.metadata.pixel_std},
    )
