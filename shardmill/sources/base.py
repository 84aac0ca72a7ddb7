"""What every kind of source offers the planner: parts that can be read side by side."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self, TypeAlias, TypeVar

from shardmill.model.annotations import Problem
from shardmill.model.keypoints import Keypoints
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.model.summaries import Summary
from shardmill.processes.workers import Workers
from shardmill.sources.doubts import Doubt
from shardmill.storage import Location

T = TypeVar("T")
# A `Problem` is an annotation that belongs to no row, or was dropped from one.
Item: TypeAlias = Row | Rejection | Problem

PART_ROWS = 250_000
MOST_LABELS = 100_000


@dataclass
class Remarks(Summary):
    """What reading has learnt about a source as a whole."""

    splits: set[str] = field(default_factory=set)  # of a split column, with "" for none
    labels: set[str] = field(default_factory=set)  # the first by name, less those such as 1.5
    has_whole_floats: bool = False
    has_points: bool = False
    has_withheld_labels: bool = False
    uncertain_labels: int = 0
    absent_labels: int = 0
    class_ids: set[tuple[str, int]] = field(default_factory=set)  # as records give them
    # Of a manifest that lies among its images:
    rejections: int = 0
    last_row: int = 0
    named_rows: int = 0  # those of one part that name the same image count once
    folder_splits: set[str] = field(default_factory=set)  # those that its images lie in
    named_files: list[Location] = field(default_factory=list)  # sorted runs of their hashes
    # Of --pattern: how many images match it and do not, and the least path of each odd kind.
    matched: int = 0
    unmatched: int = 0
    first_unmatched: set[str] = field(default_factory=set)
    first_ambiguous: set[str] = field(default_factory=set)

    def merge(self, other: Self) -> None:
        last_row = max(self.last_row, other.last_row)
        super().merge(other)
        self.last_row = last_row
        self.first_unmatched = set(heapq.nsmallest(1, self.first_unmatched))
        self.first_ambiguous = set(heapq.nsmallest(1, self.first_ambiguous))
        if len(self.labels) > MOST_LABELS:
            self.labels = set(heapq.nsmallest(MOST_LABELS, self.labels))


@dataclass(frozen=True)
class SourcePart:
    """Some rows of a source. Their numbers are final: those that they have in the whole source.

    Attributes:
        rows: Streams them, and adds to the remarks. It may raise `UsageError`.
        portable: Whether it is small when pickled, and can be read in any process. Otherwise it
            is read once, in the process that opened the source.
    """

    rows: Callable[[Remarks], Iterator[Item]]
    portable: bool = False
    expected_rows: int | None = None


def one_part(rows: Callable[[], Iterator[Item]]) -> Callable[[Workers, Location], list[SourcePart]]:
    """Returns the `parts` of a source that cannot be cut or sent away."""
    return lambda workers, folder: [SourcePart(lambda remarks: rows())]


def batched(items: list[T], rows: Callable[[T], int], share: int) -> list[list[T]]:
    """Groups neighbours, so that each group comes near to `share` rows."""
    batches: dict[int, list[T]] = {}
    before = 0
    for item in items:
        batches.setdefault((before + rows(item) // 2) // max(share, 1), []).append(item)
        before += rows(item)
    return list(batches.values())


@dataclass
class OpenedSource:
    """What was detected from a sample. `parts` and `finish` may add to it.

    Attributes:
        format: Its name for `--source-format`.
        parts: Cuts the source, given workers and a scratch folder that they all see. Called once.
        finish: Takes the merged remarks of all parts, and returns any further parts, whose own
            remarks are not needed. It raises `UsageError` if the source was not understood.
        detected: What to tell the user was detected, such as `{"label column": "breed"}`.
        has_images: False with `--no-image`.
        has_boxes: Whether rows have `objects`.
        has_masks: Whether rows have a `mask`.
        has_instances: Whether each box has a `mask`.
        keypoints: What the `points` of each box are, if it has any.
        arrays: Whether images are pixels in memory, which are stored losslessly by default.
        row_for_each_box: Whether rows that share an id are to be merged into one image's boxes.
        label_type: `class` or `float` where the source or the user says which the labels are.
            Otherwise labels that are all numbers, some with a fraction, are a regression target.
        classes: The source's own classes and ids, if it has them.
        has_labels: Whether its labels, if it has any, can be relied on to be the classes.
        has_splits: Whether it says which split its images are in.
        read: The paths of the files other than images that the reading accounts for.
        heeded: Those of the options that only some sources have a use for, which this one has.
        joined: The paths of the tables that were joined to it unasked, by those below the source.
        doubts: Why the reading may be wrong. Unless the user has settled it, they stop the build.
        notes: What the user should know.
        warnings: What the user should look into.
    """

    format: str
    parts: Callable[[Workers, Location], list[SourcePart]]
    finish: Callable[[Remarks, Workers, Location], list[SourcePart]] = lambda *_: []
    detected: dict[str, str] = field(default_factory=dict)
    has_images: bool = True
    has_boxes: bool = False
    has_masks: bool = False
    has_instances: bool = False
    keypoints: Keypoints | None = None
    arrays: bool = False
    row_for_each_box: bool = False
    label_type: str | None = None
    classes: LabelMap | None = None
    has_labels: bool = True
    has_splits: bool = False
    read: set[str] = field(default_factory=set)
    heeded: set[str] = field(default_factory=set)
    joined: dict[str, str] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def task(self) -> str:
        return "detect" if self.has_boxes else "segment" if self.has_masks else "classify"

    def then(self, step: Callable[[Remarks], None]) -> None:
        """Adds a step to take once every row has been read."""
        finish = self.finish

        def finish_and_step(
            remarks: Remarks, workers: Workers, folder: Location
        ) -> list[SourcePart]:
            further = finish(remarks, workers, folder)
            step(remarks)
            return further

        self.finish = finish_and_step

    def amend(self, change: Callable[[list[Item]], Iterable[Item]]) -> None:
        """Has `change` see all rows at once. The driver then reads them, and holds them."""
        cut, finish = self.parts, self.finish

        def parts(workers: Workers, folder: Location) -> list[SourcePart]:
            remarks = Remarks()
            items = [item for part in cut(workers, folder) for item in part.rows(remarks)]
            items += [i for part in finish(remarks, workers, folder) for i in part.rows(Remarks())]
            changed = change(items)
            return [SourcePart(lambda _: iter(changed), expected_rows=len(items))]

        self.parts, self.finish = parts, lambda *_: []
