"""What a shard is validated against and what that shows, for callers that have no TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Iterable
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
    """What reading one shard back showed. The sums are of decoded pixels, for each channel."""

    records: int
    findings: list[Finding] = field(default_factory=list)
    pixels: int = 0
    sums: list[float] = field(default_factory=list)
    squares: list[float] = field(default_factory=list)


def mean_and_std(shards: Iterable[ShardValidation]) -> tuple[list[float], list[float]] | None:
    """Returns the statistics of all measured pixels, from 0 to 255; None if there are none."""
    measured = [shard for shard in shards if shard.pixels]
    pixels = sum(shard.pixels for shard in measured)
    if not pixels:
        return None
    means = [math.fsum(s) / pixels for s in zip(*(v.sums for v in measured), strict=True)]
    squares = [math.fsum(s) / pixels for s in zip(*(v.squares for v in measured), strict=True)]
    stds = [
        math.sqrt(max(0, square - mean**2)) for mean, square in zip(means, squares, strict=True)
    ]
    return [round(mean, 3) for mean in means], [round(std, 3) for std in stds]
