"""Giving shards that a runner wrote the names, index and receipts that planned shards have."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardmill.model.annotations import Problem
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.records.example import parse_example
from shardmill.records.features import ID
from shardmill.records.framing import OVERHEAD, open_shard, read_records
from shardmill.records.planned import RecordSpec
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries
from shardmill.versions.ledger import Ledger, LedgerWriter
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.work_folder import Receipt
from shardmill.writing.chunk import entry_of
from shardmill.writing.decode import Decoded
from shardmill.writing.earlier import file_sha256
from shardmill.writing.job import WriteJob


class RecordPlace(NamedTuple):
    file: Location
    offset: int
    length: int


class DescribedRecord(NamedTuple):
    entry: Entry
    problems: list[Problem]


def places_in(file: Location, job: WriteJob) -> Iterator[tuple[str, RecordPlace]]:
    with open_shard(file, job.format.compression) as stream:
        for offset, payload in read_records(stream):
            (row_id,) = parse_example(payload)[job.spec.schema[ID].key]
            yield row_id.decode(), RecordPlace(file, offset, len(payload) + OVERHEAD)


def describe(row: Row, spec: RecordSpec, decoded: Decoded | None) -> DescribedRecord:
    facts, mask_hash = (decoded.image.facts, decoded.mask_hash) if decoded else (None, b"")
    boxes, problems = spec.boxes(row, facts)
    return DescribedRecord(entry_of(row, boxes, facts, mask_hash), problems)


def ledger_of(items: Iterable[Rejection | Problem], job: WriteJob) -> Ledger:
    ledger = LedgerWriter(job.scratch / uuid.uuid4().hex)
    for item in items:
        ledger.add(item)
    return ledger.finish()


def adopt_shard(file: Location, described: Iterable[DescribedRecord], job: WriteJob) -> Receipt:
    name = file.name + layout.shard_suffix(job.format.compression)
    records = sorted(described, key=lambda record: record.entry.offset)
    entries = [record.entry for record in records]
    for entry in entries:
        entry.shard = name
    write_entries(job.work.index_file(name), entries)
    file.copy_to(job.work.shard_file(name), link=True)
    info, images = file.info(), [entry.facts for entry in entries if entry.facts]
    assert info is not None
    receipt = Receipt(
        ShardInfo(name, name.partition("-")[0], len(entries), info.size, file_sha256(file)),
        decoded=len(images),
        ledger=ledger_of((problem for record in records for problem in record.problems), job),
        record_bytes=sum(entry.length for entry in entries),
        longest=max((entry.length for entry in entries), default=0),
        most_pixels=max((facts.width * facts.height for facts in images), default=0),
    )
    job.work.write_receipt(receipt)
    return receipt
