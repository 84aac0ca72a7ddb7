"""The stage of an export: one shard is written in another format, and read back."""

from __future__ import annotations

import tarfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from shardmill.inspecting.exporting.cells import CellMaker, NotUtf8
from shardmill.inspecting.exporting.formats import FORMATS
from shardmill.model.errors import DAMAGE_REMEDY, DataError, EnvironmentFailure
from shardmill.model.summaries import Summary
from shardmill.model.text import count
from shardmill.processes.workers import with_progress
from shardmill.records.example import parse_example
from shardmill.records.framing import DamagedRecord, open_shard, read_records
from shardmill.storage import Location, locate
from shardmill.versions import layout
from shardmill.versions.metadata import ShardInfo


@dataclass(frozen=True)
class ExportJob:
    """The shards of the version in `source` go to `folder`."""

    source: Location
    folder: Location
    format: str
    cells: CellMaker

    def file_name(self, shard: ShardInfo) -> str:
        return layout.stem(shard.name) + FORMATS[self.format].suffix


@dataclass
class ExportedShards(Summary):
    """`binary` names columns that proved to be no text. Their shards were not written."""

    records: int = 0
    binary: set[str] = field(default_factory=set)


def export_shard(job: ExportJob, shard: ShardInfo) -> ExportedShards:
    format, name = FORMATS[job.format], layout.stem(shard.name)
    source, target = job.source / shard.name, job.folder / job.file_name(shard)
    with ExitStack() as stack:
        try:
            copy = locate(stack.enter_context(source.local_copy()))
            if not copy.is_file():
                raise FileNotFoundError
        except FileNotFoundError:
            raise DataError(f"The shard {source} is missing. {DAMAGE_REMEDY}") from None

        def records() -> Iterator[bytes]:
            return _records(copy, job.cells.metadata.compression, shard.records, source)

        try:
            with target.writing() as path:
                format.write(path, format.items(records(), job.cells, name), job.cells)
                expected = format.items(with_progress(records()), job.cells, name)
                _compare(expected, format.read(path), target)
        except NotUtf8:
            found = (job.cells.not_text(parse_example(record)) for record in records())
            return ExportedShards(binary={column for columns in found for column in columns})
    return ExportedShards(shard.records)


def _records(file: Location, compression: str, expected: int, place: Location) -> Iterator[bytes]:
    read = 0
    try:
        with open_shard(file, compression) as opened:
            for _, record in read_records(opened):
                read += 1
                yield record
    except DamagedRecord as damage:
        raise DataError(f"{place} is damaged {damage}. {DAMAGE_REMEDY}") from None
    if read != expected:
        raise DataError(
            f"{place} has {count(read, 'record')} and should have {expected:,}. {DAMAGE_REMEDY}"
        )


def _compare(expected: Iterable[Any], found: Iterable[Any], file: Location) -> None:
    try:
        # Only by their spelling are two lists that hold NaN the same.
        if all(a == b or repr(a) == repr(b) for a, b in zip_longest(expected, found)):
            return
        fault = "other records than were written"
    except (pa.ArrowException, tarfile.TarError, RuntimeError, OSError) as error:
        fault = f"an error ({error})"
    raise EnvironmentFailure(
        f"Reading {file.name} back gave {fault}. Check the disk, and run the same command again."
    )
