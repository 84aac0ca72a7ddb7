"""The index: a Parquet file for each shard, with an entry for each record, in the shard's order."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.dataset.entry import Entry
from shardmill.errors import DataError
from shardmill.imaging.prepared import ImageFacts
from shardmill.storage import Location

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
    }
)

_OWN = [field.name for field in dataclasses.fields(Entry) if field.name != "facts"]
_FACTS = [field.name for field in dataclasses.fields(ImageFacts)]
_own, _facts = attrgetter(*_OWN), attrgetter(*_FACTS)
_NO_FACTS = (None,) * len(_FACTS)
_BATCH = 16_384


def write_entries(file: Location, entries: Iterable[Entry]) -> None:
    """Streams entries into a Parquet file."""
    values = (_own(e) + (_facts(e.facts) if e.facts else _NO_FACTS) for e in entries)
    with (
        file.writing() as path,
        open(path, "wb") as sink,
        pq.ParquetWriter(sink, INDEX_SCHEMA, write_page_checksum=True) as writer,
    ):
        while batch := list(islice(values, _BATCH)):
            columns = dict(zip(_OWN + _FACTS, zip(*batch, strict=True), strict=True))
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


def read_entries(file: Location) -> Iterator[Entry]:
    """Streams the entries of one index file. Raises `DataError` if it is missing or damaged."""
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(_BATCH, use_threads=False):
            own = zip(*(batch[name].to_pylist() for name in _OWN), strict=True)
            facts = zip(*(batch[name].to_pylist() for name in _FACTS), strict=True)
            for values, fact in zip(own, facts, strict=True):
                entry = Entry(*values)
                entry.facts = None if fact[0] is None else ImageFacts(*fact)
                yield entry
