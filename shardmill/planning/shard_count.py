"""How many shards a split gets."""

from __future__ import annotations

import math
from dataclasses import dataclass

from shardmill.model.rows import Extent, Row
from shardmill.model.summaries import Summary
from shardmill.options import ImageOptions, ShardOptions
from shardmill.records.planned import column_bytes

DEFAULT_SHARD_MB = 128
_MOST_SHARDS = 65_536
_TOLERANCE = 3  # times their estimate that records may take before their real size counts
_OTHER_FEATURES = 400  # bytes in a record beside its image
# Typical of photos: stored bytes for each 8-bit sample, and for each byte of a JPEG source.
_BYTES_PER_SAMPLE = {"jpeg": 0.1, "png": 0.55, "raw": 1.0}
_BYTES_PER_SOURCE_BYTE = {"jpeg": 1.0, "png": 4.0, "raw": 8.0}


@dataclass
class SplitSize(Summary):
    """A split's planned rows, with the bytes of their source files, arrays and other columns.

    `stored` of them have a record already, and those take `stored_bytes` uncompressed.
    """

    rows: int = 0
    file_bytes: int = 0
    array_bytes: int = 0
    column_bytes: int = 0
    stored: int = 0
    stored_bytes: int = 0

    def add(self, rows: list[Row]) -> None:
        in_files = sum([row.size for row in rows if isinstance(row.image, str | bytes | Extent)])
        self.rows += len(rows)
        self.file_bytes += in_files
        self.array_bytes += sum([row.size for row in rows]) - in_files
        self.column_bytes += sum([column_bytes(row) for row in rows if row.columns])

    def estimated_bytes(self, image: ImageOptions) -> float:
        encoding = str(image.encoding)
        if image.target is not None and self.file_bytes + self.array_bytes:
            samples = self.rows * math.prod(image.target) * image.channels
            pixels = samples * _BYTES_PER_SAMPLE[encoding]
        else:
            pixels = self.file_bytes * _BYTES_PER_SOURCE_BYTE[encoding]
            pixels += self.array_bytes * _BYTES_PER_SAMPLE[encoding]
        return pixels + self.column_bytes + self.rows * _OTHER_FEATURES


def shard_count(size: SplitSize, image: ImageOptions, options: ShardOptions) -> int:
    """Returns `--shards`, else the nearest power of two, which seldom changes as data grows.

    A file's size says little of its pixels, so real records overrule an estimate that is far off.
    """
    if options.shards is not None:
        return options.shards
    estimated, real = (
        size.estimated_bytes(image),
        size.stored_bytes * size.rows / (size.stored or 1),
    )
    expected = real if real > _TOLERANCE * estimated else estimated
    wanted = expected / ((options.shard_mb or DEFAULT_SHARD_MB) * 1e6)
    wanted = max(1, min(wanted, size.rows, _MOST_SHARDS))
    return 1 << round(math.log2(wanted))
