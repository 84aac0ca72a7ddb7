"""What a decoder process does: read a batch of images, prepare them, and make their records."""

from __future__ import annotations

import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from shardmill.annotations import Problem
from shardmill.dataset.entry import Entry
from shardmill.imaging.prepare import content_hash, prepare_image
from shardmill.imaging.prepared import ImageFacts, PreparedImage
from shardmill.options import ImageOptions
from shardmill.pickling import pickled_by_position
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.rejections import Rejected, Rejection
from shardmill.workers.fetch import Content, read_ahead

T = TypeVar("T")

_MOST_REPLY_BYTES = 16 << 20


@dataclass(slots=True)
class Decoded:
    """A prepared image, and the content hash of its source mask if it has one."""

    image: PreparedImage
    mask_hash: bytes = b""


@pickled_by_position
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
    return _record(row, spec, facts, mask_hash, lambda boxes: b"")


def make_record(row: PlannedRow, spec: RecordSpec, decoded: Decoded | None) -> Record:
    """Returns the record of a row, from its image whether fresh or reused."""
    image, mask_hash = (decoded.image, decoded.mask_hash) if decoded else (None, b"")
    facts = image.facts if image else None
    return _record(row, spec, facts, mask_hash, lambda boxes: spec.serialize(row, image, boxes))


def _record(
    row: PlannedRow,
    spec: RecordSpec,
    facts: ImageFacts | None,
    mask_hash: bytes,
    serialize: Callable[..., bytes],
) -> Record:
    boxes, problems = spec.boxes(row, facts)
    entry = Entry(
        id=row.id,
        split=row.split,
        label=row.label,
        labels=row.labels or [box.label for box in boxes],
        shard="",
        offset=-1,
        length=0,
        fingerprint=row.fingerprint,
        mask_hash=mask_hash,
        annotation_hash=row.annotation_hash,
        box_sizes=[(box.xmax - box.xmin) * (box.ymax - box.ymin) for box in boxes],
        facts=facts,
    )
    return Record(serialize(boxes), entry, problems)


def decode_images(rows: Sequence[PlannedRow], spec: RecordSpec) -> list[Decoded | Rejection]:
    """Returns the outcomes of the first rows: at least one, and all unless they are large."""
    return _each(rows, spec, lambda row, decoded: decoded)


def decode_records(rows: Sequence[PlannedRow], spec: RecordSpec) -> list[Record | Rejection]:
    """Like `decode_images`, but also serializes, which spares the one process that writes."""
    return _each(rows, spec, lambda row, decoded: make_record(row, spec, decoded))


def _each(
    rows: Sequence[PlannedRow], spec: RecordSpec, finish: Callable[[PlannedRow, Decoded], T]
) -> list[T | Rejection]:
    outcomes: list[T | Rejection] = []
    size = 0
    for row, read in zip(rows, read_ahead(rows, spec.image), strict=True):
        try:
            decoded = _prepare(*read(), spec.image)
        except Rejected as why:
            outcomes.append(Rejection(row.id, row.row, why.reason, why.detail))
            continue
        outcomes.append(finish(row, decoded))
        size += len(decoded.image.encoded)
        if size > _MOST_REPLY_BYTES:
            break
    return outcomes


def _prepare(image: Content, mask: Content | None, options: ImageOptions) -> Decoded:
    # With no handler the alarm ends the process, which nothing else can do to a stuck C library.
    signal.setitimer(signal.ITIMER_REAL, options.decode_timeout)
    try:
        prepared = prepare_image(image, options, mask)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Decoded(prepared, b"" if mask is None else content_hash(mask))
