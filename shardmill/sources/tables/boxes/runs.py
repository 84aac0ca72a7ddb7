"""Masks as text in a table: pairs of a first pixel and a length, as Kaggle's contests have them."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from shardmill.imaging.runs import runs_mask
from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.tables.boxes.fields import CLASS_COLUMNS, ONE_CLASS, name_of
from shardmill.sources.tables.cells import NOT_AVAILABLE, fold, text_of
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.table import Cells, Claim, Table

_KAGGLE = "encodedpixels"
_COLUMNS = (
    _KAGGLE,
    "rle",
    "rle_mask",
    "mask_rle",
    "encoding",
    "segmentation",
    "annotation",
    "mask",
)
_RUNS = re.compile(r"\d{1,12}\s+\d{1,12}(?:\s+\d{1,12}\s+\d{1,12})*", re.ASCII)
_EMPTY = NOT_AVAILABLE | {"", "-1"}
_MOST_CLASSES = 254


def claim_runs(table: Table, options: SourceOptions) -> Claim | None:
    column = next(filter(None, (_runs_column(table, name) for name in _COLUMNS)), None)
    if column is None:
        return None
    along = options.runs_along or ("columns" if fold(column) == _KAGGLE else None)
    if along is None:
        raise Unsettled(
            f"Column {column!r} of {table.name} has masks as runs, and nothing says which way "
            "their pixels are counted.",
            [
                Choice("them from top to bottom first", {"runs_along": "columns"}),
                Choice("them from left to right first", {"runs_along": "rows"}),
                Choice("the images without masks", {"task": "classify"}),
            ],
        )
    classless = table.says_none(options.label_column)
    label = None if classless else table.named(options.label_column) or table.column(*CLASS_COLUMNS)
    reader = _RunsReader(
        column, along, label, _class_ids(table, label) if label else {ONE_CLASS: 1}
    )
    return Claim(
        frozenset(filter(None, (column, label))),
        mask=reader.mask,
        classes=LabelMap.from_ids(reader.ids, detection=True),
        detected={"masks": f"runs in {column}, along {along}"},
        heeded=frozenset({"runs_along"}),
    )


def _runs_column(table: Table, name: str) -> str | None:
    column = table.column(name)
    texts = [v.strip() for v in table.values(column or "") if isinstance(v, str)]
    texts = [text for text in texts if text.lower() not in _EMPTY]
    fit = sum(_RUNS.fullmatch(text) is not None for text in texts)
    return column if 2 * fit > len(texts) or (name == _KAGGLE and not texts) else None


def _class_ids(table: Table, label: str) -> dict[str, int]:
    """Reads the table through, since the pixels of a mask need their ids at once."""
    names = set()
    for _, record in table.records(Span()):
        with suppress(ValueError):
            names |= {name_of(record.get(label), None)} if isinstance(record, dict) else set()
        if len(names) > _MOST_CLASSES:
            raise UsageError(
                f"Column {label!r} of {table.name} has over {_MOST_CLASSES} classes, which a mask "
                "cannot hold. Choose another with --label-column, or pass --label-column none."
            )
    if all(name.isdecimal() and len(name) < 4 and int(name) < _MOST_CLASSES for name in names):
        numbers = set(map(int, names))
        if len(numbers) == len(names):  # or 1 and 01 would share an id
            return {name: int(name) + (0 in numbers) for name in names}  # 0 is the background
    return {name: number for number, name in enumerate(sorted(names), 1)}


@dataclass
class _RunsReader:
    column: str
    along: str
    label: str | None
    ids: dict[str, int]

    def mask(self, record: Cells) -> bytes:
        text = text_of(record.get(self.column))
        if text.lower() in _EMPTY:
            return runs_mask(self.along, 0, ())
        runs = list(map(int, text.split())) if _RUNS.fullmatch(text) else [0]
        if 0 in runs[::2]:
            detail = f"{text[:40]!r} is not pairs of a pixel, counted from 1, and a length"
            raise Rejected(Reason.BAD_MASK, detail)
        try:
            name = name_of(record.get(self.label), None) if self.label else ONE_CLASS
        except ValueError as error:
            raise Rejected(Reason.BAD_MASK, f"the mask cannot be read: {error}") from None
        return runs_mask(self.along, self.ids[name], runs)
