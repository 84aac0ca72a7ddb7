"""All the work for each row of a batch, so that the one process that writes has next to none."""

from __future__ import annotations

from collections.abc import Mapping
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
from shardmill.versions.entry import Entry, Flat
from shardmill.writing.batches import (
    DIGEST,
    DROP,
    Batch,
    EarlierEntry,
    Outcome,
    earlier_entries,
    values,
)
from shardmill.writing.decode import decode_images
from shardmill.writing.earlier import EarlierShard, read_earlier
from shardmill.writing.remeasure import fill_in_measures

# Serialized `records`; only their `entries`, for a shard that is copied whole; or only `images`.
Wanted = Literal["records", "entries", "images"]


@dataclass(slots=True)
class Chunk:
    """What became of some consecutive planned rows.

    Attributes:
        images: The outcome of each row, where nothing else is wanted.
        entries: One for each record, as plain values, which cost the least to unpickle.
        digested: What these records add to the shard's digest.
        copies: The entry of each row that `--dedupe` leaves out, and the sum of their keys.
        decoded: The keys of the records whose image no earlier build made.
    """

    rows: int = 0
    images: list[Outcome | None] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)
    entries: list[Flat] = field(default_factory=list)
    digested: bytearray = field(default_factory=bytearray)
    problems: list[Problem] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    copies: list[Flat] = field(default_factory=list)
    copies_sum: int = 0
    decoded: list[int] = field(default_factory=list)
    most_pixels: int = 0


def make_chunk(batch: Batch, shards: Mapping[int, EarlierShard], wanted: Wanted) -> Chunk:
    """Returns the chunk of the first rows: at least one, and all unless they are large."""
    table, spec = batch.table, batch.spec
    chunk, form = Chunk(), spec.form()
    rows, entries = to_rows(table), earlier_entries(table)
    keys, digests, drops = (values(table, name) for name in (KEY, DIGEST, DROP))
    for n, outcome in enumerate(_outcomes(batch, rows, entries, shards, wanted)):
        row, earlier = rows[n], entries[n]
        chunk.rows += 1
        if wanted == "images":
            chunk.images.append(outcome)
            continue
        if isinstance(outcome, Rejection):
            chunk.rejections.append(outcome)
            continue
        facts, mask_hash = None, b""
        if outcome is not None:
            facts, mask_hash = outcome.image.facts, outcome.mask_hash
        elif earlier is not None:
            facts, mask_hash = earlier.facts, earlier.mask_hash
        boxes, problems = spec.boxes(row, facts)
        entry = entry_of(row, boxes, facts, mask_hash)
        if drops[n]:
            chunk.copies.append(entry.flat())
            chunk.copies_sum += keys[n]
            continue
        if wanted == "entries" and earlier is not None:
            entry.length = earlier.length
        else:
            image = outcome.image if outcome else None
            chunk.payloads.append(form.serialize(spec.values(row, image, boxes)))
            entry.length = len(chunk.payloads[-1]) + OVERHEAD
        if outcome is not None and not outcome.reused:
            chunk.decoded.append(keys[n])
        chunk.entries.append(entry.flat())
        chunk.digested += digests[n] + (facts.content_hash if facts else b"") + mask_hash
        chunk.problems += problems
        chunk.most_pixels = max(chunk.most_pixels, facts.width * facts.height if facts else 0)
    return chunk


def _outcomes(
    batch: Batch,
    rows: list[Row],
    entries: list[EarlierEntry | None],
    shards: Mapping[int, EarlierShard],
    wanted: Wanted,
) -> list[Outcome | None]:
    """Returns the first rows' images, reused or decoded; None where a row needs none."""
    outcomes, drops = list(batch.ready), values(batch.table, DROP)
    lacking = [
        n
        for n, row in enumerate(rows)
        if row.image is not None and not (drops[n] or outcomes[n] or wanted == "entries")
    ]
    stored = {n: entry for n in lacking if (entry := entries[n]) and entry.file in shards}
    found = read_earlier(list(stored.values()), shards)
    for n, entry in stored.items():
        outcomes[n] = found.get((entry.file, entry.offset))
    for reused in found.values():
        fill_in_measures(reused.image, batch.spec.image)
    lacking = [n for n in lacking if outcomes[n] is None]
    unmade, remake = [rows[n] for n in lacking], batch.spec.remake
    fresh = remake(unmade) if remake and unmade else decode_images(unmade, batch.spec.image)
    for n, outcome in zip(lacking, fresh, strict=False):
        outcomes[n] = outcome
    return outcomes[: lacking[len(fresh)]] if len(fresh) < len(lacking) else outcomes


def entry_of(row: Row, boxes: list[Box], facts: ImageFacts | None, mask_hash: bytes) -> Entry:
    """Returns a row's entry in the index. The writer fills in where the record lies."""
    return Entry(
        id=row.id,
        split=str(row.split),
        label=only_class(row),
        labels=row.labels or [box.label for box in boxes],
        shard="",
        offset=-1,
        length=0,
        fingerprint=row.fingerprint or "",
        mask_hash=mask_hash,
        annotation_hash=row.annotation_hash,
        box_sizes=[(box.xmax - box.xmin) * (box.ymax - box.ymin) for box in boxes],
        facts=facts,
    )
