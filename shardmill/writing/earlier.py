"""Taking records and their images out of earlier shards, checked, so that they need no decoding."""

from __future__ import annotations

import hashlib
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, cast

from shardmill.imaging.prepared import PreparedImage
from shardmill.processes.workers import report_progress
from shardmill.records.example import parse_example
from shardmill.records.framing import DamagedRecord, open_shard, read_record
from shardmill.storage import Location
from shardmill.versions.metadata import ShardFormat, ShardInfo
from shardmill.writing.batches import EarlierEntry
from shardmill.writing.decode import Decoded
from shardmill.writing.fetch import threads

_PIECE = 1 << 16


@dataclass(frozen=True)
class EarlierShard:
    """A complete shard of the last version or of a work folder. `unpacked` is a copy of it."""

    file: Location
    info: ShardInfo
    format: ShardFormat
    published: bool
    unpacked: Location | None = None

    @property
    def is_seekable(self) -> bool:
        return self.format.compression == "none" or self.unpacked is not None

    @property
    def records(self) -> Location:
        """The file in which the index's offsets hold, if it `is_seekable`."""
        return self.unpacked or self.file


def file_sha256(file: Location) -> str:
    with file.open() as stream:
        return stream_sha256(stream)


def stream_sha256(stream: BinaryIO) -> str:
    return hashlib.file_digest(cast(io.BufferedIOBase, stream), "sha256").hexdigest()


def is_intact(file: Location, shard: ShardInfo) -> bool:
    """Whether a shard's bytes are still those that were written."""
    try:
        return file_sha256(file) == shard.sha256
    except OSError:
        return False


def unpack_shard(folder: Location, numbered: tuple[int, EarlierShard]) -> dict[int, Location]:
    """Returns an uncompressed copy of a shard, as far as any damage, under the shard's number."""
    number, shard = numbered
    target = folder / f"{number:06d}"
    with target.writing(durable=False) as path, open(path, "wb") as copy:
        copy.writelines(_pieces(shard))
    report_progress(shard.info.records)
    return {number: target}


def _pieces(shard: EarlierShard) -> Iterator[bytes]:
    with (
        suppress(OSError, EOFError, zlib.error),
        open_shard(shard.file, shard.format.compression) as file,
    ):
        yield from iter(lambda: file.read(_PIECE), b"")


def read_earlier(
    entries: Sequence[EarlierEntry], shards: Mapping[int, EarlierShard]
) -> dict[tuple[int, int], bytes]:
    """Returns, by file and offset, each record whose checksum holds."""
    stretches: list[list[EarlierEntry]] = []
    for entry in sorted(entries, key=lambda entry: (entry.file, entry.offset)):
        last = stretches[-1][-1] if stretches else None
        # One read passes over a gap that is no longer than the record after it.
        if last and last.file == entry.file and entry.offset - last.end <= entry.length:
            stretches[-1].append(entry)
        else:
            stretches.append([entry])

    def read(stretch: list[EarlierEntry]) -> dict[tuple[int, int], bytes]:
        return dict(_records(stretch, shards[stretch[0].file]))

    remote = any(not shard.file.is_local for shard in shards.values())
    found = (threads.map if remote else map)(read, stretches)
    return {place: record for records in found for place, record in records.items()}


def _records(
    stretch: list[EarlierEntry], shard: EarlierShard
) -> Iterator[tuple[tuple[int, int], bytes]]:
    start, stop = stretch[0].offset, stretch[-1].end
    try:
        data = io.BytesIO(shard.records.read_range(start, stop - start))
    except OSError:
        return
    for entry in stretch:
        data.seek(entry.offset - start)
        try:
            yield (entry.file, entry.offset), read_record(data, entry.offset) or b""
        except DamagedRecord:
            continue


def image_in(record: bytes, entry: EarlierEntry, format: ShardFormat) -> Decoded | None:
    """Returns an earlier record's image, if its SHA-256 is the entry's."""
    try:
        features = parse_example(record)
        (image,) = features[str(format.image_key)]
        (mask,) = features[format.mask_key] if format.mask_key else (None,)
    except (ValueError, KeyError):
        return None
    if entry.facts is None or hashlib.sha256(image).digest() != entry.facts.sha256:
        return None
    return Decoded(PreparedImage(image, entry.facts, mask), entry.mask_hash, reused=True)
