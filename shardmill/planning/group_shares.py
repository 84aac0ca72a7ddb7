"""Trading whole groups between splits, until each class has its shares as nearly as they allow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from shardmill.model.text import listing
from shardmill.processes.workers import report_progress

_OFFERED = 96  # the groups, or pairs of groups, that a split offers in one trade
_MOST_TRADES = 20_000
_FRESH_STARTS = 24
_FEW_GROUPS = 60  # among more, single trades are fine enough
# Among so many classes, the sizes of the splits weigh as much as all classes, and among more they
# weigh more. Otherwise many small classes would round alike, and leave a small split empty.
_CLASSES_LIKE_SIZES = 10
_ABSENT = 1e6  # the cost of a class that the largest split lacks
_FEWEST_ROWS_GAINED = 2  # by some class. For less, the splits stay those of release 0.1.
_DIGITS = 11  # so that no choice depends on how a processor rounds


def balanced(
    groups: NDArray[np.intp],
    classes: NDArray[np.int32],
    splits: NDArray[np.int16],
    is_new: NDArray[np.bool_],
    shares: Sequence[float],
) -> NDArray[np.int16]:
    """Returns better splits for the new groups, or the same.

    Args:
        groups: Each row's group, from 0, once for each of its `classes`.
        splits: Each group's split so far.
    """
    best = _Trading(groups, classes, splits.copy(), is_new, shares)
    errors, absent = best.errors, best.absent
    best.improve()
    new = np.flatnonzero(is_new)
    # A few large groups can be stuck where no one trade helps, so some are moved by force.
    for start in range(_FRESH_STARTS if 0 < len(new) <= _FEW_GROUPS else 0):
        if best.is_exact:
            break
        moved, forced = best.splits.copy(), new[(np.arange(3) * (start + 1) + start) % len(new)]
        moved[forced] = (moved[forced] + 1 + start % (len(shares) - 1)) % len(shares)
        (other := _Trading(groups, classes, moved, is_new, shares)).improve()
        best = other if other.cost < best.cost else best
    is_worth_it = (errors - best.errors).max() >= _FEWEST_ROWS_GAINED or best.absent < absent
    return best.splits if is_worth_it else splits


class _Trading:
    """Lowers the sum of the squared errors of the shares. The last class is all rows together."""

    def __init__(
        self,
        groups: NDArray[np.intp],
        classes: NDArray[np.int32],
        splits: NDArray[np.int16],
        is_new: NDArray[np.bool_],
        shares: Sequence[float],
    ) -> None:
        self.splits, self._largest, count = splits, int(np.argmax(shares)), int(classes.max()) + 2
        cells = np.concatenate([groups * count + classes, groups * count + count - 1])
        cells, self._rows = np.unique(cells, return_counts=True)
        groups, self._classes = np.divmod(cells, count)
        self._starts = groups.searchsorted(np.arange(len(splits) + 1))
        self._counts = np.zeros((count, len(shares)))
        np.add.at(self._counts, (self._classes, splits[groups]), self._rows)
        totals = self._counts.sum(axis=1)
        self._wanted, self._weights = np.outer(totals, shares), 1 / totals**2
        self._weights[-1] *= (count - 1) ** 2 / _CLASSES_LIKE_SIZES
        order = np.flatnonzero(is_new[groups])
        order = order[self._classes[order].argsort(kind="stable")]
        ends = self._classes[order].searchsorted(np.arange(1, count))
        self._new_groups_of = np.split(groups[order], ends)

    @property
    def cost(self) -> float:
        return round(float(self._costs(self._counts, np.arange(len(self._counts))).sum()), _DIGITS)

    @property
    def errors(self) -> NDArray[np.float64]:
        """The most rows by which each class misses a share."""
        return np.asarray(np.abs(self._counts - self._wanted).max(axis=1).round(6))

    @property
    def absent(self) -> int:
        return int((self._counts[:, self._largest] == 0).sum())

    @property
    def is_exact(self) -> bool:
        return not len(self._classes_that_are_off())

    def _costs(self, counts: NDArray[np.float64], of: NDArray[np.intp]) -> NDArray[np.float64]:
        errors = ((counts - self._wanted[of]) ** 2).sum(axis=1) * self._weights[of]
        return np.asarray(errors + _ABSENT * (counts[:, self._largest] == 0))

    def _classes_that_are_off(self) -> NDArray[np.intp]:
        """Returns those that are a row or more from a share, the worst first."""
        off = np.flatnonzero((self.errors >= 1) | (self._counts[:, self._largest] == 0))
        return off[(-self._costs(self._counts[off], off).round(_DIGITS)).argsort(kind="stable")]

    def improve(self) -> None:
        pairs, trades = list(combinations(range(self._counts.shape[1]), 2)), 0
        is_better = True
        while is_better:
            is_better = False
            for number in self._classes_that_are_off():
                for one, other in pairs:
                    if (trades := trades + 1) > _MOST_TRADES:
                        return
                    is_better |= self._trade(self._new_groups_of[number], one, other, trades)
                report_progress(0)

    def _offers(self, groups: NDArray[np.intp], split: int, turn: int) -> list[tuple[int, ...]]:
        """Returns what a split could give: nothing, one of these groups, or two."""
        some = groups.take(
            turn * _OFFERED + np.arange(min(len(groups), 50 * _OFFERED)), mode="wrap"
        )
        own = some[self.splits[some] == split][:_OFFERED].tolist()
        twos = combinations(own, 2) if len(own) * (len(own) - 1) <= 2 * _OFFERED else ()
        return [(), *((group,) for group in own), *twos]

    def _trade(self, groups: NDArray[np.intp], one: int, other: int, turn: int) -> bool:
        """Makes the best trade of these groups between two splits, if any helps."""
        gives, takes = self._offers(groups, one, turn), self._offers(groups, other, turn)
        if len(gives) + len(takes) == 2:
            return False
        of, rows = self._rows_by_class(gives + takes)
        given, taken = rows[: len(gives)], rows[len(gives) :]
        counts, weights = self._counts[of], self._weights[of]
        errors = counts - self._wanted[of]
        slope = weights * (errors[:, other] - errors[:, one])
        change = np.add.outer(
            given @ slope + given**2 @ weights, taken**2 @ weights - taken @ slope
        ) - 2 * ((given * weights) @ taken.T)
        if self._largest in (one, other):
            leaving, coming = (given, taken) if self._largest == one else (taken, given)
            had = counts[:, self._largest]
            bare = 1.0 * ((leaving == had) & (had > 0) | (had == 0)) @ (coming == 0).T
            change += _ABSENT * ((bare if self._largest == one else bare.T) - (had == 0).sum())
        give, take = np.unravel_index(change.round(_DIGITS).argmin(), change.shape)
        if change[give, take].round(_DIGITS) >= 0:
            return False
        self._counts[of, one] += taken[take] - given[give]
        self._counts[of, other] += given[give] - taken[take]
        self.splits[list(gives[give])], self.splits[list(takes[take])] = other, one
        return True

    def _rows_by_class(
        self, offers: list[tuple[int, ...]]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Returns the classes in some offers, and each offer's rows of each."""
        owners = np.repeat(np.arange(len(offers)), [len(offer) for offer in offers])
        groups = np.array([group for offer in offers for group in offer])
        starts, sizes = self._starts[groups], self._starts[groups + 1] - self._starts[groups]
        cells = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        of, columns = np.unique(self._classes[cells], return_inverse=True)
        rows = np.zeros((len(offers), len(of)))
        np.add.at(rows, (np.repeat(owners, sizes), columns), self._rows[cells])
        return of, rows


def missing_classes(
    counts: Mapping[str, Mapping[str, int]], shares: Mapping[str, float]
) -> Iterator[str]:
    """Yields a warning for each split that lacks a class. `counts` is by split, then by class."""
    present = {name for split in shares for name, n in counts.get(split, {}).items() if n}
    for split in shares:
        if split in counts and (absent := sorted(n for n in present if not counts[split].get(n))):
            yield (
                f"The {split} split has no example of {listing(absent)}: too few groups have "
                f"{'them' if len(absent) > 1 else 'it'}. Give the split a larger share, or "
                "--group-by something finer."
            )
