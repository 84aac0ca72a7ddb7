"""All the work for each row of a batch, so that the one process that writes has next to none."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from shardmill.imaging.prepared import ImageFacts
from shardmill.model.annotations import Box, Problem
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.records.columns import to_rows
from shardmill.records.framing import OVERHEAD
from shardmill.records.planned import only_class
from shardmill.storage.sorted_runs import KEY
from shardmill.versions.entry import Entry
from shardmill.versions.index import as_table
from shardmill.versions.validated import image_mark
from shardmill.writing.batches import (
    DIGEST,
    DROP,
    Batch,
    EarlierEntry,
    Outcome,
    earlier_entries,
    packed,
    values,
)
from shardmill.writing.decode import Decoded, decode_images
from shardmill.writing.earlier import EarlierShard, image_in, read_earlier
from shardmill.writing.stretches import Stretch, in_stretches

# Serialized `records`; the same, with `stretches` for those that can be copied from a disk; only
# their `entries`, for a shard that is copied whole; or only `images`.
Wanted = Literal["records", "stretches", "entries", "images"]


@dataclass(slots=True)
class Chunk:
    """What became of some consecutive planned rows.

    Attributes:
        images: The outcome of each row, where nothing else is wanted.
        entries: A `packed` table of the index, which lacks where each record lies; empty for none.
        digested: What these records add to the shard's digest.
        copies: The same for the rows that `--dedupe` leaves out, and the sum of their keys.
        decoded: The keys of the records whose image no earlier build made.
        validated: By its place among the records, the `image_mark` of each that was published.
    """

    rows: int = 0
    images: list[Outcome | None] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    entries: bytes = b""
    digested: bytearray = field(default_factory=bytearray)
    problems: list[Problem] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    copies: bytes = b""
    copies_sum: int = 0
    decoded: list[int] = field(default_factory=list)
    validated: dict[int, bytes] = field(default_factory=dict)


def make_chunk(batch: Batch, shards: Mapping[int, EarlierShard], wanted: Wanted) -> Chunk:
    """Returns the chunk of the first rows: at least one, and all unless they are large."""
    rows, earliers = to_rows(batch.table), earlier_entries(batch.table)
    outcomes, records = _outcomes(batch, rows, earliers, shards, wanted)
    if wanted == "images":
        return Chunk(len(outcomes), images=outcomes)
    chunk, digests = Chunk(len(outcomes)), values(batch.table, DIGEST)
    published = {number for number, shard in shards.items() if shard.published}
    entries, boxes = _account(chunk, batch, zip(rows, earliers, outcomes, strict=False), published)
    copied = {
        n: earlier
        for n in entries
        if (earlier := earliers[n]) and (wanted == "entries" or n in records)
    }
    for n, earlier in copied.items():
        entries[n].length, entries[n].record_hash = earlier.length, earlier.record_hash
    if new := [n for n in entries if n not in copied]:
        images = [own.image for n in new if isinstance(own := outcomes[n], Decoded)]
        made = batch.spec.serialize([rows[n] for n in new], images, [boxes[n] for n in new])
        hashes = batch.spec.record_hashes([digests[n] for n in new], made)
        for n, record, hashed in zip(new, made, hashes, strict=True):
            entries[n].length, entries[n].record_hash = len(record) + OVERHEAD, hashed
            records[n] = record
    if wanted == "stretches" and copied:
        on_disk = {n: own for n, own in copied.items() if shards[own.file].records.is_local}
        placed = ((records[n], on_disk.get(n)) for n in entries)
        chunk.payloads, chunk.stretches = in_stretches(placed)
    elif wanted != "entries":
        chunk.payloads = [records[n] for n in entries]
    chunk.entries = packed(as_table(list(entries.values()))) if entries else b""
    return chunk


def _account(
    chunk: Chunk,
    batch: Batch,
    rows: Iterable[tuple[Row, EarlierEntry | None, Outcome | None]],
    published: set[int],
) -> tuple[dict[int, Entry], dict[int, list[Box]]]:
    """Notes what became of each row. Returns the entry and boxes of those that get a record."""
    keys, digests, drops = (values(batch.table, name) for name in (KEY, DIGEST, DROP))
    copies, entries, placed = list[Entry](), dict[int, Entry](), dict[int, list[Box]]()
    for n, (row, earlier, outcome) in enumerate(rows):
        if isinstance(outcome, Rejection):
            chunk.rejections.append(outcome)
            continue
        facts, mask_hash = None, b""
        if outcome is not None:
            facts, mask_hash = outcome.image.facts, outcome.mask_hash
        elif earlier is not None:
            facts, mask_hash = earlier.facts, earlier.mask_hash
        boxes, problems = batch.spec.boxes(row, facts) if row.objects else ([], ())
        entry = entry_of(row, boxes, facts, mask_hash)
        if drops[n]:
            copies.append(entry)
            chunk.copies_sum += keys[n]
            continue
        if outcome is not None and not outcome.reused:
            chunk.decoded.append(keys[n])
        elif facts is not None and earlier is not None and earlier.file in published:
            chunk.validated[len(entries)] = image_mark(facts.sha256, facts.height, facts.width)
        entries[n], placed[n] = entry, boxes
        chunk.digested += digests[n] + facts.content_hash + mask_hash if facts else digests[n]
        chunk.problems += problems
    chunk.copies = packed(as_table(copies)) if copies else b""
    return entries, placed


def _outcomes(
    batch: Batch,
    rows: list[Row],
    entries: list[EarlierEntry | None],
    shards: Mapping[int, EarlierShard],
    wanted: Wanted,
) -> tuple[list[Outcome | None], dict[int, bytes]]:
    """Returns the first rows' images, reused or decoded, and the earlier records that still hold.

    A row that has such a record, or that needs no image, has None.
    """
    outcomes, same = list(batch.ready), {}
    drops, digests = values(batch.table, DROP), values(batch.table, DIGEST)
    lacking = [
        n
        for n, row in enumerate(rows)
        if row.image is not None and not (drops[n] or outcomes[n] or wanted == "entries")
    ]
    stored = {n: entry for n in lacking if (entry := entries[n]) and entry.file in shards}
    found = read_earlier(list(stored.values()), shards)
    records = {n: found.get((entry.file, entry.offset), b"") for n, entry in stored.items()}
    hashes = batch.spec.record_hashes([digests[n] for n in stored], records.values())
    for (n, entry), hashed in zip(stored.items(), hashes, strict=True):
        if hashed == entry.record_hash and wanted != "images":
            same[n] = records[n]
        else:
            outcomes[n] = image_in(records[n], entry, shards[entry.file].format)
    lacking = [n for n in lacking if outcomes[n] is None and n not in same]
    unmade, remake = [rows[n] for n in lacking], batch.spec.remake
    fresh = remake(unmade) if remake and unmade else decode_images(unmade, batch.spec.image)
    for n, outcome in zip(lacking, fresh, strict=False):
        outcomes[n] = outcome
    return outcomes[: lacking[len(fresh)]] if len(fresh) < len(lacking) else outcomes, same


def entry_of(row: Row, boxes: list[Box], facts: ImageFacts | None, mask_hash: bytes) -> Entry:
    """Returns a row's entry in the index. The writer fills in where the record lies."""
    labels = row.labels
    sizes: tuple[float, ...] = ()
    if boxes:
        labels = labels or tuple(box.label for box in boxes)
        sizes = tuple((box.xmax - box.xmin) * (box.ymax - box.ymin) for box in boxes)
    # By position, since names would double the time that this takes for each row.
    return Entry(
        row.id, str(row.split), only_class(row), labels, "", -1, 0,
        row.fingerprint or "", mask_hash, row.annotation_hash, sizes, facts,
    )  # fmt: skip
