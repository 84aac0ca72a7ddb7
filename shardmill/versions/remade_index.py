"""Making an index file again from its shard."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from shardmill.imaging.perceptual import HASH_LENGTH
from shardmill.imaging.prepared import ImageFacts
from shardmill.model.errors import DataError
from shardmill.processes.workers import with_progress
from shardmill.records import features as keys
from shardmill.records.example import parse_example
from shardmill.records.framing import OVERHEAD, DamagedRecord, open_shard, read_records
from shardmill.storage import Location
from shardmill.versions.entry import Entry
from shardmill.versions.metadata import Metadata, ShardInfo

_CORNERS = (keys.XMIN, keys.YMIN, keys.XMAX, keys.YMAX)


def stored_records(
    file: Location, shard: ShardInfo, compression: str
) -> Iterator[tuple[int, bytes]]:
    """Yields each record after its offset. Raises `DataError` unless all of them are sound."""
    try:
        records = 0
        with open_shard(file, compression) as stream:
            for placed in with_progress(read_records(stream)):
                records += 1
                yield placed
    except FileNotFoundError:
        raise DataError(f"{file} is missing.") from None
    except DamagedRecord as damage:
        raise DataError(f"{file} is damaged {damage}.") from None
    if records != shard.records:
        raise DataError(f"{file} is damaged: it holds {records:,} of {shard.records:,} records.")


def remade_entries(
    file: Location, shard: ShardInfo, metadata: Metadata, *, with_geometry: bool = True
) -> Iterator[Entry]:
    """Yields an entry for each record. Raises `DataError` if the shard is damaged.

    A record knows nothing of its source, so the stored image stands in for that, and no build
    reuses the entry. Its hashes compare only with those of other entries that were made here.
    Without geometry, they leave out what changes with the image's size.
    """
    schema = metadata.features
    for offset, payload in stored_records(file, shard, metadata.compression):
        example = parse_example(payload)
        values = {name: example[feature.key] for name, feature in schema.standard.items()}
        labels = labels_of(example, metadata)
        boxes = list(zip(*(values.get(corner, ()) for corner in _CORNERS), strict=True))
        columns = [(column.name, example[column.key]) for column in schema.columns]
        annotations = repr((sorted(labels), with_geometry and boxes, columns)).encode()
        mask = values.get(keys.MASK) if with_geometry else None
        is_one_class = schema.label_kind in ("class", "multi") and len(labels) == 1
        yield Entry(
            id=values[keys.ID][0].decode(),
            split=shard.split,
            label=values[keys.LABEL][0] if is_one_class else keys.NO_LABEL,
            labels=labels,
            shard=shard.name,
            offset=offset,
            length=len(payload) + OVERHEAD,
            fingerprint="remade",
            mask_hash=hashlib.sha256(mask[0]).digest() if mask else b"",
            annotation_hash=hashlib.blake2b(annotations, digest_size=8).digest(),
            box_sizes=[(xmax - xmin) * (ymax - ymin) for xmin, ymin, xmax, ymax in boxes],
            facts=_facts(values) if keys.ENCODED in values else None,
        )


def labels_of(example: dict[str, Any], metadata: Metadata) -> list[str]:
    """Returns the names of a record's classes or of its boxes', or its target as text."""
    schema = metadata.features
    if schema.label_kind == "float":
        return [f"{target:.7g}" for target in example[schema[keys.LABEL].key] if target == target]
    texts = (example[schema[key].key] for key in (keys.LABEL_TEXT, keys.BOX_TEXT) if key in schema)
    return [name.decode() for names in texts for name in names if name]


def _facts(values: dict[str, Any]) -> ImageFacts:
    (width,), (height,) = values[keys.WIDTH], values[keys.HEIGHT]
    stored = hashlib.sha256(values[keys.ENCODED][0]).digest()
    return ImageFacts(
        width=width,
        height=height,
        sha256=stored,
        source_width=width,
        source_height=height,
        orientation=1,
        source_format=values[keys.FORMAT][0].decode(),
        content_hash=hashlib.sha256(stored).digest(),  # which no source file has
        perceptual_hash=bytes(HASH_LENGTH),
        blank=False,
    )
