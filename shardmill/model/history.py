"""What `history`, `rollback` and `purge` report. The attributes are the keys of `--json`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.results import JsonKeys


@dataclass
class VersionSummary(JsonKeys):
    """One version.

    Attributes:
        changes: As in `dataset.json`: the counts of rows that differ from the version before.
        options_changed: The `old` and `new` value of each option that differs from that of the
            version listed before it.
        restored_from: The version that a rollback copied.
        purged: How many `rows` purges have removed from it, and when the last was (`at`).
        error: Why its `dataset.json` cannot be read.
    """

    version: str
    path: str
    created: str = ""
    rows: int = 0
    written: int = 0
    rejected: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    classes: int = 0
    bytes: int = 0
    changes: dict[str, Any] | None = None
    options_changed: dict[str, dict[str, Any]] = field(default_factory=dict)
    restored_from: str | None = None
    purged: dict[str, Any] | None = None
    error: str | None = None


@dataclass
class History(JsonKeys):
    """The `versions` of an OUTPUT, oldest first. It can be indexed and iterated like that list."""

    path: str
    versions: list[VersionSummary]
    warnings: list[str]

    def __iter__(self) -> Iterator[VersionSummary]:
        return iter(self.versions)

    def __len__(self) -> int:
        return len(self.versions)

    def __getitem__(self, key: int | slice | str) -> Any:
        return vars(self)[key] if isinstance(key, str) else self.versions[key]


@dataclass
class RollbackResult(JsonKeys):
    """`status` is `ok`, or `unchanged` where the newest version had that content already."""

    status: str
    path: str
    version: str
    restored_from: str
    published: bool
    written: int
    changes: dict[str, Any] | None
    warnings: list[str]


@dataclass
class PurgeResult(JsonKeys):
    """What a purge has removed, or would.

    Attributes:
        status: `ok`; `dry-run` without `yes`; or `unchanged` where there was nothing to do.
        rows: How many ids were found in some version.
        versions: How many records go from each version.
        ids: The first 1,000 of the ids that were found.
        unknown: The first 1,000 that no version has. Later builds leave them out all the same.
        copies: The first 1,000 other ids whose image is that of a purged row, or a near copy.
        removed: Folders that hold no version, and go whole.
    """

    status: str
    path: str
    rows: int = 0
    versions: dict[str, int] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
