"""Stopping a build as soon as it is sure to have too many rejections."""

from __future__ import annotations

import math

from shardmill.model.errors import DataError
from shardmill.model.rejections import Rejection, explain
from shardmill.versions.ledger import as_line
from shardmill.writing.chunk import Chunk
from shardmill.writing.job import ShardPlan


class EarlyStop:
    """Takes a shard's first rows, reused or decoded, for a sample of its split.

    Only the decoded ones would be no sample: in a shard that was finished before, they are exactly
    the broken ones.
    """

    def __init__(self, plan: ShardPlan, budget: int | None) -> None:
        self._plan, self._budget = plan, budget
        self._rejections: list[Rejection] = []
        self._rows = 0

    def add(self, chunk: Chunk) -> None:
        self._rows += chunk.rows
        if self._budget is None or not chunk.rejections:
            return
        self._rejections += chunk.rejections
        rejected = len(self._rejections)
        if surely_over(self._budget, rejected, self._rows, self._plan.split_rows):
            raise DataError(
                f"Stopped early: {rejected:,} of the first {self._rows:,} images read for "
                f"{self._plan.name} were rejected, and --max-rejects leaves room for "
                f"{self._budget:,} in the whole build.\n"
                f"{explain(map(as_line, self._rejections))}\n"
                "Nothing was published. Mend the source, or raise --max-rejects."
            )


def surely_over(budget: int, rejected: int, tried: int, population: int) -> bool:
    """Whether `population` rows will exceed `budget`, given a random sample of them.

    Hash order is random order. By the Chernoff bound, a population that is just within its budget
    gives such a sample less than once in 10^15.
    """
    allowed, seen = budget / max(population, 1), rejected / tried
    if rejected > budget or seen <= allowed:
        return rejected > budget
    divergence = seen * math.log(seen / allowed)
    if seen < 1:
        divergence += (1 - seen) * math.log((1 - seen) / (1 - allowed))
    return tried * divergence > 35
