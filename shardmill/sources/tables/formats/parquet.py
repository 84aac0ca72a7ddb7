"""Parquet, with paths or with the images inside, as Hugging Face publishes it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.text import byte_size
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.lines import Span, open_bytes
from shardmill.sources.tables.table import Numbered, Table, sample_of
from shardmill.storage import Location

_BATCH_BYTES, _FEWEST_ROWS = 8_000_000, 64
_MOST_VALUES = 50_000_000
_MOST_EXPANSION, _FREE_BYTES, _FREE_FOR_A_ROW = 100, 256_000_000, 100_000


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(location) as stream:
        try:
            # With a buffer, a row group is streamed instead of being read whole.
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except MemoryError:
            raise UsageError(
                f"A few rows of {location} do not fit in memory. Keep large values in files."
            ) from None
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise UsageError(
                f"{location} cannot be read as Parquet: {str(error).strip().rstrip('.')}. "
                "Copy or download it again."
            ) from None


def _records(location: Location, span: Span) -> Iterator[Numbered]:
    with _opened(location) as file:
        batches = _batches(location, file, span.start)
        records = (record for batch in batches for record in batch.to_pylist())
        yield from enumerate(islice(records, span.length), span.before + 1)


def _batches(location: Location, file: Any, start: int) -> Iterator[Any]:
    """A value that rows share is stored once, so the stored size says little of theirs."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    size = max(sum(group.total_byte_size for group in groups), 1)
    largest = max([1, *(group.total_byte_size for group in groups)])
    rows = min(max(_BATCH_BYTES * file.metadata.num_rows // size, 1), 4096)
    rows = min(rows, max(_FREE_BYTES // largest, _FEWEST_ROWS))
    left = _FREE_BYTES + _MOST_EXPANSION * size
    for batch in file.iter_batches(rows, range(start, len(groups)), use_threads=False):
        leaves = [leaf for column in batch.columns for leaf in _leaves(column)]
        if sum(map(len, leaves)) > _MOST_VALUES:
            raise UsageError(
                f"{location} has over {_MOST_VALUES:,} values in a few rows. Keep such lists in "
                "files, and images as the bytes of theirs."
            )
        if (left := left - sum(a.nbytes for a in leaves) + _FREE_FOR_A_ROW * len(batch)) < 0:
            raise UsageError(
                f"The rows of {location} expand to over {_MOST_EXPANSION} times its "
                f"{byte_size(size)}, because they repeat a large value. Keep that in a file, and "
                "its name in the column."
            )
        yield batch


def _leaves(array: Any) -> list[Any]:
    """Returns the plain arrays within one, with each value as often as rows have it."""
    from pyarrow import types

    if types.is_dictionary(array.type):
        return [array.dictionary_decode()]
    if types.is_struct(array.type):
        return [leaf for field in array.flatten() for leaf in _leaves(field)]
    return _leaves(array.values) if types.is_nested(array.type) else [array]


def read_parquet(location: Location, options: SourceOptions) -> Table:
    with _opened(location) as file:
        schema, groups = file.schema_arrow, range(file.num_row_groups)
        sizes = tuple(file.metadata.row_group(number).num_rows for number in groups)
    columns = tuple(name.strip() for name in schema.names)
    return Table(
        "parquet",
        str(location),
        columns,
        partial(_records, location),
        sample_of(_records(location, Span())),
        location,
        typed=True,
        row_groups=sizes or (0,),
        hidden=frozenset(name for name in columns if name.startswith("__index_level_")),
        class_names=_class_names((schema.metadata or {}).get(b"huggingface")),
    )


def _class_names(described: bytes | None) -> dict[str, tuple[str, ...]]:
    """Returns the names of each `ClassLabel`, under its column or `column.field`."""
    try:
        pending = list(json.loads(described or b"")["info"]["features"].items())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    found = {}
    while pending:
        name, feature = pending.pop()
        if isinstance(feature, list):
            pending += [(name, inner) for inner in feature]
        elif not isinstance(feature, dict):
            continue
        elif feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            found[name] = tuple(map(str, feature["names"]))
        else:
            pending += [(name if k == "feature" else f"{name}.{k}", v) for k, v in feature.items()]
    return found
