"""The private folder in which one pass of a build writes, until it is published or reused."""

from __future__ import annotations

import dataclasses
import json
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from shardmill.records.features import ENCODED, MASK, Schema
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.metadata import ShardInfo

_PREFIX = "work-"
_ORIGIN = "origin.json"


@dataclass(frozen=True)
class Origin:
    """What a later build must know of some shards in order to take images from them."""

    pixel_recipe: str
    compression: str
    image_key: str | None
    mask_key: str | None
    full: bool = False

    @staticmethod
    def of(schema: Schema, recipe: str, compression: str, *, full: bool = False) -> Origin:
        image, mask = (schema[key].key if key in schema else None for key in (ENCODED, MASK))
        return Origin(recipe, compression, image, mask, full)


@dataclass(frozen=True)
class Receipt:
    """Says that a shard and its index are complete, and accounts for each of its planned rows.

    Attributes:
        rejections: Lines for `rejects.jsonl`.
        problems: Lines for `annotation_problems.jsonl`.
        dropped: The id and row of each copy that `--dedupe` left out.
        writer: The host and process that wrote it.
    """

    shard: ShardInfo
    decoded: int = 0
    rejections: list[dict[str, Any]] = field(default_factory=list)
    problems: list[dict[str, Any]] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    writer: str = ""

    @property
    def rows(self) -> int:
        return self.shard.records + len(self.rejections) + len(self.dropped)


@dataclass(frozen=True)
class Attempt:
    """No two passes share a folder, so a stalled build can never write over another's work."""

    folder: Location

    @staticmethod
    def start(private: Location, origin: Origin) -> Attempt:
        attempt = Attempt(private / f"{_PREFIX}{time.time_ns():020d}-{uuid.uuid4().hex[:8]}")
        (attempt.folder / _ORIGIN).write_bytes(json.dumps(dataclasses.asdict(origin)).encode())
        return attempt

    @staticmethod
    def all_in(private: Location) -> list[Attempt]:
        """Returns the attempts that earlier builds left, newest first."""
        names = (child.name for child in private.children() if child.name.startswith(_PREFIX))
        return [Attempt(private / name) for name in sorted(names, reverse=True)]

    @property
    def version_folder(self) -> Location:
        return self.folder / "version"

    @property
    def runner_folder(self) -> Location:
        """Where Beam's own `WriteToTFRecord` writes, with `--sharding runner`."""
        return self.folder / "runner"

    @property
    def plans_folder(self) -> Location:
        return self.folder / "plans"

    def shard_file(self, shard: str) -> Location:
        return self.version_folder / layout.staged_name(shard)

    def index_file(self, shard: str) -> Location:
        return self.version_folder / layout.index_name(shard)

    def plan_file(self, shard: str) -> Location:
        return self.plans_folder / layout.stem(shard)

    def dropped_file(self, shard: str) -> Location:
        return self.folder / "dropped" / layout.stem(shard)

    def verdict_file(self, shard: str) -> Location:
        return self.folder / "verdicts" / layout.stem(shard)

    def _receipt_file(self, shard: str) -> Location:
        return self.folder / "receipts" / layout.stem(shard)

    def origin(self) -> Origin | None:
        """Returns None if the attempt ended before it said, or is another release's."""
        try:
            return Origin(**json.loads((self.folder / _ORIGIN).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write_receipt(self, receipt: Receipt) -> None:
        stored = vars(receipt) | {"shard": dataclasses.asdict(receipt.shard)}
        self._receipt_file(receipt.shard.name).write_bytes(json.dumps(stored).encode())

    def receipt(self, shard: str) -> Receipt | None:
        """Returns None unless the shard is complete."""
        return _read_receipt(self._receipt_file(shard))

    def receipts(self, but: Iterable[str] = ()) -> Iterator[Receipt]:
        """Streams the receipts of all complete shards, `but` those named."""
        folder = self.folder / "receipts"
        for name in sorted({c.name for c in folder.children()} - set(map(layout.stem, but))):
            if not name.startswith(".") and (receipt := _read_receipt(folder / name)):
                yield receipt


def _read_receipt(file: Location) -> Receipt | None:
    try:
        stored = json.loads(file.read_bytes())
        return Receipt(**stored | {"shard": ShardInfo(**stored["shard"])})
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return None
