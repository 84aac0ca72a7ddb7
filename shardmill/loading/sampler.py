"""`shardmill.EpochSampler`: an order for each epoch that a job can resume with other ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from shardmill.loading.options import whole_number
from shardmill.model.errors import UsageError

# A change to any of these, or to `_scrambled`, would make a resumed job repeat and skip examples.
_ROUNDS = 8
_FEWEST_HALF_BITS = 3  # narrower halves give too few of the possible orders

_AT_ONCE = 4096
_LONGEST = 2**62


class EpochSampler:
    """Iterates this rank's positions in a shuffled `range(length)`.

    The order follows from `length`, `seed` and the epoch alone, and is computed as it is needed.
    Rank r of n takes every n-th position of it, so the examples that all ranks have had after a
    step are the start of the order, and their count is all that a checkpoint needs.

    Args:
        length: How many examples there are, or the data source itself.
        seed: The same on every rank.
        rank: This process's number, from 0.
        world_size: How many processes share an epoch.
        shuffle: False gives the stored order, as for evaluation.
        drop_remainder: Leaves out the last examples of an epoch, fewer than `world_size`, so that
            all ranks get equally many. By default the first ranks get one more.
    """

    def __init__(
        self,
        length: int | Sized,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        *,
        shuffle: bool = True,
        drop_remainder: bool = False,
    ) -> None:
        sized = isinstance(length, Sized) and not isinstance(length, str)
        self.length = whole_number("length", len(length) if sized else length, 0)  # type: ignore[arg-type]
        self.seed = whole_number("seed", seed, 0)
        self.rank = whole_number("rank", rank, 0)
        self.world_size = whole_number("world_size", world_size, 1)
        self.shuffle, self.drop_remainder = shuffle, drop_remainder
        self.epoch = self.start = 0
        if self.length > _LONGEST:
            raise UsageError(f"length cannot be {self.length}: give at most 2^62.")
        if self.rank >= self.world_size:
            raise UsageError(
                f"rank={rank} is not one of world_size={world_size}. Ranks are numbered from 0."
            )

    def __repr__(self) -> str:
        return f"EpochSampler({', '.join(f'{k}={v}' for k, v in vars(self).items())})"

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Chooses the epoch, less the `start` examples that all ranks together have had of it."""
        epoch, start = whole_number("epoch", epoch, 0), whole_number("start", start, 0)
        if start > self.length:
            raise UsageError(
                f"start={start} is beyond the {self.length:,} examples of an epoch. Count the "
                "examples of this epoch alone, and resume on the same version of the dataset."
            )
        self.epoch, self.start = epoch, start

    def __len__(self) -> int:
        return len(self._places())

    def __iter__(self) -> Iterator[int]:
        places = self._places()
        if not self.shuffle:
            return iter(places)
        digest = blake2b(f"{self.seed} {self.epoch}".encode(), digest_size=8 * _ROUNDS).digest()
        keys, length = np.frombuffer(digest, "<u8"), self.length
        chunks = (places[at : at + _AT_ONCE] for at in range(0, len(places), _AT_ONCE))
        return (position for chunk in chunks for position in _permuted(chunk, length, keys))

    def _places(self) -> range:
        """Returns this rank's places in the order of the epoch."""
        spare = (self.length - self.start) % self.world_size if self.drop_remainder else 0
        return range(self.start + self.rank, self.length - spare, self.world_size)


def _permuted(places: range, length: int, keys: NDArray[np.uint64]) -> list[int]:
    """A Feistel network permutes a power of four. What lands beyond `length` goes through again."""
    half = max(_FEWEST_HALF_BITS, ((length - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    values = np.fromiter(places, np.uint64, len(places))
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            left, right = right, left ^ (_scrambled(right ^ key) & mask)
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= length]
    positions: list[int] = values.tolist()
    return positions


def _scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    values ^= values >> 31
    return values
