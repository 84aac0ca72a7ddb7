"""`shardmill.open`: a version's metadata and single records, without TensorFlow."""

from __future__ import annotations

import gzip
import operator
import os
import zlib
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, BinaryIO, SupportsIndex, overload

from shardmill.inspecting.record import Record, record_format
from shardmill.model.errors import DAMAGE_REMEDY, DataError, UsageError
from shardmill.model.rejections import Rejection
from shardmill.model.splits import canonical_split, split_order
from shardmill.model.text import count, did_you_mean, listing
from shardmill.records.example import parse_example
from shardmill.records.framing import DamagedRecord, open_shard, read_record, read_records
from shardmill.versions import layout
from shardmill.versions.index import read_table
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.version import Version, open_version


def open(path: str | os.PathLike[str]) -> Dataset:
    """Opens a version, or the newest one in an OUTPUT. A later build does not change the result."""
    return Dataset(open_version(path))


class Dataset:
    """The records of a version, or of one of its splits, in the order of their shards.

    `dataset[7]` and `dataset["cat/1.jpg"]` read one record through the index, and check its
    checksum. No file stays open, so a dataset can be shared by threads and sent to processes.
    """

    def __init__(self, version: Version, split: str | None = None) -> None:
        self._version = version
        self._split = split
        self._shards = [s for s in version.metadata.shards if split in (None, s.split)]
        self._starts = [0, *accumulate(shard.records for shard in self._shards)]
        self._format = record_format(version.metadata)
        self._offsets: dict[str, Sequence[int]] = {}

    def __repr__(self) -> str:
        splits = ", ".join(f"{name} {records:,}" for name, records in self.counts.items())
        return f"<Dataset {self.path}: {count(len(self), 'record')} ({splits})>"

    @property
    def path(self) -> str:
        """The version's own folder."""
        return str(self._version.folder)

    @property
    def metadata(self) -> Metadata:
        """The fields of `dataset.json`."""
        return self._version.metadata

    @property
    def classes(self) -> list[str]:
        """`classes[id]` is the name of class `id`. An id without a class holds a placeholder."""
        return list(self.metadata.classes)

    @property
    def counts(self) -> dict[str, int]:
        """The number of records in each split."""
        counts = dict.fromkeys([self._split] if self._split else self.metadata.splits, 0)
        for shard in self._shards:
            counts[shard.split] = counts.get(shard.split, 0) + shard.records
        return {name: counts[name] for name in sorted(counts, key=split_order)}

    @property
    def rejects(self) -> list[Rejection]:
        """The rows of the whole version that were not written, each with its reason."""
        return list(map(Rejection.from_line, self._version.lines(layout.REJECTS)))

    def split(self, name: str) -> Dataset:
        """Returns one split, whose positions count from 0."""
        split = name if name in self.counts else canonical_split(name)
        if split not in self.counts:
            raise UsageError(
                f"{self.path} has no split {name!r}.{did_you_mean(name, self.counts)} "
                f"It has {listing(self.counts)}."
            )
        return Dataset(self._version, split)

    def ids(self) -> Iterator[str]:
        """Streams the ids in the order of the records, from the index alone."""
        for shard in self._shards:
            yield from self._index_column(shard, "id")

    def __len__(self) -> int:
        return self._starts[-1]

    def __contains__(self, id: object) -> bool:
        return id in self._positions

    def __iter__(self) -> Iterator[Record]:
        for shard in self._shards:
            read = 0
            with self._opened(shard) as file:
                for read, (offset, serialized) in enumerate(read_records(file), start=1):
                    yield self._record(shard, read - 1, offset, serialized)
            if read != shard.records:
                raise DataError(
                    f"{self._version.shard_file(shard.name)} has {count(read, 'record')} and "
                    f"should have {shard.records:,}. {DAMAGE_REMEDY}"
                )

    @overload
    def __getitem__(self, key: str | SupportsIndex) -> Record: ...

    @overload
    def __getitem__(self, key: slice) -> list[Record]: ...

    def __getitem__(self, key: str | SupportsIndex | slice) -> Record | list[Record]:
        if isinstance(key, slice):
            return self.fetch(range(len(self))[key])
        if isinstance(key, str):
            self._positions  # noqa: B018  Whoever asks for one id will ask for more.
        return self.fetch([key])[0]

    def fetch(self, wanted: Iterable[str | SupportsIndex]) -> list[Record]:
        """Returns the records with these ids or positions, in the order asked for.

        Each shard is opened once and read forwards, which matters most for gzip and object stores.
        Raises `KeyError` for an unknown id, and `IndexError` for a position out of range.
        """
        wanted = [wanted] if isinstance(wanted, str) else list(wanted)
        by_id = self._find({key for key in wanted if isinstance(key, str)})
        positions = [by_id[key] if isinstance(key, str) else self._within(key) for key in wanted]
        by_shard = defaultdict(list)
        for position in sorted(set(positions)):
            by_shard[bisect_right(self._starts, position) - 1].append(position)
        records: dict[int, Record] = {}
        for number, inside in by_shard.items():
            shard, start = self._shards[number], self._starts[number]
            with self._opened(shard) as file:
                records |= {at: self._read(file, shard, at - start) for at in inside}
        for id, position in by_id.items():
            if records[position].id != id:
                raise DataError(
                    f"{records[position].place} is {records[position].id!r}, and the index says "
                    f"{id!r}. {DAMAGE_REMEDY}"
                )
        return [records[position] for position in positions]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {id: position for position, id in enumerate(self.ids())}

    def _find(self, ids: set[str]) -> dict[str, int]:
        if not ids:
            return {}
        # One pass that keeps only what is wanted, unless every id is in memory already.
        known = vars(self).get("_positions") or {
            id: position for position, id in enumerate(self.ids()) if id in ids
        }
        if missing := sorted(id for id in ids if id not in known):
            raise KeyError(f"{self.path} has no record with the id {listing(map(repr, missing))}")
        return {id: known[id] for id in ids}

    def _within(self, key: SupportsIndex) -> int:
        position = operator.index(key)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no position {position} among {count(len(self), 'record')}")
        return position % len(self)

    def _index_column(self, shard: ShardInfo, name: str) -> list[Any]:
        file = self._version.index_file(shard)
        values = list(read_table(file, [name])[name].to_pylist())
        if len(values) != shard.records:
            raise DataError(f"The index file {file} does not match its shard. {DAMAGE_REMEDY}")
        return values

    @contextmanager
    def _opened(self, shard: ShardInfo) -> Iterator[BinaryIO]:
        location = self._version.shard_file(shard.name)
        try:
            with open_shard(location, self.metadata.compression) as file:
                yield file
        except FileNotFoundError:
            raise DataError(f"The shard {location} is missing. {DAMAGE_REMEDY}") from None
        except DamagedRecord as damage:
            raise DataError(f"{location} is damaged {damage}. {DAMAGE_REMEDY}") from None

    def _read(self, file: BinaryIO, shard: ShardInfo, number: int) -> Record:
        if shard.name not in self._offsets:
            self._offsets[shard.name] = array("q", self._index_column(shard, "offset"))
        offset = self._offsets[shard.name][number]
        try:
            file.seek(offset)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DamagedRecord(offset, f"the compressed data is damaged ({error})") from None
        serialized = read_record(file, offset)
        if serialized is None:
            raise DamagedRecord(offset, "the file ends before this record")
        return self._record(shard, number, offset, serialized)

    def _record(self, shard: ShardInfo, number: int, offset: int, serialized: bytes) -> Record:
        try:
            features = parse_example(serialized)
        except ValueError as error:
            raise DamagedRecord(offset, str(error)) from None
        return Record(features, shard.split, f"{shard.name}, record {number}", self._format)
