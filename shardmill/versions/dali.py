"""Offset files for NVIDIA DALI and the PyTorch `tfrecord` package."""

from __future__ import annotations

from shardmill.model.errors import UsageError
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.version import Version


def write_dali_index(version: Version) -> None:
    """Writes a file for each shard, with a line of "offset length" for each record.

    The length includes the framing, as that of DALI's `tfrecord2idx` does. No shard is read.
    """
    if version.metadata.compression != "none":
        raise UsageError("--dali-index needs uncompressed shards. Drop --compression gzip.")
    for shard in version.metadata.shards:
        table = read_table(version.index_file(shard), ["offset", "length"])
        places = zip(table["offset"].to_pylist(), table["length"].to_pylist(), strict=True)
        lines = "".join(f"{offset} {length}\n" for offset, length in places)
        (version.folder / layout.dali_name(shard.name)).write_bytes(lines.encode())
