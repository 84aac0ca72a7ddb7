"""The columns of several sources. Each reads its own cells, and they agree on what is stored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.records.features import Arity, DType
from shardmill.sources.several import COLUMN, DISPLACED, source_of
from shardmill.sources.tables.columns import ColumnSurvey, ColumnTypes

_WIDENING: tuple[DType, ...] = ("int64", "float", "bytes")


class MergedColumnTypes(ColumnTypes):
    """Takes the survey and the options of each source, by its name."""

    def __init__(self, sources: Mapping[str, tuple[ColumnSurvey, SourceOptions]]) -> None:
        super().__init__(ColumnSurvey(), SourceOptions())
        self._sources = {name: ColumnTypes(*own) for name, own in sources.items()}
        for name, own in self._sources.items():
            self.notes += [f"{name}: {note}" for note in own.notes]
            if DISPLACED + COLUMN in own.types:
                self.notes.append(f"{name}: Its own column {COLUMN} is {DISPLACED + COLUMN}.")
            self.warnings += [f"{name}: {warning}" for warning in own.warnings]
        for column in sorted({column for own in self._sources.values() for column in own.types}):
            having = {n: own for n, own in self._sources.items() if column in own.types}
            filled = {n: o for n, o in having.items() if sources[n][0].columns[column].filled}
            dtypes = {name: own.types[column][0] for name, own in (filled or having).items()}
            dtype = max(dtypes.values(), key=_WIDENING.index)
            if len(set(dtypes.values())) > 1:
                self.warnings.append(
                    f"Column {column!r} is {listing(f'{d} in {n}' for n, d in dtypes.items())}, so "
                    f"it is stored as {dtype}. Confirm that with --column-type {column}={dtype}."
                )
            self.types[column] = dtype, self._arity(column)
            for own in having.values():
                own.store_as(column, dtype)

    def _arity(self, column: str) -> Arity:
        arities = {own.types.get(column, ("", "optional"))[1] for own in self._sources.values()}
        return "list" if "list" in arities else "optional" if "optional" in arities else "scalar"

    def convert(self, columns: Mapping[str, Any]) -> dict[str, list[Any]]:
        return self._sources[source_of(columns)].convert(columns)
