"""Reading a file's records from its start, and its columns of the index, without TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardmill.inspecting.foreign.files import open_records
from shardmill.loading.source import ShardFile
from shardmill.model.errors import DataError
from shardmill.records.framing import DamagedRecord, read_records

READ_BYTES = 1 << 20


def file_records(file: ShardFile) -> Iterator[bytes]:
    """Yields every record of the file, chosen or not."""
    try:
        with open_records(file.location, file.compression) as opened:
            yield from (record for _, record in read_records(opened))
    except DamagedRecord as damage:
        raise DataError(f"{file.location} is damaged {damage}.") from None


def record_chunks(file: ShardFile, chunk_bytes: int = READ_BYTES) -> Iterator[list[bytes]]:
    """Yields a file's records many at a time, since a call from TensorFlow to Python is dear."""
    chunk: list[bytes] = []
    size = 0
    for record in file_records(file):
        chunk.append(record)
        size += len(record)
        if size >= chunk_bytes:
            yield chunk
            chunk, size = [], 0
    yield chunk


def index_columns(file: ShardFile, *names: str) -> list[Any]:
    """Returns Arrow arrays with a value for every record, and fetches no other column.

    It starts no thread, so a forked process may call it.
    """
    assert file.index
    try:
        with file.index.open() as opened:
            parquet = pq.ParquetFile(opened, pre_buffer=False, page_checksum_verification=True)
            table = parquet.read(names, use_threads=False)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        fault = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
    else:
        if table.num_rows == file.records and table.num_columns == len(names):
            return [table[name].combine_chunks() for name in names]
        fault = "does not match its shard"
    raise DataError(f"The index file {file.index} {fault}. Restore it, or build the dataset again.")


def index_numbers(file: ShardFile, *names: str) -> list[NDArray[np.int64]]:
    # Arrow's own `to_numpy` would import pandas.
    return [np.asarray(np.from_dlpack(column), np.int64) for column in index_columns(file, *names)]
