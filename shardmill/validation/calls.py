"""What TensorFlow's process is asked to do. Whoever asks can name these without importing it."""

from __future__ import annotations

from contextlib import nullcontext

from shardmill.storage import Location
from shardmill.validation.expectations import Expectations, ShardValidation
from shardmill.versions.metadata import ShardInfo


def trace(expected: Expectations) -> None:
    from shardmill.validation import shard

    shard.trace(expected)


def validate(
    file: Location,
    info: ShardInfo,
    expected: Expectations,
    validated: Location | None,
    sizes: dict[str, int],
) -> ShardValidation:
    from shardmill.validation import shard

    with file.local_copy() as path, validated.open() if validated else nullcontext() as marks:
        return shard.validate_shard(path, info, expected, marks=marks, **sizes)
