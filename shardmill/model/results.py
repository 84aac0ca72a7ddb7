"""What a build reports."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any


@dataclass
class JsonKeys:
    """A result whose attributes are the keys of `--json`."""

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


@dataclass
class BuildResult(JsonKeys):
    """The keys of `--json`, as attributes or as `result["written"]`.

    Attributes:
        status: `ok`, `unchanged`, `dry-run`, `failed` or `interrupted`.
        error: The message, where the build failed.
        path: The folder of the new version, or of the last one if nothing had changed.
        version: That folder's name.
        published: Whether this build made a version.
        rows: Rows of the source; `written + rejected`. Rows merged into one record count once.
        written: Records in the version.
        rejected: Lines in its `rejects.jsonl`.
        decoded: Images that this build decoded.
        reused: Records whose image came from an earlier version or an interrupted build.
        splits: Records by split.
        seconds: Wall time.
        rejections: Rejected rows by reason.
        excluded: Those whose reason is `excluded`, by the option that left them out.
        duplicates: Counts of duplicate groups, leaks and dropped copies.
        quality: Counts of poor images, by issue.
        changes: Counts of the rows that differ from the version before.
        estimate: What `--dry-run` expects.
        warnings: Every warning that was printed.
    """

    status: str = "failed"
    error: str | None = None
    path: str | None = None
    version: str | None = None
    published: bool = False
    rows: int = 0
    written: int = 0
    rejected: int = 0
    decoded: int = 0
    reused: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0
    rejections: dict[str, int] = field(default_factory=dict)
    excluded: dict[str, int] = field(default_factory=dict)
    duplicates: dict[str, int] = field(default_factory=dict)
    quality: dict[str, int] = field(default_factory=dict)
    changes: dict[str, Any] | None = None
    estimate: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
