"""Tar files in which the members of a record share a name, as WebDataset reads them."""

from __future__ import annotations

import base64
import io
import json
import math
import tarfile
from collections.abc import Iterable, Iterator
from typing import Any

from shardmill.inspecting.exporting.cells import CellMaker
from shardmill.inspecting.record import as_written
from shardmill.records.example import parse_example

Member = tuple[str, bytes]


def items(records: Iterable[bytes], cells: CellMaker, name: str) -> Iterator[Member]:
    suffixes = {"image": cells.image_suffix, "mask": "mask.png"}
    pictures = [column.name for column in cells.columns if column.kind == "image"]
    has_class = cells.metadata.features.label_kind == "class"
    for number, record in enumerate(records):
        # An id cannot be the key: a reader ends the key at the first dot.
        row, key = cells(parse_example(record)), f"{name}-{number:07d}"
        for picture in pictures:
            yield f"{key}.{suffixes[picture]}", row.pop(picture)
        if has_class:
            yield f"{key}.cls", b"%d" % row["label"]
        plain = {column: _in_json(value) for column, value in row.items()}
        yield f"{key}.json", json.dumps(plain, ensure_ascii=False).encode()


def write(path: str, members: Iterable[Member], cells: CellMaker) -> None:
    with tarfile.open(path, "w") as archive:
        for name, data in members:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))


def read(path: str) -> Iterator[Member]:
    with tarfile.open(path, "r:") as archive:
        for member in archive:
            yield member.name, (archive.extractfile(member) or io.BytesIO()).read()


def _in_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_json(item) for item in value]
    if isinstance(value, float):
        return as_written(value) if math.isfinite(value) else None
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
