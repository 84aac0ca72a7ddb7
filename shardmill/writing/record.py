"""From a row and its prepared image to its record and its entry in the index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shardmill.imaging.prepared import ImageFacts
from shardmill.model.annotations import Box, Problem
from shardmill.records.example import ExampleForm
from shardmill.records.framing import OVERHEAD
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.versions.entry import Entry
from shardmill.writing.decode import Decoded


@dataclass(slots=True)
class Record:
    """A serialized Example, and its entry. The writer fills in where the record lies."""

    payload: bytes
    entry: Entry
    problems: Sequence[Problem]


def describe(
    row: PlannedRow, spec: RecordSpec, facts: ImageFacts | None, mask_hash: bytes
) -> Record:
    """Returns a row's entry and problems, which need no pixels, with an empty payload."""
    boxes, problems = spec.boxes(row, facts)
    return Record(b"", _entry(row, boxes, facts, mask_hash, 0), problems)


def make_record(
    row: PlannedRow, spec: RecordSpec, decoded: Decoded | None, form: ExampleForm | None = None
) -> Record:
    """Returns the record of a row. Whoever makes many passes one `spec.form()` for a batch."""
    image, mask_hash = (decoded.image, decoded.mask_hash) if decoded else (None, b"")
    facts = image.facts if image else None
    boxes, problems = spec.boxes(row, facts)
    payload = (form or spec.form()).serialize(spec.values(row, image, boxes))
    return Record(payload, _entry(row, boxes, facts, mask_hash, len(payload) + OVERHEAD), problems)


def _entry(
    row: PlannedRow, boxes: list[Box], facts: ImageFacts | None, mask_hash: bytes, length: int
) -> Entry:
    return Entry(
        id=row.id,
        split=row.split,
        label=row.label,
        labels=row.labels or [box.label for box in boxes],
        shard="",
        offset=-1,
        length=length,
        fingerprint=row.fingerprint,
        mask_hash=mask_hash,
        annotation_hash=row.annotation_hash,
        box_sizes=[(box.xmax - box.xmin) * (box.ymax - box.ymin) for box in boxes],
        facts=facts,
    )
