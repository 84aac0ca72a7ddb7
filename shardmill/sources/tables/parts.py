"""A manifest as parts. What one row cannot tell is settled first, so that all parts agree."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TypeAlias

from shardmill.processes.workers import Workers, with_progress
from shardmill.sources.base import PART_ROWS, SourcePart, batched
from shardmill.sources.tables.cutting import cut_tables
from shardmill.sources.tables.label_cells import label_text, shape_of
from shardmill.sources.tables.reader import MOST_COLUMNS, Excerpt, RowReader
from shardmill.sources.tables.roles import Roles
from shardmill.sources.tables.table import SAMPLE_ROWS, Cells

_Batch: TypeAlias = list[tuple[int, Excerpt]]  # each after its place among all excerpts


@dataclass
class _Preview:
    """The few things in an excerpt that bear on how the other excerpts are read."""

    last_line: int = 0
    keys: list[list[str]] = field(default_factory=list)  # of each record that has a new one
    labels: list[str] = field(default_factory=list)  # the first of each shape
    has_minus_one: bool = False


def manifest_parts(reader: RowReader, workers: Workers) -> list[SourcePart]:
    """Returns the parts. A table that is small, or cannot be sent away, is read as it comes."""
    files = reader.files
    tables = [excerpt.file.table for excerpt in files]
    rows = sum(table.expected_rows or PART_ROWS * bool(table.text) for table in tables)
    if rows < workers.fewest_rows or not all(excerpt.is_portable for excerpt in files):
        cut_tables(tables, Workers(), None)
        if reader.labels:
            reader.labels.settle(None)
        return [SourcePart(partial(reader.rows, files), expected_rows=rows or None)]
    share = -(-rows // workers.parts_for(rows, PART_ROWS))
    spans = cut_tables(tables, workers, share)
    excerpts = [replace(f, span=span) for f, own in zip(files, spans, strict=True) for span in own]
    batches = batched(list(enumerate(excerpts)), lambda item: item[1].expected_rows, share)
    previews = _settle_columns(reader, batches, workers)
    reader.withholds_test_labels = _withholds_test_labels(reader, batches, previews, workers)
    reader.files = []
    # Row numbers go on from the last row of one file to the next file.
    before = last = 0
    for place, excerpt in enumerate(excerpts):
        if not excerpt.span.start:
            before, last = before + last, sum(excerpt.file.table.row_groups)
        excerpt.before, last = before, max(last, previews[place].last_line if previews else 0)
    groups = ([excerpt for _, excerpt in batch] for batch in batches)
    return [
        SourcePart(partial(reader.rows, group), True, sum(s.expected_rows for s in group))
        for group in groups
    ]


def _settle_columns(reader: RowReader, batches: list[_Batch], workers: Workers) -> list[_Preview]:
    """Shows the reader every key and shape of label. Returns nothing if the sample was enough."""
    files, roles = reader.files, reader.roles
    head = [r for r in files[0].file.table.sample if not roles.is_aside(r)]
    texts = [label_text(record.get(column)) for record in head for column in roles.labels[:1]]
    needed = roles.table.open_ended or (len(files) > 1 and any(f.file.table.text for f in files))
    needed = needed or bool(reader.labels and reader.labels.needs_more_than(texts))
    previews: list[_Preview] = []
    while needed:
        labels = roles.labels
        found = workers.map("Looking at the columns", partial(_preview, roles), batches, None)
        previews = [found[place] for place in sorted(found)]
        texts = [text for preview in previews for text in preview.labels]
        for preview in previews:
            for keys in preview.keys:
                reader.with_new_columns(dict.fromkeys(keys))
        needed = roles.labels != labels
    if reader.labels:
        reader.labels.settle(texts)
    return previews


def _preview(roles: Roles, batch: _Batch) -> dict[int, _Preview]:
    previews = {}
    for place, excerpt in batch:
        preview = previews[place] = _Preview()
        keys, shapes = set(roles.table.columns), dict[object, str]()
        for preview.last_line, record in with_progress(excerpt.file.table.records(excerpt.span)):
            if not isinstance(record, dict):
                continue
            if not keys.issuperset(record) and len(preview.keys) <= MOST_COLUMNS:
                keys.update(record)
                preview.keys.append(list(record))
            for column in roles.labels:
                preview.has_minus_one |= "-1" in str(record.get(column)) or column == "-1"
            if roles.labels:
                shape = shape_of(text := label_text(record.get(roles.labels[0])))
                if shape not in shapes and not roles.is_aside(record):
                    shapes[shape] = text
        preview.labels = list(shapes.values())
    return previews


def _withholds_test_labels(
    reader: RowReader, batches: list[_Batch], previews: list[_Preview], workers: Workers
) -> bool:
    """Answers as `RowReader` would from the whole table, but reads it only as a last resort."""
    roles, last = reader.roles, batches[-1][-1][1]
    if not reader.labels or not (roles.split or any(f.file.split for f in reader.files)):
        return False
    names = roles.table.class_names.get(roles.labels[0])
    if "-1" not in names if names else previews and not any(p.has_minus_one for p in previews):
        return False
    # A table that is sorted by split has its test rows at one end.
    ends: list[tuple[Excerpt, Iterable[Cells]]] = [(f, f.file.table.sample) for f in reader.files]
    ends.append((last, islice(reader.examples(last), SAMPLE_ROWS)))
    if any(reader.shows_test_labels(*end) for end in ends):
        return False
    reader.files = []
    return not workers.map("Looking at the labels", partial(_showing, reader), batches, None)


def _showing(reader: RowReader, batch: _Batch) -> int:
    return sum(reader.shows_test_labels(e, with_progress(reader.examples(e))) for _, e in batch)
