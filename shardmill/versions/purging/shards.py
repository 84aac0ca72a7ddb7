"""Writing a shard and its index again, without the purged rows. No image is decoded."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.model.errors import DataError
from shardmill.model.summaries import Summary
from shardmill.processes.workers import report_progress
from shardmill.records.framing import frame
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.index import as_table, read_table, write_parquet
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.purged_ids import PurgedIds
from shardmill.versions.remade_index import remade_entries, stored_records
from shardmill.versions.version import Version

_GZIP = 16 + zlib.MAX_WBITS


class ShardJob(NamedTuple):
    version: Version
    purged: PurgedIds
    target: Location


@dataclass
class Rewritten(Summary):
    """The new files in the job's `target`.

    Attributes:
        shards: Those that lost records.
        remade: The names of those whose index was damaged, and was made from their records.
        removed: The ids of the records that went.
        faults: What kept a shard from being purged.
    """

    shards: list[ShardInfo] = field(default_factory=list)
    remade: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def index_of(version: Version, shard: ShardInfo) -> tuple[pa.Table, bool]:
    """Returns a shard's entries, and whether they had to be made from its records."""
    with suppress(DataError):
        table = read_table(version.index_file(shard))
        if len(table) == shard.records and {"id", "offset", "length"} <= {*table.column_names}:
            return table, False
    entries = remade_entries(version.shard_file(shard.name), shard, version.metadata)
    return as_table(list(entries)), True


def without(table: pa.Table, purged: PurgedIds) -> pa.Table:
    stays = [row_id not in purged for row_id in table["id"].to_pylist()]
    return table.filter(pa.array(stays, pa.bool_()))


def purge_shards(job: ShardJob, shards: list[ShardInfo]) -> Rewritten:
    done = Rewritten()
    for shard in shards:
        try:
            _purge_shard(job, shard, done)
        except DataError as damage:
            done.faults.append(str(damage))
    return done


def _purge_shard(job: ShardJob, shard: ShardInfo, done: Rewritten) -> None:
    entries, is_remade = index_of(job.version, shard)
    left = without(entries, job.purged)
    if len(left) < len(entries):
        done.shards.append(_copy_records(job, shard, set(left["offset"].to_pylist())))
        done.removed += set(entries["id"].to_pylist()).difference(left["id"].to_pylist())
        lengths = np.asarray(left["length"], np.int64)
        place = left.schema.get_field_index("offset")
        left = left.set_column(place, "offset", pa.array(lengths.cumsum() - lengths))
    else:
        report_progress(shard.records)
    if is_remade or len(left) < len(entries):
        write_parquet(job.target / layout.index_name(shard.name), left)
    done.remade += [shard.name] * is_remade


def _copy_records(job: ShardJob, shard: ShardInfo, offsets: set[int]) -> ShardInfo:
    compression, digest = job.version.metadata.compression, hashlib.sha256()
    records = stored_records(job.version.shard_file(shard.name), shard, compression)
    pieces: Iterator[bytes] = (frame(record) for offset, record in records if offset in offsets)
    with (job.target / layout.staged_name(shard.name)).writing() as path, open(path, "wb") as file:
        for piece in _packed(pieces) if compression == "gzip" else pieces:
            file.write(piece)
            digest.update(piece)
        size = file.tell()
    return replace(shard, records=len(offsets), bytes=size, sha256=digest.hexdigest(), digest="")


def _packed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_GZIP)
    yield from map(packer.compress, pieces)
    yield packer.flush()
