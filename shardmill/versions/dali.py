"""Offset files for NVIDIA DALI and the PyTorch `tfrecord` package."""

from __future__ import annotations

from functools import partial

from shardmill.processes.workers import Workers, dealt, report_progress
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.version import Version


def write_dali_index(version: Version, workers: Workers) -> None:
    """Writes a file for each shard, with a line of "offset length" for each record.

    The length includes the framing, as that of DALI's `tfrecord2idx` does. No shard is read.
    """
    names, rows = [shard.name for shard in version.metadata.shards], version.metadata.written
    parts = dealt(names, workers.parts_for(rows, 1_000_000))
    workers.map("Writing offsets", partial(write_offsets, version.folder), parts, rows)


def write_offsets(folder: Location, shards: list[str]) -> int:
    for shard in shards:
        table = read_table(folder / layout.index_name(shard), ["offset", "length"])
        places = zip(table["offset"].to_pylist(), table["length"].to_pylist(), strict=True)
        lines = "".join(f"{offset} {length}\n" for offset, length in places)
        (folder / layout.dali_name(shard)).write_bytes(lines.encode())
        report_progress(len(table))
    return len(shards)
