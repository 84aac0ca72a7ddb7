"""The id of a row without a path: a hash of its content. Changing it moves rows between splits."""

from __future__ import annotations

import hashlib
from typing import Any

from shardmill.model.rows import Row
from shardmill.sources.tables.cells import to_bytes


def _cell_bytes(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    return to_bytes(cell if isinstance(cell, str) else repr(cell))


class ContentIds:
    """Names rows by all that they hold.

    Real sets of arrays hold equal images, and must come back whole. So the repeats of a row with
    an image are numbered; since they are equal in everything, their order cannot matter. Equal rows
    without an image share an id, and are rejected as repeats.
    """

    def __init__(self) -> None:
        self._seen: dict[bytes, int] = {}

    def __call__(self, row: Row) -> str:
        digest = hashlib.sha256()

        def add(data: bytes) -> None:
            digest.update(len(data).to_bytes(8, "little"))
            digest.update(data)

        for image in (row.image, row.mask):
            if isinstance(image, bytes):
                add(image)
            elif image is not None and not isinstance(image, str):
                add(repr(image.shape[:2]).encode())
                add(image.tobytes())
        add(to_bytes("\0".join((row.filename, row.split or "", row.group or "", *row.labels))))
        for name, cell in sorted(row.columns.items()):
            if cell is not None and (data := _cell_bytes(cell)):
                add(to_bytes(name))
                add(data)
        if row.objects is not None:
            add(to_bytes(row.objects.frozen_text()))
        key = digest.digest()[:16]
        if row.image is None:
            return key.hex()
        copies = self._seen[key] = self._seen.get(key, 0) + 1
        return key.hex() if copies == 1 else f"{key.hex()}-{copies}"
