"""Which split a row belongs to."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING

from shardmill.model.hashes import split_hash, split_point
from shardmill.model.rows import Row
from shardmill.model.splits import TRAIN, split_order
from shardmill.options import BuildOptions
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.version import Version

if TYPE_CHECKING:
    from shardmill.planning.stratify import Strata

_DECIDING_OPTIONS = ("split", "seed", "stratify", "group_by")


class Splitter:
    """Divides the source's train rows by `--split`. Other rows stay where the source has them.

    Every row is shown to `observe`, then `settle` is called once, then `split_of` answers.
    """

    def __init__(self, options: BuildOptions) -> None:
        self._options = options
        self._seed = options.splits.seed
        # In a fixed order, so that the order in which --split names them moves no row.
        shares = sorted(options.splits.split or [(TRAIN, 1.0)], key=lambda s: split_order(s[0]))
        self.shares = dict(shares)
        self._names = list(self.shares)
        self._bounds = list(accumulate(self.shares.values()))[:-1]
        self._split_of_group: dict[str, str] = {}
        self.straddling_groups: set[str] = set()
        self._strata: Strata | None = None
        if options.splits.stratify:
            from shardmill.planning.stratify import Strata

            self._strata = Strata(self.shares)

    def observe(self, row: Row, labels: Iterable[str]) -> None:
        if row.group and row.split:
            first = self._split_of_group.setdefault(row.group, row.split)
            if first != row.split:
                self.straddling_groups.add(row.group)
        if self._strata is not None and row.split in (None, TRAIN):
            self._strata.add(split_hash(row.group or row.id, self._seed), labels)

    def settle(self, previous: Version | None) -> None:
        if self._strata is None:
            return
        now = self._options.to_flat()
        if previous and all(previous.metadata.options.get(k) == now[k] for k in _DECIDING_OPTIONS):
            self._strata.assign(previous.folder / layout.ASSIGNMENTS)
        else:
            self._strata.assign(None)

    def split_of(self, row: Row) -> str:
        if row.split is not None and row.split != TRAIN:
            return row.split
        if not self._bounds:
            return self._names[0]
        if self._strata is not None:
            return self._strata.split_of(split_hash(row.group or row.id, self._seed))
        return self._names[bisect_right(self._bounds, split_point(row.group or row.id, self._seed))]

    def save(self, folder: Location) -> None:
        """Writes what the next version needs in order to move no row."""
        if self._strata is not None:
            self._strata.save(folder / layout.ASSIGNMENTS)
