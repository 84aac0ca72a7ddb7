"""A cheap first look at a source, to tell which annotations it has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.files import (
    ANNOTATION_FOLDERS,
    ROLE_FOLDERS,
    entries,
    split_named,
)
from shardmill.sources.paths.names import is_image_name, suffix_of
from shardmill.storage import Location

_WRAPPER = re.compile(r"voc(devkit|\d{4})|export|default", re.IGNORECASE)
_DEEPEST = 4
_MOST_IMAGES = 50_000
_REMOTE_ENTRIES = 5_000  # an object store lists a thousand names in a request


@dataclass
class Glance:
    """One folder's entries by kind, sorted. `parts` is its path below the source."""

    folder: Location
    parts: tuple[str, ...]
    folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def files(self, *suffixes: str) -> list[Location]:
        return [self.folder / name for name in self.others if suffix_of(name) in suffixes]

    def is_within(self, names: frozenset[str]) -> bool:
        return any(part.lower() in names for part in self.parts)


@dataclass
class FirstLook:
    """What the readers share while each decides whether the source is its own."""

    location: Location
    options: SourceOptions
    exclude: Location | None

    @property
    def insists(self) -> bool:
        """Whether the user said that there are annotations, so that any folder may hold them."""
        return self.options.source_format is not None or self.options.task == "detect"

    @cached_property
    def glances(self) -> list[Glance]:
        """The source's folder and the subfolders where exports keep annotations. None for a file.

        Class folders are not entered, unless the user `insists`.
        """
        return list(self._below(self.location, ())) if self.location.is_dir() else []

    def glance(self, folder: Location, parts: tuple[str, ...] = ()) -> Glance:
        seen = Glance(folder, parts)
        most = None if folder.is_local else _REMOTE_ENTRIES
        for child in islice(entries(folder, self.exclude), most):
            is_image = is_image_name(child.name)
            kind = seen.folders if child.is_dir else seen.images if is_image else seen.others
            if kind is not seen.images or len(kind) < _MOST_IMAGES:
                kind.append(child.name)
        if len(seen.folders) + len(seen.images) + len(seen.others) == most:
            self._probe(seen)
        for names in (seen.folders, seen.images, seen.others):
            names.sort()
        return seen

    @staticmethod
    def _probe(seen: Glance) -> None:
        """Asks for the usual names that a listing which was cut short may have missed."""
        for name in ("_annotations.coco.json", "annotations.json", "data.yaml", "classes.txt"):
            if name not in seen.others and (seen.folder / name).is_file():
                seen.others.append(name)

    def _below(self, folder: Location, parts: tuple[str, ...]) -> Iterator[Glance]:
        seen = self.glance(folder, parts)
        yield seen
        if len(parts) == _DEEPEST:
            return
        only_child = len(seen.folders) == 1 and not seen.images  # as unpacking an archive leaves
        for name in seen.folders:
            telling = name.lower() in ROLE_FOLDERS or split_named(name) or _WRAPPER.fullmatch(name)
            if telling or only_child or self.insists:
                yield from self._below(folder / name, (*parts, name))
        if seen.folders and seen.is_within(ANNOTATION_FOLDERS) and not self.insists:
            # Annotations may be sorted into folders of any name. One of them tells the format.
            first = seen.folders[0]
            if not (only_child or first.lower() in ROLE_FOLDERS or split_named(first)):
                yield self.glance(folder / first, (*parts, first))
