"""The hashes that place a row. They are frozen: a change would move rows between splits."""

from __future__ import annotations

from functools import lru_cache
from hashlib import blake2b

_RANGE = 2**64


@lru_cache(maxsize=16)
def _started(purpose: bytes, seed: int) -> blake2b:
    return blake2b(digest_size=8, salt=seed.to_bytes(8, "big"), person=purpose)


def _hash(purpose: bytes, text: str, seed: int) -> bytes:
    hashed = _started(purpose, seed).copy()  # in half the time of starting one
    hashed.update(text.encode())
    return hashed.digest()


def order_key(row_id: str, seed: int) -> bytes:
    """Returns what rows are sorted by: a hash, which shuffles them, and then the id itself."""
    return _hash(b"order", row_id, seed) + row_id.encode()


def order_hash(row_id: str, seed: int) -> int:
    """Returns the hash of `order_key` as a number: a row's key in a sorted run."""
    return int.from_bytes(_hash(b"order", row_id, seed), "big")


def shard_number(key: int, shards: int) -> int:
    """Returns which of `shards` equal ranges of hashes holds an `order_hash`."""
    return key * shards // _RANGE


def split_hash(unit: str, seed: int) -> int:
    """Returns 64 bits for a row's id or its group, independent of the row's order."""
    return int.from_bytes(_hash(b"split", unit, seed), "big")


def split_point(unit: str, seed: int) -> float:
    """Returns `split_hash` as a number from 0 to 1."""
    return split_hash(unit, seed) / _RANGE


def sample_hash(unit: str, seed: int) -> int:
    """Returns 64 bits for a row's id or its group. A sample holds the lowest, in every split."""
    return int.from_bytes(_hash(b"sample", unit, seed), "big")


def numeric_id(row_id: str) -> int:
    """Returns a number for `image/source_id`, small enough to be exact as a float64."""
    return int.from_bytes(_hash(b"source_id", row_id, 0), "big") >> 11
