"""The id of a row without a path: a hash of its content. Changing it moves rows between splits."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import Any

from shardmill.model.rows import Extent, Row
from shardmill.sources.tables.cells import to_bytes


def _cell_bytes(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    return to_bytes(cell if isinstance(cell, str) else repr(cell))


def content_id(row: Row) -> str:
    """Names a row by all that it holds."""
    pieces = []
    for image in (row.image, row.mask):
        if isinstance(image, bytes):
            pieces.append(image)
        elif image is not None and not isinstance(image, str | Extent):
            pieces += repr(image.shape[:2]).encode(), image.tobytes()
    names = row.filename, row.split or "", row.group or "", *row.labels
    pieces.append(to_bytes("\0".join(names)))
    for name, cell in sorted(row.columns.items()):
        if cell is not None and (data := _cell_bytes(cell)):
            pieces += to_bytes(name), data
    if row.objects is not None:
        pieces.append(to_bytes(row.objects.frozen_text()))
    digest = hashlib.sha256()
    for data in pieces:
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]


def numbered(row: Row, n: int) -> Row:
    """Returns the `n`-th of the rows that share an id and have `keeps_repeats`, from the second.

    Real sets of arrays hold equal images, and must come back whole. Equal rows without an image
    are rejected as repeats.
    """
    name = f"{row.id}-{n}"
    return replace(row, id=name, filename=name if row.filename == row.id else row.filename)
