"""The first stage: a part of the source becomes sorted runs, and a survey of what they hold."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple, Self

import pyarrow as pa

from shardmill.model.errors import UsageError
from shardmill.model.hashes import order_hash
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TRAIN
from shardmill.model.summaries import Summary
from shardmill.options import BuildOptions
from shardmill.planning.classes import SeenLabels
from shardmill.processes.shuffle import RunWriter, narrowed, ranges_of, rows_in
from shardmill.processes.workers import Workers, report_progress
from shardmill.records.columns import to_rows, to_table
from shardmill.sources.base import OpenedSource, Remarks, SourcePart
from shardmill.sources.paths.fingerprints import Fingerprints
from shardmill.sources.several import SeveralSources, naming
from shardmill.sources.tables.columns import ColumnSurvey
from shardmill.sources.tables.identity import numbered
from shardmill.storage import Location
from shardmill.storage.arrays import array_of, numpy_of, taken
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range
from shardmill.versions.ledger import Ledger, LedgerWriter

# As Python objects, rows take several times the memory of their columns.
_ROWS_AT_ONCE = 4096
_BYTES_AT_ONCE = 4 << 20
_MISSING_NAMED = 64


@dataclass
class SourceSurvey(Summary):
    """What is kept apart for each of several sources."""

    labels: SeenLabels = field(default_factory=SeenLabels)
    columns: ColumnSurvey = field(default_factory=ColumnSurvey)
    has_train: bool = False


@dataclass
class Survey(Summary):
    """What some rows hold.

    Attributes:
        splits: The source's own, with "" for none.
        labelled_splits: Those of them in which a row has a label.
        missing: A few of the files that were not found.
        of_sources: With several sources, what takes the place of `labels` and `columns`.
    """

    runs: list[SortedRun] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)
    labels: SeenLabels = field(default_factory=SeenLabels)
    columns: ColumnSurvey = field(default_factory=ColumnSurvey)
    remarks: Remarks = field(default_factory=Remarks)
    splits: set[str] = field(default_factory=set)
    labelled_splits: set[str] = field(default_factory=set)
    keeps_repeats: bool = False
    missing: list[str] = field(default_factory=list)
    of_sources: dict[str, SourceSurvey] = field(default_factory=dict)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.missing = heapq.nsmallest(_MISSING_NAMED, self.missing, key=hash)

    def metrics(self) -> dict[str, int]:
        rejected = self.ledger.rejected
        return {"rows_read": rows_in(self.runs) + rejected, "rows_rejected": rejected}

    @property
    def has_train(self) -> bool:
        return bool(self.splits & {"", TRAIN})


class ReadJob(NamedTuple):
    """`label_type` is `class` or `float` where that is known before the labels are."""

    options: BuildOptions
    label_type: str | None
    folder: Location


def read_source(
    source: OpenedSource, options: BuildOptions, workers: Workers, folder: Location
) -> Survey:
    """Reads every row, and finds the size and fingerprint of its files."""
    if isinstance(source, SeveralSources):
        return _read_several(source, options, workers, folder)
    parts = source.parts(workers, folder / "parts")
    classes = source.has_boxes or options.source.multi_label or options.splits.labels is not None
    job = ReadJob(options, source.label_type or ("class" if classes else None), folder / "read")
    survey = _read(job, parts, workers)
    if more := source.finish(survey.remarks, workers, folder / "parts"):
        survey.merge(_read(job._replace(folder=folder / "more"), more, workers))
    if not survey.runs and not survey.ledger.rejected:
        raise UsageError("The source has no rows. Give a manifest or folder that has some.")
    runs = survey.runs = narrowed(survey.runs, workers, folder / "merged")
    if survey.keeps_repeats:
        number = partial(number_repeats, runs, options.splits.seed, folder / "repeats")
        repeats = workers.map("Numbering repeats", number, ranges_of(runs, workers), rows_in(runs))
        survey.runs = runs + narrowed(repeats, workers, folder / "merged repeats")
    return survey


def _read_several(
    source: SeveralSources, options: BuildOptions, workers: Workers, folder: Location
) -> Survey:
    survey = Survey()
    for number, member in enumerate(source.members):
        with naming(member.name):
            own_options = replace(options, source=member.options)
            own = read_source(member.marked(), own_options, workers, folder / f"{number:04d}")
        survey.of_sources[member.name] = SourceSurvey(own.labels, own.columns, own.has_train)
        survey.merge(replace(own, labels=SeenLabels(), columns=ColumnSurvey(), remarks=Remarks()))
    source.gather()
    if survey.labelled_splits & {"", TRAIN}:  # rows without a split join another source's train
        survey.labelled_splits |= {"", TRAIN}
    survey.runs = narrowed(survey.runs, workers, folder / "merged")
    return survey


def _read(job: ReadJob, parts: list[SourcePart], workers: Workers) -> Survey:
    counts = [part.expected_rows for part in parts]
    rows = None if None in counts else sum(filter(None, counts))
    run = workers.map if all(part.portable for part in parts) else workers.here
    return run("Reading the source", partial(read_rows, job), list(enumerate(parts)), rows)


def read_rows(job: ReadJob, numbered_part: tuple[int, SourcePart]) -> Survey:
    number, part = numbered_part
    survey, folder = Survey(), job.folder / f"{number:06d}"
    writer, ledger = RunWriter(folder), LedgerWriter(folder)
    with closing(Fingerprints(part.expected_rows)) as fingerprints:
        items, at_once = part.rows(survey.remarks), 16
        while some := list(islice(items, at_once)):
            rows = []
            for item in some:
                if not isinstance(item, Row):
                    ledger.add(item)
                elif item.objects and (excess := item.objects.excess):
                    ledger.add(Rejection(item.id, item.row, Reason.BAD_ANNOTATION, excess))
                else:
                    _find_files(item, fingerprints, survey)
                    rows.append(item)
            if rows:
                _observe(rows, survey, job)
                writer.add(table := keyed_table(rows, job.options.splits.seed))
                at_once = min(
                    4 * at_once, _ROWS_AT_ONCE, 1 + len(rows) * _BYTES_AT_ONCE // table.nbytes
                )
            report_progress(len(some))
    for column in survey.columns.columns.values():
        column.seen.clear()
    survey.runs, survey.ledger = writer.finish(), ledger.finish()
    return survey


def keyed_table(rows: list[Row], seed: int) -> pa.Table:
    keys = array_of([order_hash(row.id, seed) for row in rows], pa.uint64())
    return to_table(rows).append_column(KEY, keys)


def _observe(rows: list[Row], survey: Survey, job: ReadJob) -> None:
    named = ((row.split, tuple(row.named)) for row in rows)
    for split, labels in dict.fromkeys(named):
        survey.splits.add(split or "")
        if labels:
            survey.labelled_splits.add(split or "")
            survey.labels.add(labels, job.label_type)
    survey.keeps_repeats |= any(row.keeps_repeats for row in rows)
    for row in rows:
        survey.columns.observe(row, job.options.source)


def _find_files(row: Row, fingerprints: Fingerprints, survey: Survey) -> None:
    file, known, row.fingerprint = row.image, row.fingerprint, ""
    try:
        if file is not None:
            size, row.fingerprint = fingerprints.info(file, known)
            row.size += size
        if (file := row.mask) is not None:
            size, fingerprint = fingerprints.info(file)
            row.size, row.fingerprint = row.size + size, f"{row.fingerprint} {fingerprint}"
    except Rejected as why:
        row.missing = why.detail
        if len(survey.missing) < 2:
            survey.missing.append(str(file))


def number_repeats(
    runs: list[SortedRun], seed: int, folder: Location, keys: KeyRange
) -> list[SortedRun]:
    """Returns the repeats that are to be kept, each with an id and so a key of its own."""
    writer = RunWriter(folder / f"{keys.start:016x}")
    for groups in _groups(runs, keys):
        repeats = [
            numbered(row, n)
            for _, rows in groups
            if rows[0].keeps_repeats
            for n, row in enumerate(rows[1:], 2)
        ]
        if repeats:
            writer.add(keyed_table(repeats, seed))
    return writer.finish()


def rows_by_id(runs: list[SortedRun], keys: KeyRange) -> Iterator[list[tuple[int, list[Row]]]]:
    """Yields, a stretch at a time and in order, each id's key and rows."""
    for groups in _groups(runs, keys):
        yield [(key, rows[:1] if rows[0].keeps_repeats else rows) for key, rows in groups]


def _groups(runs: list[SortedRun], keys: KeyRange) -> Iterator[list[tuple[int, list[Row]]]]:
    if (table := read_range(runs, keys)) is None:
        return
    table = taken(table, numpy_of(table[KEY]).argsort(kind="stable"))
    ordered, start = numpy_of(table[KEY]), 0
    while start < len(table):
        stop = int(ordered.searchsorted(ordered[: start + _ROWS_AT_ONCE][-1], "right"))
        rows = to_rows(table[start:stop])
        own = ordered[start:stop].tolist()
        if len(set(own)) == len(own):  # as nearly always
            yield list(zip(own, ([row] for row in rows), strict=True))
        else:
            keyed = sorted(zip(own, rows, strict=True), key=lambda k: (k[0], k[1].id, k[1].row))
            by_id = groupby(keyed, lambda k: (k[0], k[1].id))
            yield [(key, [row for _, row in same]) for (key, _), same in by_id]
        report_progress(stop - start)
        start = stop
