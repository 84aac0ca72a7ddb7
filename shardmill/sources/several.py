"""Several sources as one: their rows get ids that cannot collide, and say where they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.model.rows import Row
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.base import Item, OpenedSource, Remarks, SourcePart

FORMAT = "several"
COLUMN = "source"
DISPLACED = "original_"


def source_of(columns: Mapping[str, Any]) -> str:
    """Returns the name of a row's source, before or after its columns were converted."""
    cell = columns[COLUMN]
    name: bytes = cell if isinstance(cell, bytes) else cell[0]
    return name.decode()


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Says which source an error is about."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"In the source {name!r}: {error}") from None


@dataclass(frozen=True)
class Marks:
    """What a source puts on each of its rows.

    Attributes:
        prefix: What its ids start with. One source of a dataset has none.
        split: Its fixed split.
        reserved: The prefixes of the others, where it has none.
    """

    name: str
    prefix: str
    split: str | None
    reserved: tuple[str, ...]

    def on(self, part: SourcePart) -> SourcePart:
        return replace(part, rows=partial(self._items, part.rows))

    def _items(self, rows: Callable[[Remarks], Iterator[Item]], remarks: Remarks) -> Iterator[Item]:
        name = self.name.encode()
        for item in rows(remarks):
            if item.id.startswith(self.reserved):
                raise UsageError(
                    f"Its id {item.id!r} could be one of the source "
                    f"{item.id.partition(':')[0]!r}. Give that source another name."
                )
            if not isinstance(item, Row):
                yield replace(item, id=self.prefix + item.id)
                continue
            yield replace(
                item,
                id=self.prefix + item.id,
                split=self.split or item.split,
                source_id=None if self.prefix else item.source_id,
                columns={**_making_room(item.columns, COLUMN), COLUMN: name},
            )


def _making_room(columns: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if name not in columns:
        return columns
    others = _making_room(columns, DISPLACED + name)
    return {DISPLACED + key if key == name else key: cell for key, cell in others.items()}


@dataclass(frozen=True)
class NamedSource:
    """One of several. `path` is as the user wrote it, or the type of what is in memory."""

    marks: Marks
    path: str
    options: SourceOptions
    map_labels: str | tuple[tuple[str, str], ...]
    opened: OpenedSource

    @property
    def name(self) -> str:
        return self.marks.name

    def marked(self) -> OpenedSource:
        """Returns the source to read, whose parts give marked rows."""
        opened, on = self.opened, self.marks.on
        return replace(
            opened,
            parts=lambda *where: list(map(on, opened.parts(*where))),
            finish=lambda *where: list(map(on, opened.finish(*where))),
        )


@dataclass
class SeveralSources(OpenedSource):
    """Each of the `members` is read by itself. The other attributes say what they share."""

    members: list[NamedSource] = field(default_factory=list)

    @staticmethod
    def of(members: list[NamedSource]) -> SeveralSources:
        several = SeveralSources(FORMAT, lambda *_: [], members=members)
        several.gather()
        return several

    def gather(self) -> None:
        """Takes in what is known of the members, which reading them adds to.

        Raises:
            UsageError: They are for different tasks.
        """
        members, all_opened = self.members, [member.opened for member in self.members]
        contents = {member.name: _content(member.opened) for member in members}
        if len(set(contents.values())) > 1:
            raise UsageError(
                "The sources cannot be one dataset: "
                f"{listing(f'{name!r} has {what}' for name, what in contents.items())}. "
                "Choose what they share with --task, or build each by itself."
            )
        first = all_opened[0]
        self.has_images, self.has_boxes = first.has_images, first.has_boxes
        self.has_masks, self.has_instances = first.has_masks, first.has_instances
        self.keypoints = _shared_points(members)
        self.arrays = all(opened.arrays for opened in all_opened)
        self.row_for_each_box = any(opened.row_for_each_box for opened in all_opened)
        types = {opened.label_type for opened in all_opened}
        self.label_type = "float" if "float" in types else "class" if "class" in types else None
        self.notes = [f"{m.name}: {note}" for m in members for note in m.opened.notes]
        self.warnings = [f"{m.name}: {text}" for m in members for text in m.opened.warnings]
        self.detected = {}
        for member in members:
            fixed = f", all in {member.marks.split}" if member.marks.split else ""
            self.detected[member.name] = f"{member.path} ({member.opened.format}){fixed}"
            self.detected |= {f"{member.name}: {k}": v for k, v in member.opened.detected.items()}


def members_of(source: OpenedSource) -> list[NamedSource]:
    """Returns none for the only source of a build."""
    return source.members if isinstance(source, SeveralSources) else []


def _content(opened: OpenedSource) -> str:
    if not opened.has_images:
        return "no images"
    kinds = ["boxes"] * opened.has_boxes + ["masks"] * opened.has_masks
    kinds += ["instance masks"] * opened.has_instances + ["keypoints"] * bool(opened.keypoints)
    return " and ".join(kinds) or "neither boxes nor masks"


def _shared_points(members: list[NamedSource]) -> Keypoints | None:
    """A point is known by its place in a record, so all must name theirs alike, in one order."""
    points = {m.name: own for m in members if (own := m.opened.keypoints)}
    if len({own.names for own in points.values()}) > 1:
        each = "; ".join(f"{name!r} has {listing(own.names, 4)}" for name, own in points.items())
        raise UsageError(
            f"The sources' keypoints differ: {each}. Give them the same names in the same order, "
            "or pass --task detect for the boxes alone."
        )
    return max(points.values(), key=lambda own: own.mirrored is not None, default=None)
