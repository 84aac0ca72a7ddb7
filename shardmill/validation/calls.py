"""What TensorFlow's process is asked to do. Whoever asks can name these without importing it."""

from __future__ import annotations

from shardmill.storage import Location
from shardmill.validation.expectations import Expectations, ShardValidation
from shardmill.versions.metadata import ShardInfo


def trace(expected: Expectations) -> None:
    from shardmill.validation import shard

    shard.trace(expected)


def validate(
    file: Location, info: ShardInfo, expected: Expectations, measure: bool, sizes: dict[str, int]
) -> ShardValidation:
    from shardmill.validation import shard

    with file.local_copy() as path:
        return shard.validate_shard(path, info, expected, measure=measure, **sizes)
