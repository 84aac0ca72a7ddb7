"""Arrow arrays to and from Python's and NumPy's values, through their buffers.

`pyarrow.array` and `to_numpy` import pandas wherever that is installed, which would add 50 MB and a
tenth of a second to each worker process.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_NUMBERS = {
    pa.from_numpy_dtype(kind): kind
    for kind in (np.int8, np.int16, np.int32, np.int64, np.uint64, np.float32, np.float64)
}
_TEXTS = (pa.string(), pa.large_string())
_LARGE = (pa.large_string(), pa.large_binary())


def array_of(values: Sequence[Any] | NDArray[Any], kind: pa.DataType) -> pa.Array:
    """Takes numbers, booleans, text, bytes and lists of those. None is null, but not for floats."""
    try:
        return _array(values, kind, None)
    except TypeError:
        blank = 0 if pa.types.is_primitive(kind) else "" if kind in _TEXTS else b""
        filled = [blank if value is None else value for value in values]
        return _array(filled, kind, _bits([value is not None for value in values]))


def numpy_of(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Takes numbers that are never null."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return np.concatenate([np.empty(0, _NUMBERS[column.type]), *map(np.from_dlpack, chunks)])


def taken(table: pa.Table, places: Sequence[int | None] | NDArray[np.intp]) -> pa.Table:
    return table.take(array_of(places, pa.int64()))


def _array(values: Any, kind: pa.DataType, valid: pa.Buffer | None) -> pa.Array:
    """Raises `TypeError` at a None."""
    items = None
    if kind in _NUMBERS:
        buffers = [pa.py_buffer(np.ascontiguousarray(values, _NUMBERS[kind]))]
    elif kind == pa.bool_():
        buffers = [_bits(values)]
    elif pa.types.is_list(kind):
        buffers = [_offsets(values, kind)]
        items = [array_of(list(chain.from_iterable(values)), kind.value_type)]
    elif kind in _TEXTS and (text := "".join(values)).isascii():
        buffers = [_offsets(values, kind), pa.py_buffer(text.encode())]
    else:
        encoded = list(map(str.encode, values)) if kind in _TEXTS else values
        buffers = [_offsets(encoded, kind), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(kind, len(values), [valid, *buffers], children=items)


def _bits(flags: Any) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.asarray(flags, np.uint8), bitorder="little"))


def _offsets(values: Sequence[Any], kind: pa.DataType) -> pa.Buffer:
    offsets = np.zeros(len(values) + 1, np.int64)
    np.fromiter(map(len, values), np.int64, len(values)).cumsum(out=offsets[1:])
    if kind not in _LARGE and offsets[-1] >= 2**31:
        raise OverflowError(f"{kind} cannot hold so much")
    return pa.py_buffer(offsets if kind in _LARGE else offsets.astype(np.int32))
