"""Taking stored images out of earlier shards, checked, so that they need no decoding."""

from __future__ import annotations

import gzip
import hashlib
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase
from typing import NamedTuple, cast

from shardmill.imaging.prepared import PreparedImage
from shardmill.records.example import parse_example
from shardmill.records.framing import DamagedRecord, open_shard, read_record
from shardmill.storage import Location
from shardmill.versions.entry import Entry
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.tasks import Donor, Task
from shardmill.writing.decode import Decoded


def file_sha256(file: Location) -> str:
    with file.open() as stream:
        return hashlib.file_digest(cast(BufferedIOBase, stream), "sha256").hexdigest()


def is_intact(file: Location, shard: ShardInfo) -> bool:
    """Whether a shard's bytes are still those that were written."""
    try:
        return file_sha256(file) == shard.sha256
    except OSError:
        return False


class _Wanted(NamedTuple):
    offset: int
    id: str
    sha256: bytes


class _Kept(NamedTuple):
    position: int
    image_bytes: int
    mask_bytes: int


class Salvage:
    """The images that one new shard reuses, in a temporary file without a name.

    Each donor is read once from front to back, which suits gzip and object stores whatever the new
    order is. An image is kept only if its record's checksum and its own SHA-256 hold.
    """

    def __init__(self, folder: Location) -> None:
        self._file = tempfile.TemporaryFile(dir=folder.path if folder.is_local else None)  # noqa: SIM115
        self._kept: dict[str, _Kept] = {}

    def gather(self, tasks: Iterable[Task], donors: Sequence[Donor]) -> None:
        wanted: dict[int, list[_Wanted]] = defaultdict(list)
        for task in tasks:
            if task.donor is not None and not task.drop and task.known and task.known.facts:
                entry = task.known
                wanted[task.donor].append(_Wanted(entry.offset, entry.id, task.known.facts.sha256))
        position = 0
        for number, images in wanted.items():
            for row_id, image, mask in _read(donors[number], sorted(images)):
                self._kept[row_id] = _Kept(position, len(image), len(mask))
                position += self._file.write(image) + self._file.write(mask)
        self._file.flush()

    def __contains__(self, row_id: str) -> bool:
        return row_id in self._kept

    def take(self, entry: Entry) -> Decoded:
        kept, descriptor = self._kept[entry.id], self._file.fileno()
        image = os.pread(descriptor, kept.image_bytes, kept.position)
        after = kept.position + kept.image_bytes
        mask = os.pread(descriptor, kept.mask_bytes, after) if kept.mask_bytes else None
        assert entry.facts is not None
        return Decoded(PreparedImage(image, entry.facts, mask), entry.mask_hash, reused=True)

    def close(self) -> None:
        self._file.close()


def _read(donor: Donor, wanted: list[_Wanted]) -> Iterator[tuple[str, bytes, bytes]]:
    """Yields the id, image and mask of each wanted record that is sound."""
    origin = donor.origin
    with (
        suppress(OSError, EOFError, zlib.error, gzip.BadGzipFile),
        open_shard(donor.file, origin.compression) as file,
    ):
        for offset, row_id, sha256 in wanted:
            file.seek(offset)
            try:
                features = parse_example(read_record(file, offset) or b"")
                (image,) = features[str(origin.image_key)]
                (mask,) = features[origin.mask_key] if origin.mask_key else (b"",)
            except (DamagedRecord, ValueError, KeyError):
                if origin.compression != "none":
                    return  # nothing after damage in a compressed stream can be trusted
                continue
            if hashlib.sha256(image).digest() == sha256:
                yield row_id, image, mask
