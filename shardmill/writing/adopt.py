"""Giving shards that a runner wrote the names, index and receipts that planned shards have."""

from __future__ import annotations

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from shardmill.model.rejections import Rejection
from shardmill.records.example import parse_example
from shardmill.records.features import ID
from shardmill.records.framing import OVERHEAD, open_shard, read_records
from shardmill.storage import Location
from shardmill.storage.spool import scratch_database, temporary_space
from shardmill.versions import layout
from shardmill.versions.attempt import Receipt
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries
from shardmill.versions.ledger import as_line
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.tasks import Job
from shardmill.writing.salvage import file_sha256

PART = ".part"
OUTCOMES = ".outcomes"


def adopt_shards(job: Job) -> list[str]:
    """Returns the shards' names. The first one's receipt carries every rejection."""
    folder = job.attempt.runner_folder
    files = sorted(child.name for child in folder.children())
    names: list[str] = []
    with closing(scratch_database()) as database, temporary_space():
        database.execute("CREATE TABLE records (id BLOB PRIMARY KEY, record BLOB)")
        rejections = []
        for file in (folder / name for name in files if name.endswith(OUTCOMES)):
            with file.open() as stream:
                for _, pickled in read_records(stream):
                    outcome = pickle.loads(pickled)
                    if isinstance(outcome, Rejection):
                        rejections.append(as_line(outcome))
                    else:
                        row = (outcome.entry.id.encode(), pickled)
                        database.execute("INSERT INTO records VALUES (?, ?)", row)
        for part in (name for name in files if name.endswith(PART)):
            name = part.removesuffix(PART) + layout.shard_suffix(job.origin.compression)
            receipt = _adopt(folder / part, name, job, database)
            job.attempt.write_receipt(replace(receipt, rejections=[] if names else rejections))
            names.append(name)
    folder.delete_tree()
    return names


def _adopt(file: Location, name: str, job: Job, database: sqlite3.Connection) -> Receipt:
    problems: list[dict[str, Any]] = []
    records = images = 0

    def entries() -> Iterator[Entry]:
        nonlocal records, images
        with open_shard(file, job.origin.compression) as stream:
            for offset, payload in read_records(stream):
                row_id = parse_example(payload)[job.spec.schema[ID].key]
                (pickled,) = database.execute(
                    "SELECT record FROM records WHERE id = ?", row_id
                ).fetchone()
                record = pickle.loads(pickled)
                problems.extend(map(as_line, record.problems))
                records += 1
                images += record.entry.facts is not None
                yield replace(
                    record.entry, shard=name, offset=offset, length=len(payload) + OVERHEAD
                )

    write_entries(job.attempt.index_file(name), entries())
    file.copy_to(job.attempt.shard_file(name), link=True)
    info = file.info()
    assert info is not None
    shard = ShardInfo(name, name.partition("-")[0], records, info.size, file_sha256(file))
    return Receipt(shard, decoded=images, problems=problems)
