"""All the work for each row of a batch, so that the one process that writes has next to none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from shardmill.model.annotations import Problem
from shardmill.model.rejections import Rejection
from shardmill.records.planned import RecordSpec
from shardmill.versions.entry import Entry, Flat
from shardmill.versions.tasks import Batch, ShardDigest, Task
from shardmill.writing.decode import Decoded, decode_images
from shardmill.writing.record import describe, make_record

# The outcomes that need no decoder, by the row's id.
Ready = Mapping[str, Decoded | Rejection]


@dataclass(slots=True)
class Chunk:
    """What became of some consecutive rows of a shard.

    Attributes:
        entries: One for each record, as plain values, which cost the least to unpickle.
        digested: What these records add to the `ShardDigest`.
        dropped: The entry and row number of each copy that `--dedupe` leaves out.
        decoded: How many of the records have an image that no earlier build made.
    """

    payloads: list[bytes] = field(default_factory=list)
    entries: list[Flat] = field(default_factory=list)
    digested: bytearray = field(default_factory=bytearray)
    problems: list[Problem] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    dropped: list[tuple[Entry, int]] = field(default_factory=list)
    decoded: int = 0

    @property
    def rows(self) -> int:
        return len(self.entries) + len(self.rejections) + len(self.dropped)


def is_pending(task: Task, ready: Ready) -> bool:
    """Whether the task's image has still to be decoded."""
    return task.row.image is not None and not task.drop and task.row.id not in ready


def make_chunk(batch: Batch, start: int, spec: RecordSpec, ready: Ready) -> Chunk:
    """Returns the `chunk_of` a batch's tasks from `start` on."""
    return chunk_of(batch.tasks()[start:], spec, ready)


def chunk_of(tasks: list[Task], spec: RecordSpec, ready: Ready, *, copied: bool = False) -> Chunk:
    """Returns the chunk of the first tasks: at least one, and all unless they are large.

    Where the shard is `copied` whole from its donor, the records are only described.
    """
    pending = [] if copied else [task.row for task in tasks if is_pending(task, ready)]
    fresh = iter(decode_images(pending, spec.image))
    chunk, form = Chunk(), spec.form()
    for task in tasks:
        row, known = task.row, task.known
        if known is not None and (task.drop or copied):
            record = describe(row, spec, known.facts, known.mask_hash)
            if task.drop:
                chunk.dropped.append((record.entry, row.row))
                continue
            record.entry.length = known.length
        else:
            outcome = None if row.image is None else ready.get(row.id) or next(fresh, None)
            if outcome is None and row.image is not None:
                break  # the decoder has handed back the rest
            if isinstance(outcome, Rejection):
                chunk.rejections.append(outcome)
                continue
            record = make_record(row, spec, outcome, form)
            chunk.payloads.append(record.payload)
            chunk.decoded += outcome is not None and not outcome.reused
        chunk.entries.append(record.entry.flat())
        chunk.digested += ShardDigest.part(row, record.entry)
        chunk.problems += record.problems
    return chunk
