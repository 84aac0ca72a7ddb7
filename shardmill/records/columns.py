"""Rows as Arrow columns, and back, with every value exactly as it was.

A source's cells have no type yet, a box's corner may be 3 or 3.0, and a file's name may not be
UTF-8, and all of that feeds hashes. So a column is a struct with a field for each kind of value
that it holds, which is usually one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.model.annotations import Box, Objects, Polygons, Runs
from shardmill.model.rows import Extent, Row
from shardmill.storage.arrays import array_of

_PLAIN = {
    str: pa.large_string(),
    bytes: pa.large_binary(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
}
_RECORDS = {kind.__name__: kind for kind in (Box, Extent, Objects, Polygons, Runs)}


def to_table(rows: Sequence[Row]) -> pa.Table:
    return pa.table(_field_columns(Row, rows))


def to_rows(table: pa.Table) -> list[Row]:
    """Returns the rows of a table, which may have other columns too."""
    columns = (chain.from_iterable(map(_values, table[f.name].chunks)) for f in fields(Row))
    return list(map(Row, *columns))


def _field_columns(kind: Any, values: Sequence[Any]) -> dict[str, pa.Array]:
    return {f.name: _column(list(map(attrgetter(f.name), values))) for f in fields(kind)}


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    arrays = {}
    for kind in kinds - {NoneType}:
        if len(kinds) == 1:
            name, array = _of_one_kind(kind, values)
        else:
            own = np.array([type(value) is kind for value in values])
            name, array = _of_one_kind(kind, [value for value in values if type(value) is kind])
            array = array.take(pa.array(own.cumsum() - 1, mask=~own))
        arrays[name] = array
    return _struct(arrays) if arrays else _nothing(len(values))


def _nothing(length: int) -> pa.Array:
    """Not Arrow's null type, which a cast gives a wrong length where it lies in a list."""
    return pa.nulls(length, pa.struct([]))


def _struct(arrays: dict[str, pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(list(arrays.values()), list(arrays))


def _of_one_kind(kind: type[Any], values: list[Any]) -> tuple[str, pa.Array]:
    if kind in _PLAIN:
        try:
            return kind.__name__, array_of(values, _PLAIN[kind])
        except UnicodeEncodeError:
            return "surrogates", _column([text.encode(errors="surrogatepass") for text in values])
        except OverflowError:
            return "long", _column(list(map(hex, values)))
    if kind in (list, tuple):
        offsets = [0, *accumulate(map(len, values))]
        items = _column(list(chain.from_iterable(values)))
        return kind.__name__, pa.LargeListArray.from_arrays(array_of(offsets, pa.int64()), items)
    if kind is dict:  # a key without a value is left out
        names = sorted({name for value in values for name in value})
        cells = {_field_name(n): _column([value.get(n) for value in values]) for n in names}
        return "dict", _struct({"": _nothing(len(values)), **cells})
    if issubclass(kind, np.ndarray):
        return "ndarray", _column([(a.dtype.str, a.tobytes(), *a.shape) for a in values])
    if kind.__name__ in _RECORDS:
        return kind.__name__, _struct(_field_columns(kind, values))
    raise TypeError(f"a row cannot hold a {kind.__name__}")


def _field_name(name: str) -> str:
    return ":" + name.encode("unicode_escape").decode()


def _values(column: pa.Array) -> list[Any]:
    values: list[Any] = [None] * len(column)
    for field, array in zip(column.type, column.flatten(), strict=True) if _has(column) else ():
        if not array.null_count:
            return _values_of_kind(field.name, array)
        if _has(array):
            places = np.flatnonzero(np.from_dlpack(array.is_valid().cast(pa.uint8()))).tolist()
            for at, value in zip(
                places, _values_of_kind(field.name, array.drop_null()), strict=True
            ):
                values[at] = value
    return values


def _has(array: pa.Array) -> bool:
    return bool(array.null_count < len(array))


def _values_of_kind(name: str, array: pa.Array) -> list[Any]:
    match name:
        case "surrogates":
            return [data.decode(errors="surrogatepass") for data in _values(array)]
        case "long":
            return [int(digits, 16) for digits in _values(array)]
        case "list" | "tuple":
            # Its own `flatten` imports pyarrow.compute, which a decoder has no other use for.
            offsets = array.offsets.to_pylist()
            items = _values(array.values[offsets[0] : offsets[-1]])
            spans = pairwise([offset - offsets[0] for offset in offsets])
            held = tuple(items) if name == "tuple" else items
            return [held[start:stop] for start, stop in spans]
        case "dict":
            present = [
                (f.name, a) for f, a in zip(array.type, array.flatten(), strict=True) if _has(a)
            ]
            if not present:
                return [{} for _ in range(len(array))]
            names = [field[1:].encode().decode("unicode_escape") for field, _ in present]
            cells = zip(*(_values(a) for _, a in present), strict=True)
            return [
                {key: cell for key, cell in zip(names, row, strict=True) if cell is not None}
                for row in cells
            ]
        case "ndarray":
            return [
                np.frombuffer(data, dtype).reshape(shape).copy()
                for dtype, data, *shape in _values(array)
            ]
        case _ if name in _RECORDS:
            kind = _RECORDS[name]
            return list(map(kind, *(_values(array.field(f.name)) for f in fields(kind))))
    values: list[Any] = array.to_pylist()
    return values
