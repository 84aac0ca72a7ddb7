"""The formats of an export."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardmill.inspecting.exporting import arrayrecord, parquet, webdataset
from shardmill.inspecting.exporting.cells import CellMaker


@dataclass(frozen=True)
class ExportFormat:
    """How a shard becomes one file.

    Attributes:
        suffix: Of that file's name.
        items: Turns serialized records into what the file holds, given the shard's name.
        write: Writes items to a path.
        read: Yields them again, through the library that readers use.
        check: Raises `UsageError` if a library is missing.
        beside: Returns other files by name, given the files of each split and their digest.
        has_cells: Whether records are taken apart into columns.
    """

    suffix: str
    items: Callable[[Iterable[bytes], CellMaker, str], Iterator[Any]]
    write: Callable[[str, Iterable[Any], CellMaker], None]
    read: Callable[[str], Iterator[Any]]
    check: Callable[[], object] = int
    beside: Callable[[Mapping[str, Sequence[str]], str], dict[str, bytes]] = lambda *_: {}
    has_cells: bool = True


FORMATS = {
    "parquet": ExportFormat(
        ".parquet", parquet.items, parquet.write, parquet.read, beside=parquet.card
    ),
    "webdataset": ExportFormat(".tar", webdataset.items, webdataset.write, webdataset.read),
    "arrayrecord": ExportFormat(
        ".array_record",
        arrayrecord.items,
        arrayrecord.write,
        arrayrecord.read,
        check=arrayrecord.library,
        has_cells=False,
    ),
}
