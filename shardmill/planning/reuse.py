"""Joining planned rows with the images that earlier builds have decoded already."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from shardmill.imaging.prepare import content_hash
from shardmill.imaging.recipe import check_size
from shardmill.model.rejections import Rejected
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.planning.touched import same_content
from shardmill.processes.workers import Workers
from shardmill.storage import Location
from shardmill.storage.arrays import numpy_of, taken
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions import layout
from shardmill.versions.entry import FILE
from shardmill.versions.metadata import ShardFormat
from shardmill.versions.sorted_index import IndexFile, sort_index
from shardmill.versions.version import Version
from shardmill.versions.work_folder import WorkFolder
from shardmill.writing.batches import EARLIER_COLUMNS
from shardmill.writing.earlier import EarlierShard, unpack_shard
from shardmill.writing.fetch import read_row

_CHECKSUMS_AT_ONCE = 16
_READERS_OF_A_STREAM = 4


@dataclass
class EarlierWork:
    """The index files that a build can reuse, numbered in the order in which they are preferred.

    Attributes:
        shards: The shard of each file. A file of copies that `--dedupe` left out has none.
        published: How many of the first files are the last version's.
        runs: Their entries, once they are sorted.
        damaged: The last version's files that could not be read.
    """

    files: list[IndexFile] = field(default_factory=list)
    shards: dict[int, EarlierShard] = field(default_factory=dict)
    published: int = 0
    runs: list[SortedRun] = field(default_factory=list)
    spans: dict[int, float] = field(default_factory=dict)
    damaged: list[Location] = field(default_factory=list)

    def add_version(self, version: Version) -> None:
        metadata = version.metadata
        format = ShardFormat.of(metadata.features, metadata.pixel_recipe, metadata.compression)
        for shard in metadata.shards:
            earlier = EarlierShard(version.shard_file(shard.name), shard, format, published=True)
            self._add(version.index_file(shard), shard.records, earlier)
        if copies := metadata.duplicates.get("dropped"):
            self._add(version.folder / layout.DROPPED, copies)
        self.published = len(self.files)

    def add_work(self, work: WorkFolder, format: ShardFormat) -> None:
        for receipt in work.receipts():
            name = receipt.shard.name
            file = work.shard_file(name)
            if not file.is_file():  # the build ended as it was giving shards their names
                file = work.version_folder / name
            if file.is_file():
                earlier = EarlierShard(file, receipt.shard, format, published=False)
                self._add(work.index_file(name), receipt.shard.records, earlier)
            if receipt.copies:
                self._add(work.dropped_file(name), receipt.copies)

    def _add(self, index: Location, rows: int, shard: EarlierShard | None = None) -> None:
        if shard is not None:
            self.shards[len(self.files)] = shard
        self.files.append(IndexFile(len(self.files), index, rows))

    def sort(self, seed: int, workers: Workers, folder: Location) -> None:
        columns = ["id", "fingerprint", *EARLIER_COLUMNS]
        index = sort_index(self.files, columns, seed, workers, folder)
        self.runs, self.spans = index.runs, index.spans
        self.damaged = [self.files[n].file for n in sorted(index.faults) if n < self.published]

    def unpack_shared(self, new_shards: int, workers: Workers, folder: Location) -> None:
        """Unpacks, once, each compressed shard whose records go to many new ones."""
        shared = [
            (number, shard)
            for number, shard in self.shards.items()
            if not shard.is_seekable and self.spans[number] * new_shards > _READERS_OF_A_STREAM
        ]
        rows = sum(shard.info.records for _, shard in shared)
        for number, file in workers.map(
            "Unpacking", partial(unpack_shard, folder), shared, rows
        ).items():
            self.shards[number] = replace(self.shards[number], unpacked=file)


class EarlierEntries:
    """The earlier entries of one range."""

    def __init__(
        self, runs: list[SortedRun], keys: KeyRange, options: ImageOptions, *, checksum: bool
    ) -> None:
        self._options, self._checksum = options, checksum
        self._is_allowed = cache(partial(_is_allowed, options))
        self._table = table = read_range(runs, keys)
        if table is not None:
            # Those with a record first, and of those the first file's.
            lacks_record = numpy_of(table["length"]) == 0
            order = np.lexsort((numpy_of(table[FILE]), lacks_record, numpy_of(table[KEY])))
            self._table = taken(table.combine_chunks(), order)
            self._keys = numpy_of(self._table[KEY])

    def match(self, keys: Sequence[int], rows: Sequence[Row]) -> pa.Table | None:
        """Returns for each row, in order, the entry of its image as it is now, or else nulls."""
        if self._table is None:
            return None
        start = self._keys.searchsorted(np.uint64(keys[0]))
        table = self._table[start : self._keys.searchsorted(np.uint64(keys[-1]), "right")]
        places: dict[str, list[int]] = {}
        for at, row_id in enumerate(table["id"].to_pylist()):
            places.setdefault(row_id, []).append(at)
        signs = ["content_hash", "mask_hash"] if self._checksum else ["fingerprint"]
        had = list(zip(*(table[name].to_pylist() for name in signs), strict=True))
        chosen = dict[int, int]()
        for n, (row, has) in enumerate(zip(rows, self._signs(rows, places), strict=True)):
            for place in places.get(row.id, ()):
                if had[place] == has:
                    chosen[n] = place
                    break
        if not self._checksum and (others := [n for n in range(len(rows)) if n not in chosen]):
            read = partial(source_hashes, options=self._options)
            touched = same_content([rows[n] for n in others], places, table, read)
            chosen |= {n: touched[rows[n].id] for n in others if rows[n].id in touched}
        # Where today's limits might reject the image, a decoder will say.
        sides = (table[side].to_pylist() for side in ("source_width", "source_height"))
        allowed = list(map(self._is_allowed, zip(*sides, strict=True)))
        entries: list[int | None] = [None] * len(rows)
        most = self._options.max_file_mb * 1e6
        for n, place in chosen.items():
            if allowed[place] and (rows[n].size <= most or not isinstance(rows[n].image, str)):
                entries[n] = place
        return taken(table.select([FILE, *EARLIER_COLUMNS]), entries)

    def _signs(self, rows: Sequence[Row], known: dict[str, list[int]]) -> Iterable[object]:
        if not self._checksum:
            return [(row.fingerprint,) for row in rows]
        with ThreadPoolExecutor(_CHECKSUMS_AT_ONCE) as threads:
            return list(
                threads.map(lambda r: r.id in known and source_hashes(r, self._options), rows)
            )


def _is_allowed(options: ImageOptions, size: tuple[int, int]) -> bool:
    try:
        if size[0] is not None:
            check_size(size, options)
    except Rejected:
        return False
    return True


def source_hashes(row: Row, options: ImageOptions) -> tuple[bytes | None, bytes] | None:
    if row.image is None:
        return None, b""
    try:
        image, mask = read_row(row, options)
    except Rejected:
        return None
    return content_hash(image), b"" if mask is None else content_hash(mask)
