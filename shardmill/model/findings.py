"""What a validation found."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One fault. `record` counts from 0, and `offset` counts uncompressed bytes."""

    file: str
    record: int | None
    offset: int | None
    message: str

    def __str__(self) -> str:
        record = "" if self.record is None else f", record {self.record}"
        offset = "" if self.offset is None else f" at byte {self.offset}"
        return f"{self.file}{record}{offset}: {self.message}"


def listed(findings: list[Finding]) -> str:
    """Returns the first findings, each on a line of its own."""
    return "".join(f"\n  {finding}" for finding in findings[:10])


@dataclass(frozen=True)
class ValidationResult:
    """The outcome of `shardmill.validate`. It is true when nothing was found."""

    path: str
    shards: int
    records: int
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be checked

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}
