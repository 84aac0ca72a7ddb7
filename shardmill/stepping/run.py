"""The second stage of a step: it is called on a range of rows.

The examples' images go into a shard of a work folder, from which writing takes them as it takes
those of an interrupted build.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.model.summaries import Summary
from shardmill.processes.workers import report_progress
from shardmill.records.example import serialize_examples
from shardmill.records.features import ENCODED, MASK
from shardmill.records.framing import frame
from shardmill.stepping.call import Called
from shardmill.stepping.job import SentJob, given_hash
from shardmill.stepping.outcomes import OutcomeLine, table_of, write_outcomes
from shardmill.stepping.process import step_process
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range, write_run
from shardmill.versions import layout
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries
from shardmill.versions.ledger import Ledger, LedgerWriter
from shardmill.versions.metadata import ShardFormat, ShardInfo
from shardmill.versions.sorted_index import with_keys
from shardmill.versions.work_folder import Receipt, WorkFolder
from shardmill.writing.chunk import entry_of
from shardmill.writing.fitness import check_worker
from shardmill.writing.job import ShardPlan


@dataclass
class Calls(Summary):
    """What the step made of some `rows`.

    Attributes:
        size: Of the `outcomes`.
        ledger: The rows that could not be decoded. They have no outcome, so are tried again.
        examples: By split, those that have an image. `keys` are theirs.
        refused: By reason, the rows that it left out and the examples that cannot be stored.
        record_bytes: Of the examples' images.
        seconds: Summed over the processes, without their start.
    """

    rows: int = 0
    outcomes: list[SortedRun] = field(default_factory=list)
    size: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    examples: Counter[str] = field(default_factory=Counter)
    keys: list[SortedRun] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    record_bytes: int = 0
    seconds: float = 0.0


class CallJob(NamedTuple):
    sent: SentJob
    waiting: list[SortedRun]
    parts: int
    work: WorkFolder
    folder: Location


def shard_format(pixel_recipe: str, *, full: bool) -> ShardFormat:
    return ShardFormat(pixel_recipe, "none", ENCODED, MASK, full)


def run_step(job: CallJob, part: tuple[int, KeyRange]) -> Calls:
    (number, keys), step, calls = part, job.sent.load(), Calls()
    if (table := read_range(job.waiting, keys)) is None:
        return calls
    name, folder = layout.shard_name("step", number, job.parts, "none"), job.folder / str(number)
    check_worker(ShardPlan(name, "", job.waiting, keys, 0), step.spec.image, step.pixel_recipe)
    ledger, lines, entries = LedgerWriter(folder), list[OutcomeLine](), list[Entry]()
    with (
        step_process(job.sent) as process,
        job.work.shard_file(name).writing() as path,
        open(path, "wb") as shard,
    ):
        started = time.perf_counter()
        for row, result in process.results([table]):
            if isinstance(result, Rejection):
                ledger.add(result)
            else:
                given, text = given_hash(row, step.spec), result.outcome.to_text()
                lines.append(
                    OutcomeLine(row.id, given, row.fingerprint or "", result.content, text)
                )
                entries += _store(row, result, shard, calls)
            report_progress(1)
        calls.seconds, calls.record_bytes = time.perf_counter() - started, shard.tell()
    write_entries(job.work.index_file(name), entries)
    job.work.write_receipt(Receipt(ShardInfo(name, "", len(entries), calls.record_bytes, "")))
    # Last, since an outcome promises that its images are at hand.
    write_outcomes(job.work.version_folder, step.recipe, number, outcomes := table_of(lines))
    ids = pa.table({"id": pa.array([entry.id for entry in entries], pa.string())})
    calls.outcomes = write_run(folder / "outcomes", with_keys(outcomes, step.seed))
    calls.keys = write_run(folder / "keys", with_keys(ids, step.seed).drop_columns("id"))
    calls.rows, calls.size = len(table), sum(line.size for line in lines)
    calls.ledger = ledger.finish()
    return calls


def _store(row: Row, called: Called, shard: BinaryIO, calls: Calls) -> Iterator[Entry]:
    if not called.outcome.examples:
        calls.refused[str(Reason.EXCLUDED)] += 1
    for made in called.outcome.examples:
        if made.rejected:
            calls.refused[made.rejected[0]] += 1
            continue
        decoded, example = called.images[made.id], Row(made.id, 0, fingerprint=made.fingerprint)
        image = decoded.image
        entry = entry_of(example, [], image.facts, decoded.mask_hash)
        entry.offset = shard.tell()
        files = {ENCODED: image.encoded, MASK: image.mask or b""}
        (record,) = serialize_examples((key, "bytes", [[file]]) for key, file in files.items())
        entry.length = shard.write(frame(record))
        calls.examples[str(row.split)] += 1
        yield entry
