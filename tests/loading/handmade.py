"""Versions written record by record, so that a test states every stored value."""

import gzip
import io
import struct
from dataclasses import replace
from itertools import accumulate

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from shardmill.records import features as f
from shardmill.storage import locate
from shardmill.versions import layout
from shardmill.versions.index import INDEX_SCHEMA
from shardmill.versions.metadata import Metadata, ShardInfo, StoredImage
from shardmill.versions.version import Version
from tests.support import serialize_example


def framed(record):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(record))
    return length + checksum(length) + record + checksum(record)


def encode(pixels, encoding):
    if encoding == "raw":
        return pixels.tobytes()
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, encoding)
    return file.getvalue()


def noise(seed, height=6, width=8, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def serialized(row, schema, encoding):
    """`row` has values by standard key or column name, with pictures as arrays."""
    row = dict(row)
    if f.ENCODED in row:
        row[f.HEIGHT], row[f.WIDTH], row[f.CHANNELS] = row[f.ENCODED].shape
        row[f.ENCODED] = encode(row[f.ENCODED], encoding)
    if f.MASK in row:
        row[f.MASK] = encode(row[f.MASK], "png")
    features = []
    for feature in schema:
        value = row.get(feature.name)
        values = value if isinstance(value, list) else [] if value is None else [value]
        values = [v.encode() if isinstance(v, str) else v for v in values]
        features.append((feature.key, feature.dtype, values))
    return serialize_example(features)


def write_index(file, rows, records):
    """Writes the columns that reading needs."""
    lengths = [len(record) for record in records]
    labels = [row.get(f.LABEL) for row in rows]
    columns = {
        "id": [row.get(f.ID) for row in rows],
        "label": [label if isinstance(label, int) else -1 for label in labels],
        "offset": [0, *accumulate(lengths)][:-1],
        "length": lengths,
    }
    table = pa.table(columns, pa.schema([INDEX_SCHEMA.field(name) for name in columns]))
    with file.writing(durable=False) as path:
        pq.write_table(table, path)


def write_version(output, schema, splits, *, encoding="png", compression="none", **fields):
    """Publishes `splits`: for each, a list of shards that are lists of rows."""
    folder = locate(output) / fields.pop("version", "v0001")
    shards = []
    for split, parts in splits.items():
        for number, rows in enumerate(parts):
            records = [framed(serialized(row, schema, encoding)) for row in rows]
            data = b"".join(records)
            data = gzip.compress(data) if compression == "gzip" else data
            name = layout.shard_name(split, number, len(parts), compression)
            (folder / name).write_bytes(data)
            write_index(folder / layout.index_name(name), rows, records)
            shards.append(ShardInfo(name, split, len(rows), len(data), ""))
    rows = [row for parts in splits.values() for rows in parts for row in rows]
    if f.ENCODED in schema:
        sides = [set(side) for side in zip(*(row[f.ENCODED].shape for row in rows), strict=True)]
        height, width, channels = (side.pop() if len(side) == 1 else None for side in sides)
        fields["image"] = StoredImage(encoding, channels, height, width, fields.pop("ignore", None))
    metadata = Metadata(schema, compression=compression, shards=tuple(shards), **fields)
    (folder / layout.METADATA).write_bytes(metadata.to_bytes())
    return Version(folder, metadata)


def with_transform(version, transform):
    metadata = replace(version.metadata, transform=transform)
    (version.folder / layout.METADATA).write_bytes(metadata.to_bytes())
    return Version(version.folder, metadata)
