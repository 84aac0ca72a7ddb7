"""Columns of whole numbers with empty cells, where float64 and NaN would round the values."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from itertools import islice

from shardmill.loading.files import file_records
from shardmill.loading.slices import EVERY_SPLIT
from shardmill.loading.source import StoredSplit, split_source
from shardmill.model.text import listing, printable
from shardmill.records.example import parse_example

LARGEST_EXACT = 2**53
MISSING = -(2**63)

_SAMPLED_RECORDS = 1024
_SAMPLED_BYTES = 16_000_000


def gapped_columns(source: StoredSplit, shown: Collection[str]) -> list[str]:
    """Returns the `shown` keys that hold whole numbers and empty cells."""
    return [
        key
        for key, column in source.columns.items()
        if key in shown and (column.dtype, column.arity) == ("int64", "optional")
    ]


def wide_columns(source: StoredSplit, shown: Collection[str]) -> frozenset[str]:
    """Returns those of them that must stay int64, and warns of it.

    The sample is of the whole version, so that all its splits agree on the type.
    """
    stored = {key: source.columns[key].key for key in gapped_columns(source, shown)}
    wide = set()
    for record in _sample(source) if stored else ():
        example = parse_example(record)
        for key, name in stored.items():
            if any(abs(value) > LARGEST_EXACT for value in example.get(name, ())):
                wide.add(key)
    if wide:
        warnings.warn(
            printable(
                f"float64 would round the whole numbers above 2^53 in {listing(sorted(wide))}, so "
                f"they stay int64, and an empty cell is {MISSING}, not NaN. Test for that value, "
                "or leave the column out with keys=."
            ),
            stacklevel=4,
        )
    return frozenset(wide)


def rounding_fault(key: str, source: StoredSplit, remedy: str) -> str:
    """Returns what to say of a value that the sample did not foretell."""
    return printable(
        f"A record in {source.name} has a whole number above 2^53 in {key!r}, which float64 would "
        f"round. {remedy} for the exact values, or leave the column out with keys=."
    )


def _sample(source: StoredSplit) -> Iterator[bytes]:
    if source.version is not None:
        source = split_source(source.version, EVERY_SPLIT, check_sizes=False)
    size = 0
    # A machine may hold only the shards of the split that it reads.
    present = (file for file in source.files if file.location.is_file())
    for record in islice((r for file in present for r in file_records(file)), _SAMPLED_RECORDS):
        yield record
        if (size := size + len(record)) > _SAMPLED_BYTES:
            return
