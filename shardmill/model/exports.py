"""What an export reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

EXPORT_FORMATS = ("parquet", "webdataset", "arrayrecord")


@dataclass(frozen=True)
class ExportResult:
    """The keys of `shardmill export --json`.

    Attributes:
        path: The folder that was written.
        format: One of `EXPORT_FORMATS`.
        source: The folder of the version that was exported.
        records: How many were written and read back.
        splits: Records by split.
        files: The names of each split's files, in the order of its records.
    """

    path: str
    format: str
    source: str
    records: int
    splits: dict[str, int]
    files: dict[str, list[str]]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
