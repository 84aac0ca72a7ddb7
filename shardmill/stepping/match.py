"""The first stage of a step: a range of rows is joined with the outcomes of earlier builds."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from shardmill.model.rows import Row
from shardmill.model.summaries import Summary
from shardmill.planning.reuse import source_hashes
from shardmill.processes.shuffle import RunWriter
from shardmill.processes.workers import report_progress
from shardmill.records.columns import to_rows
from shardmill.records.planned import RecordSpec
from shardmill.stepping.job import given_hash
from shardmill.stepping.outcomes import OutcomeLine, lines_of, table_of
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions.entry import FILE

_ROWS_AT_ONCE = 4096
_CHECKSUMS_AT_ONCE = 16


@dataclass
class Matched(Summary):
    """The `outcomes` of the rows that have one, and the rows that are `waiting` for a call.

    Attributes:
        size: Of the outcomes.
        unpublished: How many of them the last version lacks.
        waiting_bytes: Those of the waiting rows' files.
    """

    outcomes: list[SortedRun] = field(default_factory=list)
    size: int = 0
    unpublished: int = 0
    waiting: list[SortedRun] = field(default_factory=list)
    waiting_bytes: int = 0


class MatchJob(NamedTuple):
    """The first `published` files of the `earlier` outcomes are the last version's."""

    rows: list[SortedRun]
    spec: RecordSpec
    earlier: list[SortedRun]
    published: int
    checksum: bool
    folder: Location


def match_rows(job: MatchJob, keys: KeyRange) -> Matched:
    matched, folder = Matched(), job.folder / f"{keys.start:016x}"
    if (planned := read_range(job.rows, keys)) is None:
        return matched
    known: dict[str, list[tuple[int, OutcomeLine]]] = defaultdict(list)
    if (earlier := read_range(job.earlier, keys)) is not None:
        for file, line in sorted(zip(earlier[FILE].to_pylist(), lines_of(earlier), strict=True)):
            known[line.id].append((file, line))

    def match(row: Row) -> tuple[int, OutcomeLine] | None:
        given = given_hash(row, job.spec) if row.id in known else b""
        lines = [(file, line) for file, line in known.get(row.id, ()) if line.given == given]
        if not (lines and job.checksum):
            return next((f for f in lines if f[1].fingerprint == row.fingerprint), None)
        image, mask = source_hashes(row, job.spec.image) or (b"", b"")
        return next((f for f in lines if f[1].content == (image or b"") + mask), None)

    outcomes, waiting = RunWriter(folder / "outcomes"), RunWriter(folder / "waiting")
    with ThreadPoolExecutor(_CHECKSUMS_AT_ONCE) as threads:
        for start in range(0, len(planned), _ROWS_AT_ONCE):
            rows = to_rows(table := planned[start : start + _ROWS_AT_ONCE])
            found = list((threads.map if job.checksum else map)(match, rows))
            pairs = list(zip(rows, found, strict=True))
            lines = [f[1]._replace(fingerprint=row.fingerprint or "") for row, f in pairs if f]
            own_keys = table[KEY].filter(pa.array([f is not None for f in found]))
            outcomes.add(table_of(lines).append_column(KEY, own_keys))
            waiting.add(table.filter(pa.array([f is None for f in found])))
            matched.size += sum(line.size for line in lines)
            matched.unpublished += sum(f[0] >= job.published for f in found if f)
            matched.waiting_bytes += sum(row.size for row, f in pairs if f is None)
            report_progress(len(rows))
    matched.outcomes, matched.waiting = outcomes.finish(), waiting.finish()
    return matched
