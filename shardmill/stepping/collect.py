"""The last stage of a step: outcomes become rows, which are planned as a source's would be."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

from shardmill.model.annotations import Fault, Objects, Problem
from shardmill.model.example import MADE_FROM
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.model.summaries import Summary
from shardmill.options import BuildOptions
from shardmill.planning.read import Survey, keyed_table
from shardmill.processes.shuffle import RunWriter
from shardmill.processes.workers import with_progress
from shardmill.records.columns import to_rows
from shardmill.sources.base import Item
from shardmill.sources.tables.cells import to_bytes
from shardmill.stepping.outcomes import Made, StepOutcome, lines_of
from shardmill.storage import Location
from shardmill.storage.sorted_runs import KeyRange, SortedRun, read_range
from shardmill.versions.ledger import LedgerWriter

BOXES, MASKS, LABELS, SEVERAL_LABELS, TARGETS = "boxes", "masks", "labels", "several", "targets"
_ROWS_AT_ONCE = 4096


@dataclass
class Collected(Summary):
    """`having` names the first example with `BOXES`, the first with `MASKS`, and so on."""

    survey: Survey = field(default_factory=Survey)
    having: dict[str, list[str]] = field(default_factory=dict)
    left_out: int = 0

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.having = {kind: heapq.nsmallest(1, ids) for kind, ids in self.having.items()}


class CollectJob(NamedTuple):
    rows: list[SortedRun]
    outcomes: list[SortedRun]
    options: BuildOptions
    folder: Location


def row_of(example: Row) -> str:
    """Returns the id of the source's row, which is all that an example has for an image."""
    assert isinstance(example.image, bytes)
    return example.image.decode()


def collect_examples(job: CollectJob, keys: KeyRange) -> Collected:
    collected, folder = Collected(), job.folder / f"{keys.start:016x}"
    survey, writer, ledger = collected.survey, RunWriter(folder), LedgerWriter(folder)
    items = _items(job, keys, collected)
    while some := list(islice(items, _ROWS_AT_ONCE)):
        rows = []
        for item in some:
            if isinstance(item, Row):
                survey.columns.observe(item, job.options.source)
                rows.append(item)
            else:
                ledger.add(item)
        if rows:
            writer.add(keyed_table(rows, job.options.splits.seed))
    survey.runs, survey.ledger = writer.finish(), ledger.finish()
    return collected


def _items(job: CollectJob, keys: KeyRange, collected: Collected) -> Iterator[Item]:
    texts = {line.id: line.outcome for line in lines_of(read_range(job.outcomes, keys))}
    if not texts or (planned := read_range(job.rows, keys)) is None:
        return
    tables = (planned[at : at + _ROWS_AT_ONCE] for at in range(0, len(planned), _ROWS_AT_ONCE))
    for row in with_progress(row for table in tables for row in to_rows(table) if row.id in texts):
        outcome = StepOutcome.from_text(texts[row.id])
        yield from (Problem(row.id, Fault(code), detail) for code, detail in outcome.problems)
        if not outcome.examples:
            collected.left_out += 1
            yield Rejection(row.id, row.row, Reason.EXCLUDED, "--step returned no example for it")
        for made in outcome.examples:
            if made.rejected:
                yield Rejection(made.id, row.row, Reason(made.rejected[0]), made.rejected[1])
            else:
                yield (example := _example(made, row))
                _observe(made, example, collected)


def _example(made: Made, row: Row) -> Row:
    cells = made.columns if made.id == row.id else {**made.columns, MADE_FROM: row.id}
    return Row(
        id=made.id,
        row=row.row,
        image=row.id.encode(),
        filename=row.filename,
        labels=tuple(map(str, made.labels)),
        split=row.split,
        columns={name: _stored(cell) for name, cell in cells.items()},
        objects=Objects(tuple(made.boxes)) if made.boxes else None,
        mask=row.id.encode() if made.has_mask else None,
        source_id=row.source_id if made.id == row.id else None,
        fingerprint=made.fingerprint,
        size=made.size,
    )


def _stored(cell: Any) -> Any:
    """As bytes, a text such as "12" is not taken for a number."""
    if isinstance(cell, list):
        return list(map(_stored, cell))
    return to_bytes(cell) if isinstance(cell, str) else cell


def _observe(made: Made, example: Row, collected: Collected) -> None:
    is_target = any(isinstance(label, float) for label in made.labels)
    if labels := example.named:
        collected.survey.labelled_splits.add(str(example.split))
        collected.survey.labels.add(labels, "float" if is_target else "class")
    has = {
        BOXES: made.boxes,
        MASKS: made.has_mask,
        LABELS: made.labels,
        SEVERAL_LABELS: len(set(made.labels)) > 1,
        TARGETS: is_target,
    }
    for kind in filter(has.get, has):
        collected.having[kind] = [min([made.id, *collected.having.get(kind, ())])]
