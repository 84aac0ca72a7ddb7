"""What becomes of rows that share an id. The outcome does not depend on their order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from shardmill.imaging.runs import is_runs, joined_runs
from shardmill.model.annotations import MOST_BOXES, Box, Fault, Objects, Problem
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.model.text import listing
from shardmill.sources.paths.fingerprints import identity


class Merger:
    """Joins a row for each box, label or caption into one, and rejects repeats and conflicts.

    `varying_columns` collects the columns that differ between joined rows: no record can hold them.
    """

    def __init__(self, *, boxes: bool, labels: bool) -> None:
        self._boxes = boxes
        self._labels = labels
        self.varying_columns: set[str] = set()

    def merge(self, rows: list[Row]) -> Iterator[Row | Rejection | Problem]:
        """Yields at most one row."""
        rows = sorted(rows, key=attrgetter("row"))
        shares, rows = [_share(row) for row in rows], _with_shares_joined(rows)
        if conflict := self._conflict(rows):
            reason, what = conflict
            detail = f"rows {listing(str(row.row) for row in rows)} give {what}"
            yield from (Rejection(row.id, row.row, reason, detail) for row in rows)
            return
        first = rows[0]
        varying = set().union(*(_differing_columns(first, row) for row in rows[1:]))
        self.varying_columns |= varying
        columns = {name: cell for name, cell in first.columns.items() if name not in varying}
        # Spellings of one path may differ in their file name; any fixed choice will do.
        merged = replace(first, filename=min(row.filename for row in rows), columns=columns)
        if self._boxes:
            yield from _join_boxes(merged, rows)
            return
        first_with: dict[tuple[frozenset[str], str], Row] = {}
        for row, share in zip(rows, shares, strict=True):
            original = first_with.setdefault((frozenset(row.labels), share), row)
            if original is not row:
                yield Rejection(row.id, row.row, Reason.REPEATED_ROW, f"repeats row {original.row}")
        yield replace(merged, labels=tuple(sorted({name for row in rows for name in row.labels})))

    def _conflict(self, rows: list[Row]) -> tuple[Reason, str] | None:
        if self._boxes and sum(len(row.objects.boxes) for row in rows if row.objects) > MOST_BOXES:
            return Reason.BAD_ANNOTATION, f"over {MOST_BOXES:,} objects, which is the limit"
        labels = {", ".join(sorted(row.labels)) for row in rows}
        if len(labels) > 1 and not self._labels:
            return Reason.LABEL_CONFLICT, "the labels " + " and ".join(map(repr, sorted(labels)))
        differing = {
            "splits": len({row.split for row in rows}) > 1,
            "images": len({identity(row.image) for row in rows}) > 1,
            "masks": len({identity(row.mask) for row in rows}) > 1,
            "groups": len({row.group for row in rows}) > 1,
            "boxes": not self._boxes and len({row.objects for row in rows}) > 1,
        }
        what = [name for name, differs in differing.items() if differs]
        if not (self._boxes or self._labels or is_runs(rows[0].mask)):
            columns = set().union(*(_differing_columns(rows[0], row) for row in rows[1:]))
            what += [f"values of {name!r}" for name in sorted(columns)]
        return (Reason.ROW_CONFLICT, "different " + " and ".join(what)) if what else None


def _share(row: Row) -> str:
    """Returns, as text, what the row adds to its image's lists of captions or runs of pixels."""
    cells = sorted((name, cell) for name, cell in row.columns.items() if type(cell) is tuple)
    return repr((cells, row.mask if is_runs(row.mask) else None))


def _with_shares_joined(rows: list[Row]) -> list[Row]:
    """Gives each row the whole of those lists, in an order that is not that of the rows."""
    distinct = [row for _, row in sorted({_share(row): row for row in rows}.items())]
    names = {name for row in rows for name, cell in row.columns.items() if type(cell) is tuple}
    lists = {n: tuple(item for row in distinct for item in row.columns.get(n, ())) for n in names}
    runs = [row.mask for row in distinct if isinstance(row.mask, bytes) and is_runs(row.mask)]
    if not (lists or runs):
        return rows
    mask = joined_runs(runs) if runs else None
    return [replace(row, columns={**row.columns, **lists}, mask=mask or row.mask) for row in rows]


def _differing_columns(one: Row, other: Row) -> set[str]:
    # By their text, because NaN does not equal itself and arrays do not compare to one truth.
    names = {*one.columns, *other.columns}
    return {name for name in names if repr(one.columns.get(name)) != repr(other.columns.get(name))}


def _join_boxes(merged: Row, rows: list[Row]) -> Iterator[Row | Problem]:
    boxes: dict[Box, int] = {}
    sizes = set()
    for row in rows:
        objects = row.objects or Objects()
        sizes.add(objects.stated_size)
        for box in objects.boxes:
            if box in boxes:
                yield Problem(row.id, Fault.REPEATED, f"row {row.row} repeats row {boxes[box]}")
            boxes.setdefault(box, row.row)
    stated = sorted(size for size in sizes if size is not None)
    if len(stated) > 1:
        given = " and ".join(f"{width}x{height}" for width, height in stated)
        yield Problem(merged.id, Fault.SIZE_MISMATCH, f"its rows state {given}; none is relied on")
    size = stated[0] if len(stated) == 1 else None
    yield replace(merged, objects=Objects(tuple(sorted(boxes, key=Box.frozen_text)), size))
