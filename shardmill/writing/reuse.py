"""What a planned shard can take from earlier ones, as far as its columns alone tell."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.records.planned import RecordSpec
from shardmill.versions.entry import FILE
from shardmill.versions.metadata import ShardFormat
from shardmill.writing.batches import DIGEST, DROP, needs_decoding, numbers, values
from shardmill.writing.earlier import EarlierShard
from shardmill.writing.job import ShardPlan, WriteJob


class Reuse(NamedTuple):
    """What one shard reuses.

    Attributes:
        shards: The numbers of the earlier shards that hold its records.
        same: One that holds exactly those records, as they would be written now.
        fresh: How many rows have no earlier record.
        record_bytes: The bytes of the others' records.
    """

    shards: set[int]
    same: EarlierShard | None
    fresh: int
    record_bytes: int


def new_digest(spec: RecordSpec, format: ShardFormat) -> hashlib._Hash:
    """Starts what stands for a shard. Each record adds its digest and its sources' hashes."""
    settings = (spec.digest, format.pixel_recipe, format.compression)
    return hashlib.sha256(ascii(settings).encode())


def survey_reuse(plan: ShardPlan, job: WriteJob) -> Reuse:
    digest, shards, fresh, size = new_digest(job.spec, job.format), set[int](), 0, 0
    for table in plan.tables():
        fresh += int(needs_decoding(table).sum())
        stored = (numbers(table, "length") > 0) & (numbers(table, DROP) <= 0)
        shards.update(numbers(table, FILE)[stored].tolist())
        size += int(numbers(table, "length")[stored].sum())
        columns = (values(table, name) for name in (DIGEST, "content_hash", "mask_hash"))
        records = zip(stored.tolist(), *columns, strict=True)
        digest.update(b"".join([a + (b or b"") + c for has, a, b, c in records if has]))
    # An entry from any other shard may be of the same image in a record of another length.
    only = [job.earlier[n] for n in shards] if len(shards) == 1 else []
    same = next((shard for shard in only if shard.info.digest == digest.hexdigest()), None)
    return Reuse(shards, same, fresh, size)


def fresh_rows(plan: ShardPlan) -> Iterator[tuple[int, pa.Table]]:
    """Yields each row that has no earlier record, after its place in the shard."""
    before = 0
    for table in plan.tables():
        for place in np.flatnonzero(needs_decoding(table)).tolist():
            yield before + place, table[place : place + 1]
        before += len(table)
