"""The private folder in which one pass of a build writes, until it is published or reused."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from shardmill.storage import Location
from shardmill.storage.plain_data import read_json, to_json
from shardmill.storage.sorted_runs import SortedRun
from shardmill.versions import layout
from shardmill.versions.ledger import Ledger
from shardmill.versions.metadata import ShardFormat, ShardInfo

_PREFIX = "work-"
_FORMAT = "origin.json"


@dataclass
class Receipt:
    """Says that a shard and its index are complete, and accounts for each of its planned rows.

    Attributes:
        decoded: How many records have an image that was decoded for this shard.
        reused: How many have one from an earlier shard.
        decoded_keys: Those of the decoded rows, where `--dedupe` may drop some.
        copies: How many rows `--dedupe` left out.
        copies_sum: The sum of their keys.
        record_bytes: Of all records, uncompressed.
        longest: The bytes of the longest record.
        most_pixels: Those of the largest stored image.
        validated: The marks of the images that validation need not decode again, if there are any.
    """

    shard: ShardInfo
    decoded: int = 0
    reused: int = 0
    decoded_keys: list[SortedRun] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)
    copies: int = 0
    copies_sum: int = 0
    record_bytes: int = 0
    longest: int = 0
    most_pixels: int = 0
    validated: Location | None = None

    @property
    def rows(self) -> int:
        return self.shard.records + self.ledger.rejected + self.copies

    def metrics(self) -> dict[str, int]:
        written, rejected = self.shard.records, self.ledger.rejected + self.copies
        return {"rows_written": written, "rows_reused": self.reused, "rows_rejected": rejected}


@dataclass(frozen=True)
class WorkFolder:
    """No two passes share a folder, so a stalled build can never write over another's work."""

    folder: Location

    @staticmethod
    def start(private: Location, format: ShardFormat) -> WorkFolder:
        work = WorkFolder(private / f"{_PREFIX}{time.time_ns():020d}-{uuid.uuid4().hex[:8]}")
        (work.folder / _FORMAT).write_bytes(to_json(format, ShardFormat))
        return work

    @staticmethod
    def all_in(private: Location) -> list[WorkFolder]:
        """Returns the folders that earlier builds left, newest first."""
        names = (child.name for child in private.children() if child.name.startswith(_PREFIX))
        return [WorkFolder(private / name) for name in sorted(names, reverse=True)]

    @property
    def version_folder(self) -> Location:
        return self.folder / "version"

    def shard_file(self, shard: str) -> Location:
        return self.version_folder / layout.staged_name(shard)

    def index_file(self, shard: str) -> Location:
        return self.version_folder / layout.index_name(shard)

    def dropped_file(self, shard: str) -> Location:
        return self.folder / "dropped" / layout.stem(shard)

    def _receipt_file(self, shard: str) -> Location:
        return self.folder / "receipts" / layout.stem(shard)

    def format(self) -> ShardFormat | None:
        """Returns None if the pass ended before it said, or is another release's."""
        return read_json(self.folder / _FORMAT, ShardFormat)

    def write_receipt(self, receipt: Receipt) -> None:
        self._receipt_file(receipt.shard.name).write_bytes(to_json(receipt, Receipt))

    def receipt(self, shard: str) -> Receipt | None:
        """Returns None unless the shard is complete."""
        return read_json(self._receipt_file(shard), Receipt)

    def receipts(self) -> Iterator[Receipt]:
        """Streams the receipts of all complete shards."""
        folder = self.folder / "receipts"
        for name in sorted(child.name for child in folder.children()):
            if not name.startswith(".") and (receipt := read_json(folder / name, Receipt)):
                yield receipt
