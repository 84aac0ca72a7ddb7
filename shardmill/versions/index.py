"""The index: a Parquet file for each shard, with an entry for each record, in the shard's order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.model.errors import DataError
from shardmill.storage import Location
from shardmill.versions.entry import FLAT_NAMES, Entry

_MEASURES = ("brightness", "darkest", "lightest", "sharpness")  # which release 0.1 did not write
INDEX_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "split": pa.string(),
        "label": pa.int64(),
        "labels": pa.list_(pa.string()),
        "shard": pa.string(),
        "offset": pa.int64(),
        "length": pa.int64(),
        "fingerprint": pa.string(),
        "mask_hash": pa.binary(),
        "annotation_hash": pa.binary(),
        "box_sizes": pa.list_(pa.float32()),
        # ImageFacts, all null in a dataset without images.
        "width": pa.int32(),
        "height": pa.int32(),
        "sha256": pa.binary(),
        "source_width": pa.int32(),
        "source_height": pa.int32(),
        "orientation": pa.int8(),
        "source_format": pa.string(),
        "content_hash": pa.binary(),
        "perceptual_hash": pa.binary(),
        "blank": pa.bool_(),
        **dict.fromkeys(_MEASURES, pa.int16()),
    }
)

_BATCH = 16_384
# For ids and hashes, Parquet would build a dictionary only to give it up.
_UNIQUE = {"id", "offset", "fingerprint", "sha256", "content_hash", "perceptual_hash"}
_REPEATING = [*(name for name in INDEX_SCHEMA.names if name not in _UNIQUE), "labels.list.element"]


def write_entries(file: Location, entries: Iterable[Entry]) -> None:
    write_flat(file, map(Entry.flat, entries))


def write_flat(file: Location, entries: Iterable[Sequence[Any]]) -> None:
    """Streams entries into a Parquet file."""
    values = iter(entries)
    with (
        file.writing() as path,
        open(path, "wb") as sink,
        pq.ParquetWriter(
            sink, INDEX_SCHEMA, use_dictionary=_REPEATING, write_page_checksum=True
        ) as writer,
    ):
        while batch := list(islice(values, _BATCH)):
            columns = dict(zip(FLAT_NAMES, zip(*batch, strict=True), strict=True))
            writer.write_table(pa.table(columns, schema=INDEX_SCHEMA))


@contextmanager
def _opened(file: Location) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(pa.BufferReader(file.read_bytes()), page_checksum_verification=True)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({error})"
        raise DataError(f"The index file {file} is {cause}. Build the dataset again.") from None


def read_table(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    """Returns some columns of one index file. Raises `DataError` if it is missing or damaged."""
    with _opened(file) as parquet:
        return parquet.read(columns=columns, use_threads=False)


def read_batches(file: Location, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Like `read_table`, a stretch at a time. Columns that are newer than the file are null."""
    with _opened(file) as parquet:
        lacking = [c for c in _MEASURES if c in columns and c not in parquet.schema_arrow.names]
        for batch in parquet.iter_batches(_BATCH, columns=columns, use_threads=False):
            for name in lacking:
                batch = batch.append_column(name, pa.nulls(len(batch), pa.int16()))
            yield batch


def read_flat(file: Location) -> Iterator[tuple[Any, ...]]:
    """Streams the entries of one index file. Raises `DataError` if it is missing or damaged."""
    for batch in read_batches(file, FLAT_NAMES):
        yield from zip(*(batch[name].to_pylist() for name in FLAT_NAMES), strict=True)
