"""Which rows are built: the label options, `--where`, `--sample` and `--max-per-class`, in turn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardmill.model.condition import Condition
from shardmill.model.hashes import sample_hash
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from shardmill.planning.exclusions import ChoiceCounts
from shardmill.planning.read import rows_by_id
from shardmill.planning.relabelling import Relabelling
from shardmill.sources.several import COLUMN
from shardmill.sources.tables.columns import ColumnTypes
from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range

ROW_NAMES = ("id", "label", "split")


class Omitted(NamedTuple):
    """A row that an option left out."""

    row: Row
    option: str
    detail: str


@dataclass(frozen=True)
class Chooser:
    """Chooses among the rows of one id, before they are merged.

    Attributes:
        has_many_labels: Whether an image has boxes or several labels. It then outlasts them.
        labelled_splits: Those in which a row without a label is not just an unlabelled one.
        aliases: The names that `--labels` gives to numbers.
        classes: The labels that `--max-per-class` counts.
        within_limit: The keys of the rows that it keeps, once they are known.
    """

    options: BuildOptions
    relabelling: Relabelling
    condition: Condition | None
    columns: ColumnTypes
    has_many_labels: bool
    labelled_splits: set[str]
    aliases: dict[str, str]
    classes: set[str]
    within_limit: list[SortedRun] | None = None

    @property
    def is_idle(self) -> bool:
        choice = self.options.choice
        filters = choice.keep_labels or choice.sample or choice.max_per_class
        return not (self.relabelling or self.condition or filters)

    def within(self, keys: KeyRange, split_of: Callable[[Row], str]) -> RangeChooser:
        kept = None
        if self.within_limit is not None:
            table = read_range(self.within_limit, keys)
            kept = set() if table is None else set(table[KEY].to_pylist())
        return RangeChooser(self, split_of, kept)

    def chosen_rows(
        self, runs: list[SortedRun], keys: KeyRange, split_of: Callable[[Row], str]
    ) -> Iterator[list[tuple[int, list[Row]]]]:
        """Like `rows_by_id`, for the rows that are kept, with the labels that they keep."""
        choose = self.within(keys, split_of).choose
        for groups in rows_by_id(runs, keys):
            chosen = groups if self.is_idle else [(k, choose(k, rows)[0]) for k, rows in groups]
            yield [(key, rows) for key, rows in chosen if rows]


@dataclass
class RangeChooser:
    """A `Chooser` at work on one range."""

    chooser: Chooser
    split_of: Callable[[Row], str]
    within_limit: set[int] | None
    counts: ChoiceCounts = field(default_factory=ChoiceCounts)

    def choose(self, key: int, rows: list[Row]) -> tuple[list[Row], list[Rejection]]:
        """Returns the rows to merge, relabelled, and the rejections. An id left out has one."""
        first, omitted, lost = rows[0], list[Omitted](), Counter[str]()
        kept = self._by_labels(rows, omitted, lost)
        if kept and self.chooser.condition:
            kept = self._by_condition(kept, self.chooser.condition, omitted)
        if kept and (whole := self._by_hash(key, kept)):
            kept, omitted = [], [whole]
        if not kept:
            omitted = [omitted[-1]._replace(row=first)]
        elif self.chooser.has_many_labels:  # its rows count as one, and that one is kept
            for row, option, _ in omitted:
                lost[option] += len(row.named)
            self.counts.labels.update(+lost)
            self.counts.emptied += bool(+lost) and not any(row.named for row in kept)
            omitted = []
        self.counts.rows.update(option for _, option, _ in omitted)
        return kept, [
            Rejection(row.id, row.row, Reason.EXCLUDED, f"{flag(option)} {detail}")
            for row, option, detail in omitted
        ]

    def _by_labels(self, rows: list[Row], omitted: list[Omitted], lost: Counter[str]) -> list[Row]:
        chooser, kept = self.chooser, []
        relabelling, keeps = chooser.relabelling, chooser.options.choice.keep_labels
        if not (relabelling or keeps):
            return rows
        for row in rows:
            labels = relabelling.apply(row)
            lost.update(relabelling.dropped[label] for label in labels)
            if chooser.has_many_labels or row.labels:
                kept.append(row)
            elif labels:
                option = relabelling.dropped[labels[0]]
                omitted.append(Omitted(row, option, f"leaves out its label {labels[0]!r}"))
            elif keeps and (row.split or "") in chooser.labelled_splits:
                omitted.append(Omitted(row, "keep_labels", "leaves out a row without a label"))
            else:
                kept.append(row)
        return kept

    def _by_condition(
        self, rows: list[Row], condition: Condition, omitted: list[Omitted]
    ) -> list[Row]:
        """Where an image has a row for each box or label, `label` is those of all its rows."""
        aliases, kept = self.chooser.aliases, []
        for row in rows:
            values = self._cells(row, condition.names) | {"id": row.id}
            if "label" in condition.names:
                having = rows if self.chooser.has_many_labels else [row]
                labels = [aliases.get(label, label) for own in having for label in own.named]
                is_one = len(labels) == 1 and not self.chooser.has_many_labels
                values["label"] = labels[0] if is_one else labels
            if "split" in condition.names:
                values["split"] = self.split_of(row)
            if condition.holds(values):
                kept.append(row)
            else:
                omitted.append(Omitted(row, "where", "is not true of it"))
        return kept

    def _cells(self, row: Row, names: set[str]) -> dict[str, Any]:
        types = self.chooser.columns.types
        columns = {
            name: name if name in types else name.removeprefix("column_")
            for name in names.difference(ROW_NAMES)
        }
        wanted = {*columns.values(), COLUMN}.intersection(row.columns)
        cells = self.chooser.columns.convert({c: row.columns[c] for c in wanted}) if columns else {}
        return {
            name: cells[column] if types[column][1] == "list" else cells[column][0]
            for name, column in columns.items()
            if cells.get(column)
        }

    def _by_hash(self, key: int, rows: list[Row]) -> Omitted | None:
        options = self.chooser.options
        share, most = options.choice.sample, options.choice.max_per_class
        if share and unit_hash(rows, options.splits.seed) >= share.amount / 100 * 2**64:
            return Omitted(rows[0], "sample", f"{share} does not hold it")
        if self.within_limit is None or key in self.within_limit:
            return None
        if self.chooser.classes.isdisjoint(label for row in rows for label in row.named):
            return None
        return Omitted(rows[0], "max_per_class", f"{most} has no room for it")


def unit_hash(rows: list[Row], seed: int) -> int:
    """Returns what decides whether the rows of one id are in a sample."""
    return sample_hash(min(row.group or row.id for row in rows), seed)
