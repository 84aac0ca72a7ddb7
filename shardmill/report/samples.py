"""Chooses the records that the report shows, within a budget of bytes to read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.health.statistics import TINY_SIDE
from shardmill.inspecting.dataset import Dataset
from shardmill.report.thumbnails import Painter, Thumbnail
from shardmill.versions.diff import class_totals
from shardmill.versions.index import read_table
from shardmill.versions.version import Version

_PICTURES = 72  # about as many as are shown, unless there are more classes than this
_ODD_PICTURES = 6
# What may be read for a first picture of everything, and for more than one.
_FIRST_BYTES = 96_000_000
_MORE_BYTES = 12_000_000
_REQUEST_BYTES = 400_000  # what a request to an object store counts as
_REMOTE_SHARDS = 64


@dataclass
class Samples:
    """`mixed` is for datasets without classes. `mask_classes` has the id, name and CSS colour."""

    by_class: dict[str, list[Thumbnail]] = field(default_factory=dict)
    by_id: dict[str, Thumbnail] = field(default_factory=dict)
    mixed: list[Thumbnail] = field(default_factory=list)
    blank: list[Thumbnail] = field(default_factory=list)
    tiny: list[Thumbnail] = field(default_factory=list)
    mask_classes: list[tuple[int, str, str]] = field(default_factory=list)
    annotated: bool = False
    per_class: int = 1

    def gallery(self) -> dict[Thumbnail, list[str]]:
        """Returns each picture of `by_class` once, with the classes that it was chosen for."""
        names: dict[Thumbnail, list[str]] = {}
        for name, thumbnails in self.by_class.items():
            for thumbnail in thumbnails:
                names.setdefault(thumbnail, []).append(name)
        return names


@dataclass(frozen=True, order=True)
class _Place:
    """A record: its position in the dataset, and where its bytes are."""

    position: int
    shard: int
    offset: int
    length: int


def choose_samples(version: Version, classes: Sequence[str], ids: Sequence[str]) -> Samples:
    """Returns pictures of each of `classes`, of the records with `ids`, and of odd images.

    Shards are in a shuffled order, so their first records are a fair sample and the cheapest.
    """
    metadata = version.metadata
    if metadata.image is None:
        return Samples()
    annotated = metadata.task != "classify"
    per_class = max(1, min(4 if annotated else 6, _PICTURES // max(1, len(classes))))
    search = _SampleSearch(version, classes, ids, per_class, 12 if annotated else 24)
    rows = [
        *([place] for place in search.by_id.values()),
        *(search.blank, search.tiny, *search.by_class.values(), search.mixed),
    ]
    places = _affordable(version, rows)
    painter = Painter(metadata, len(places))
    dataset = Dataset(version)
    painted: dict[int, Thumbnail] = {}
    for _, inside in groupby(sorted(places), lambda place: place.shard):
        positions = [place.position for place in inside]
        painted |= dict(zip(positions, map(painter.paint, dataset.fetch(positions)), strict=True))

    def pictures(row: Iterable[_Place]) -> list[Thumbnail]:
        return [painted[place.position] for place in row if place.position in painted]

    return Samples(
        by_class={name: pictures(row) for name, row in search.by_class.items()},
        by_id={id: picture for id, place in search.by_id.items() for picture in pictures([place])},
        mixed=pictures(search.mixed),
        blank=pictures(search.blank),
        tiny=pictures(search.tiny),
        mask_classes=painter.mask_classes(),
        annotated=annotated,
        per_class=per_class,
    )


def _affordable(version: Version, rows: list[list[_Place]]) -> set[_Place]:
    """Takes the first of every row, then the second, for as long as the budget lasts."""
    taken: set[_Place] = set()
    reached: Counter[int] = Counter()
    spent = 0
    for turn, column in enumerate(zip_longest(*rows)):
        for place in filter(None, column):
            cost = place.length + (0 if version.folder.is_local else _REQUEST_BYTES)
            if version.metadata.compression == "gzip":  # all before it must be unpacked too
                cost += max(0, place.offset - reached[place.shard]) // 2
            budget = _MORE_BYTES if turn > 3 or (turn and len(taken) > 3) else _FIRST_BYTES
            if place not in taken and spent + cost <= budget:
                taken.add(place)
                spent += cost
                reached[place.shard] = max(reached[place.shard], place.offset + place.length)
    return taken


class _SampleSearch:
    """Goes through the index until everything wanted has been found."""

    def __init__(
        self, version: Version, classes: Sequence[str], ids: Sequence[str], each: int, mixed: int
    ) -> None:
        metadata, statistics = version.metadata, version.metadata.statistics
        totals = class_totals(metadata)
        self.by_class: dict[str, list[_Place]] = {name: [] for name in classes}
        self.by_id: dict[str, _Place] = {}
        self.blank: list[_Place] = []
        self.tiny: list[_Place] = []
        self.mixed: list[_Place] = []
        self._ids = set(ids)
        self._classes = {name: min(each, totals[name]) for name in classes}
        tiny = statistics.get("tiny", 0)
        self._blank = min(_ODD_PICTURES, statistics.get("blank", 0))
        self._tiny = min(_ODD_PICTURES, tiny) if tiny < metadata.written / 2 else 0
        self._mixed = 0 if classes else mixed
        start = 0
        shards = metadata.shards if version.folder.is_local else metadata.shards[:_REMOTE_SHARDS]
        for number, shard in enumerate(shards):
            if not (columns := self._columns()):
                break
            if shard.records:
                table = read_table(
                    version.index_file(shard), sorted({"offset", "length", *columns})
                )
                self._look_through(table, number, start)
            start += shard.records

    def _columns(self) -> list[str]:
        wanted = {
            "id": self._ids,
            "labels": self._classes,
            "blank": self._blank > len(self.blank),
            "source_width": self._tiny > len(self.tiny),
            "source_height": self._tiny > len(self.tiny),
            "offset": self._mixed > len(self.mixed),
        }
        return [column for column, is_wanted in wanted.items() if is_wanted]

    def _look_through(self, table: pa.Table, shard: int, start: int) -> None:
        offsets, lengths = np.asarray(table["offset"]), np.asarray(table["length"])

        def places(rows: Iterable[Any]) -> list[_Place]:
            return [_Place(start + int(n), shard, int(offsets[n]), int(lengths[n])) for n in rows]

        self.mixed += places(range(table.num_rows)[: self._mixed - len(self.mixed)])
        if "blank" in table.column_names:
            self.blank += places(np.flatnonzero(table["blank"])[: self._blank - len(self.blank)])
        if "source_width" in table.column_names:
            shorter = np.minimum(np.asarray(table["source_width"]), table["source_height"])
            self.tiny += places(np.flatnonzero(shorter < TINY_SIDE)[: self._tiny - len(self.tiny)])
        if self._ids:
            rows = np.flatnonzero(pc.is_in(table["id"], pa.array(list(self._ids), pa.string())))
            for place in places(rows):
                self.by_id[table["id"][place.position - start].as_py()] = place
            self._ids -= self.by_id.keys()
        if self._classes:
            for name, rows_of_class in self._rows_by_class(table).items():
                self.by_class[name] += places(rows_of_class)
                self._classes[name] -= len(rows_of_class)
            self._classes = {name: more for name, more in self._classes.items() if more}

    def _rows_by_class(self, table: pa.Table) -> dict[str, list[int]]:
        """Returns the first rows of each class that is still wanted."""
        labels = table["labels"].combine_chunks()
        names = list(self._classes)
        codes = np.asarray(pc.index_in(labels.flatten(), pa.array(names)).fill_null(-1), np.int64)
        rows = np.asarray(pc.list_parent_indices(labels), np.int64)
        pairs = np.unique((codes * table.num_rows + rows)[codes >= 0])
        bounds = np.searchsorted(pairs, np.arange(len(names) + 1) * table.num_rows)
        found: defaultdict[str, list[int]] = defaultdict(list)
        shown: set[int] = set()
        # An image with several classes goes to the rarest, so that each shows other pictures.
        for code in np.argsort(np.diff(bounds), kind="stable").tolist():
            name = names[code]
            first = (pairs[bounds[code] : bounds[code + 1]][:_PICTURES] % table.num_rows).tolist()
            found[name] = sorted(first, key=shown.__contains__)[: self._classes[name]]
            shown.update(found[name])
        return found
