"""The types of a manifest's other columns, each decided from the whole column."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rows import Row
from shardmill.model.summaries import Summary
from shardmill.options.source import SourceOptions
from shardmill.records.features import Arity, DType
from shardmill.sources.tables import cells
from shardmill.sources.tables.evidence import FEW, PLAIN_NUMBER, CellKind, ColumnEvidence, Reading

_REMEMBERED = 2048  # distinct cells of a column that are not looked at twice


@dataclass(frozen=True)
class _Converter:
    dtype: DType
    comma: bool = False
    written_lists: bool = False

    def __call__(self, value: Any) -> list[Any] | None:
        if isinstance(value, str):
            text = value.strip()
            if not text:
                return None
            if self.dtype == "bytes" and not self.written_lists:
                return [cells.to_bytes(value)]
            if text.lower() in cells.NOT_AVAILABLE:
                return None
            if text.isdigit() or (
                self.dtype == "float" and PLAIN_NUMBER.fullmatch(text) and not self.comma
            ):
                return [float(text) if self.dtype == "float" else int(text)]
            value = cells.written_list(text) if self.written_lists else text
        if value is None or value == b"":
            return None
        return list(map(self._one, value if type(value) in (list, tuple) else [value]))

    def _one(self, value: Any) -> int | float | bytes:
        if self.dtype == "bytes":
            if isinstance(value, bytes):
                return value
            return cells.to_bytes(value if isinstance(value, str) else json.dumps(value))
        if isinstance(value, str | bytes):
            text = cells.text_of(value)
            value = cells.number(text, comma=self.comma)
            if value is None:
                value = cells.TRUTH[text.lower()]
        return int(value) if self.dtype == "int64" else float(value)


@dataclass
class ColumnSurvey(Summary):
    """What some rows show about the types of their columns."""

    rows: int = 0
    columns: dict[str, ColumnEvidence] = field(default_factory=dict)

    def observe(self, row: Row, options: SourceOptions) -> None:
        self.rows += 1
        for name, value in row.columns.items():
            column = self.columns.get(name)
            if column is None:
                given: dict[str, Any] = {cells.fold(k): v for k, v in options.column_type}
                marks = [options.decimal_mark] if options.decimal_mark else ["point", "comma"]
                readings = [Reading(mark == "comma", given.get(cells.fold(name))) for mark in marks]
                column = self.columns[name] = ColumnEvidence(readings)
            if type(value) is str:
                if not value or value.isspace():
                    continue
                if not column.is_text and value not in column.seen:
                    column.see(value, row.row)
                    if len(column.seen) < _REMEMBERED and len(value) < 100:
                        column.seen.add(value)
            elif value is None or value == b"":
                continue
            elif not column.is_text or type(value) in (list, tuple):
                column.see(value, row.row)
            column.filled += 1


class ColumnTypes:
    """Each column's type, from the survey of all rows. It is small, and can be pickled.

    Raises:
        UsageError: A `--column-type` cannot hold its column.
    """

    def __init__(self, survey: ColumnSurvey, options: SourceOptions) -> None:
        self.types: dict[str, tuple[DType, Arity]] = {}
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._decimal_mark = options.decimal_mark
        self._converters: dict[str, _Converter] = {}
        # A column that can be read in only one notation tells which the whole file uses.
        proven = {
            column.fitting()[0].comma
            for column in survey.columns.values()
            if len(column.fitting()) == 1
            and not all(reading.fits for reading in column.readings)
            and (column.has_commas or column.has_points)
        }
        for name, column in sorted(survey.columns.items()):
            converter = self._converters[name] = self._decide(name, column, proven)
            skips = column.has_not_available and converter.dtype != "bytes"
            if skips:
                self.notes.append(f"In column {name!r}, cells such as NA count as empty.")
            if column.has_lists or converter.written_lists:
                self.types[name] = converter.dtype, "list"
            else:
                gaps = skips or column.filled < survey.rows
                self.types[name] = converter.dtype, "optional" if gaps else "scalar"

    def _decide(self, name: str, column: ColumnEvidence, proven: set[bool]) -> _Converter:
        lists = column.has_written_lists and not column.has_scalars
        fitting = column.fitting(among_commas=proven == {True})
        if column.forced == "bytes":
            return _Converter("bytes")
        if column.forced and not fitting:
            misfits = [reading.misfit for reading in column.readings if reading.misfit]
            row, value = max(misfits) if column.has_commas else misfits[0]
            raise UsageError(
                f"--column-type {name}={column.forced} cannot hold {value!r}, in row {row:,}. "
                "Correct the cell, or store the column as bytes."
            )
        if column.forced and column.has_written_lists and not lists:
            raise UsageError(
                f"--column-type {name}={column.forced}: the column mixes lists with single "
                "values. Put every value in [], or store the column as bytes."
            )
        if not fitting and column.has_numbers and 0 < len(column.odd) <= FEW:
            odd = ", ".join(repr(value[:40]) for value in sorted(column.odd))
            self.warnings.append(
                f"Column {name!r} is stored as text, because among its numbers it has {odd}. "
                f"Correct or empty those cells, or confirm with --column-type {name}=bytes."
            )
        if not fitting or (column.has_written_lists and not lists):
            return _Converter("bytes", written_lists=lists)
        if len(fitting) == 2 and len(proven) != 1:
            problem = (
                f"In column {name!r}, a number such as 1,234 may have a decimal comma or a comma "
                "between thousands. Say which with --decimal-mark comma or --decimal-mark point."
            )
            if column.forced:
                raise UsageError(problem)
            self.warnings.append(f"{problem} It is stored as text.")
            return _Converter("bytes")
        reading = fitting[True in proven] if len(fitting) == 2 else fitting[0]
        if not column.forced and (not reading.kinds or {CellKind.TRUTH} < reading.kinds):
            return _Converter("bytes", written_lists=lists)
        dtype = column.forced or ("float" if CellKind.FLOAT in reading.kinds else "int64")
        self._remark(name, column, reading, dtype, proven)
        return _Converter(dtype, reading.comma, lists)

    def _remark(
        self, name: str, column: ColumnEvidence, reading: Reading, dtype: DType, proven: set[bool]
    ) -> None:
        if dtype == "float" and reading.lossy:
            self.warnings.append(
                f"Column {name!r} loses digits as float32, the only float that TFRecords have: "
                f"{reading.lossy!r} becomes {ctypes.c_float(reading.lossy).value:.9g}. "
                f"To keep them, store it as text with --column-type {name}=bytes."
            )
        if self._decimal_mark:
            return
        if True in proven and column.has_points and all(r.fits for r in column.readings):
            meaning = "1234, as" if reading.comma else "a fraction, though"
            self.warnings.append(
                f"In column {name!r}, 1.234 is read as {meaning} other columns have decimal "
                "commas. Confirm or correct that with --decimal-mark comma or --decimal-mark point."
            )
        elif reading.comma:
            self.notes.append(f"Column {name!r} is read with decimal commas.")

    def store_as(self, name: str, dtype: DType) -> None:
        """Has a column converted to a type that holds more than its own."""
        self._converters[name] = replace(self._converters[name], dtype=dtype)

    def convert(self, columns: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Returns an observed row's cells as ints, floats or bytes. Empty cells are left out."""
        return {
            name: values
            for name, value in columns.items()
            if (values := self._converters[name](value)) is not None
        }
