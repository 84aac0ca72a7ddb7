"""What a shard is validated against and what that shows, for callers that have no TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass, field

from shardmill.model.findings import Finding
from shardmill.model.keypoints import Keypoints
from shardmill.records.features import Schema
from shardmill.versions.metadata import Metadata, StoredImage


@dataclass(frozen=True)
class Expectations:
    """What every record of a dataset must agree with."""

    schema: Schema
    image: StoredImage | None
    class_count: int
    compression: str
    keypoints: Keypoints | None = None

    @staticmethod
    def of(stored: Metadata) -> Expectations:
        classes = len(stored.classes)
        return Expectations(
            stored.features, stored.image, classes, stored.compression, stored.keypoints
        )


@dataclass(frozen=True)
class ShardValidation:
    """What reading one shard back showed."""

    records: int
    findings: list[Finding] = field(default_factory=list)
