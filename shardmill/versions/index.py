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
from shardmill.storage.arrays import array_of
from shardmill.versions.entry import Entry, columns_of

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
        # ImageFacts, down to `pixel_sums`: all null in a dataset without images.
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
        **dict.fromkeys(("brightness", "darkest", "lightest", "sharpness"), pa.int16()),
        "pixel_sums": pa.binary(),
        "record_hash": pa.binary(),
    }
)

_BATCH = 8192
_HASHES = ("sha256", "content_hash", "perceptual_hash", "record_hash")
# For ids and hashes, Parquet would build a dictionary only to give it up.
_UNIQUE = {"id", "offset", "fingerprint", "pixel_sums", *_HASHES}
_REPEATING = [*(name for name in INDEX_SCHEMA.names if name not in _UNIQUE), "labels.list.element"]
_COMPRESSED = dict.fromkeys([*_REPEATING, *_UNIQUE.difference(_HASHES)], "snappy")


def as_table(entries: Sequence[Entry]) -> pa.Table:
    columns = columns_of(entries)
    return pa.table(
        {field.name: array_of(columns[field.name], field.type) for field in INDEX_SCHEMA}
    )


def write_entries(file: Location, entries: Iterable[Entry]) -> None:
    left = iter(entries)
    write_tables(file, map(as_table, iter(lambda: list(islice(left, _BATCH)), [])))


def write_tables(file: Location, tables: Iterable[pa.Table]) -> None:
    """Streams entries into a Parquet file, whose bytes do not depend on how they are cut."""
    held, rows = [INDEX_SCHEMA.empty_table()], 0
    with (
        file.writing() as path,
        open(path, "wb") as sink,
        pq.ParquetWriter(
            sink,
            INDEX_SCHEMA,
            use_dictionary=_REPEATING,
            compression=_COMPRESSED | {"box_sizes.list.element": "snappy"},
            write_statistics=["id", "label"],
            write_page_checksum=True,
        ) as writer,
    ):
        for table in tables:
            held.append(table)
            rows += len(table)
            while rows >= _BATCH:
                joined = pa.concat_tables(held)
                writer.write_table(joined[:_BATCH].combine_chunks())
                held, rows = [joined[_BATCH:]], rows - _BATCH
        if rows:
            writer.write_table(pa.concat_tables(held).combine_chunks())


def write_parquet(
    file: Location, table: pa.Table, compression: str = "snappy", *, durable: bool = True
) -> None:
    """Writes a table of any columns for `read_table`."""
    with file.writing(durable=durable) as path, open(path, "wb") as sink:
        pq.write_table(table, sink, compression=compression, write_page_checksum=True)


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
    """Like `read_table`, a stretch at a time."""
    with _opened(file) as parquet:
        if lacking := sorted(set(columns) - set(parquet.schema_arrow.names)):
            raise pa.ArrowInvalid(f"it has no column {lacking[0]}")
        yield from parquet.iter_batches(_BATCH, columns=columns, use_threads=False)
