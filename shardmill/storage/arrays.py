"""Arrow arrays of Python values, made from their buffers.

`pyarrow.array` imports pandas wherever that is installed, which would add 50 MB to each decoder.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

_NUMBERS = {
    pa.int8(): np.int8,
    pa.int16(): np.int16,
    pa.int32(): np.int32,
    pa.int64(): np.int64,
    pa.float32(): np.float32,
}


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Takes numbers, booleans, text, bytes and lists of those. None is null."""
    try:
        return _array(values, kind, None)
    except TypeError:
        blank = 0 if pa.types.is_primitive(kind) else "" if kind == pa.string() else b""
        filled = [blank if value is None else value for value in values]
        return _array(filled, kind, _bits([value is not None for value in values]))


def _array(values: Sequence[Any], kind: pa.DataType, valid: pa.Buffer | None) -> pa.Array:
    """Raises `TypeError` at a None."""
    items = None
    if kind in _NUMBERS:
        buffers = [pa.py_buffer(np.array(values, _NUMBERS[kind]))]
    elif kind == pa.bool_():
        buffers = [_bits(np.array(values, np.uint8))]
    elif pa.types.is_list(kind):
        buffers = [_offsets(values)]
        items = [array_of(list(chain.from_iterable(values)), kind.value_type)]
    else:
        encoded = list(map(str.encode, values)) if kind == pa.string() else values
        buffers = [_offsets(encoded), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(kind, len(values), [valid, *buffers], children=items)


def _bits(flags: Any) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.asarray(flags, np.uint8), bitorder="little"))


def _offsets(values: Sequence[Any]) -> pa.Buffer:
    return pa.py_buffer(np.array([0, *accumulate(map(len, values))], np.int32))
