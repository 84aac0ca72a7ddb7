"""What the index knows of one record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from shardmill.imaging.prepared import ImageFacts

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
        record_hash: Of the record's checksum and of all else in it but its image. A later build
            that gets the same takes the record as it is.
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
    record_hash: bytes = b""


def columns_of(entries: Sequence[Entry]) -> dict[str, list[Any]]:
    """Returns the values of each field, with those of the facts in place of `facts`."""
    columns = {f.name: list(map(attrgetter(f.name), entries)) for f in fields(Entry)}
    facts = [known or _NO_FACTS for known in columns.pop("facts")]
    return columns | {f.name: list(map(attrgetter(f.name), facts)) for f in fields(ImageFacts)}


_NO_FACTS = SimpleNamespace(**{field.name: None for field in fields(ImageFacts)})
