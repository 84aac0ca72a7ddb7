"""What the index knows of one record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from shardmill.imaging.prepared import ImageFacts

# An entry as the values of its `FLAT_NAMES`.
Flat = list[Any]
# Where entries of several index files are mixed, the column with the number of each one's file.
FILE = "file"


@dataclass(slots=True)
class Entry:
    """One row of the index.

    Attributes:
        id: The row's id.
        split: Its split.
        label: Its class id where it has exactly one, else -1.
        labels: Its class names: the image's, or one for each stored box. For a regression, the
            target as text.
        shard: The file name of its shard. Empty for a copy that `--dedupe` left out.
        offset: Where the record starts in the uncompressed shard.
        length: The record's bytes there, framing included.
        fingerprint: The size and time (or version tag) of the source image, and of its mask.
        mask_hash: The content hash of the source mask, if there is one.
        annotation_hash: Changes when the labels, boxes or other columns do.
        box_sizes: For each stored box, the share of the stored image that it covers.
        facts: What is known of the image, if there is one.
    """

    id: str
    split: str
    label: int
    labels: Sequence[str]
    shard: str
    offset: int
    length: int
    fingerprint: str
    mask_hash: bytes
    annotation_hash: bytes
    box_sizes: Sequence[float]
    facts: ImageFacts | None = None

    def flat(self) -> Flat:
        return [*_own(self), *(_facts(self.facts) if self.facts else _NO_FACTS)]

    @staticmethod
    def from_flat(values: Sequence[Any]) -> Entry:
        entry, facts = Entry(*values[: len(_OWN)]), values[len(_OWN) :]
        entry.facts = None if facts[0] is None else ImageFacts(*facts)
        return entry


_OWN = [field.name for field in fields(Entry) if field.name != "facts"]
_FACTS = [field.name for field in fields(ImageFacts)]
_own, _facts = attrgetter(*_OWN), attrgetter(*_FACTS)
_NO_FACTS = (None,) * len(_FACTS)
FLAT_NAMES = (*_OWN, *_FACTS)
