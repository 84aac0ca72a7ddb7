"""What a source holds, listed once for every reading that may account for it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from shardmill.options.source import SourceOptions
from shardmill.sources.paths.files import ANNOTATION_FOLDERS, File, entries, split_named, walk
from shardmill.sources.paths.names import (
    is_image_name,
    may_hold_labels,
    role_of,
    row_id,
    split_in,
    stem_of,
    suffix_of,
)
from shardmill.sources.paths.walk import Walker
from shardmill.storage import Location

_WRAPPER = re.compile(r"voc(devkit|\d{4})|export|default", re.IGNORECASE)
_DEEPEST_EXPORT, _DEEPEST = 4, 6
# By `is_local`: on a disk, and in an object store, which lists a thousand names in a request.
_MOST_ENTRIES = {True: 50_000, False: 5_000}
_MOST_CLASSES = {True: 8, False: 3}
_MOST_FOLDERS = {True: 100, False: 20}
_MOST_SEARCHED = {True: 3_000_000, False: 300_000}
_CLASS_ENTRIES = 1000
_MOST_TABLES = 300


@dataclass
class Glance:
    """One folder's entries by kind, sorted. `parts` is its path below the source.

    `in_class` says that it may be a class folder or lie in one, and not where exports keep files.
    """

    folder: Location
    parts: tuple[str, ...]
    in_class: bool = False
    folders: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def files(self, *suffixes: str) -> list[Location]:
        return [self.folder / name for name in self.others if suffix_of(name) in suffixes]

    def is_within(self, names: frozenset[str]) -> bool:
        return any(part.lower() in names for part in self.parts)

    def named(self, names: list[str]) -> Iterator[File]:
        above = "".join(f"{part}/" for part in self.parts)
        return (File(row_id(above + name), self.folder / name, None) for name in names)


@dataclass
class FirstLook:
    """A sample of the source, whose size does not grow with it. A small source is seen whole.

    `kept` is the format of an earlier build, whose reading is to be kept.
    """

    location: Location
    options: SourceOptions
    exclude: Location | None
    kept: str | None = None
    failures: dict[str, str] = field(default_factory=dict)  # why a manifest could not be opened
    memo: dict[str, Any] = field(default_factory=dict)  # what several readings ask about
    _is_whole: bool = True
    _class_folders: int = 0

    @property
    def insists(self) -> bool:
        """Whether the user said that there are annotations, so that any folder may hold them."""
        wants_objects = self.options.task in ("detect", "instances", "keypoints")
        return self.options.source_format is not None or wants_objects

    @cached_property
    def everywhere(self) -> list[Glance]:
        """The source's folder, those where exports keep files, and some more. Empty for a file."""
        return list(self._below(self.location, (), False)) if self.location.is_dir() else []

    @cached_property
    def glances(self) -> list[Glance]:
        """Those that may hold the annotations of an export."""
        return [seen for seen in self.everywhere if self.insists or not seen.in_class]

    @cached_property
    def images(self) -> list[File]:
        """The first images of each folder that was seen."""
        if any(len(seen.images) > _CLASS_ENTRIES for seen in self.everywhere):
            self._is_whole = False
        return [f for seen in self.everywhere for f in seen.named(seen.images[:_CLASS_ENTRIES])]

    @cached_property
    def others(self) -> list[File]:
        return [f for seen in self.everywhere for f in seen.named(seen.others[:_CLASS_ENTRIES])]

    @cached_property
    def per_image(self) -> dict[str, list[File]]:
        """The files that may hold labels and are each named like an image, by their extension."""
        files = [file for file in self.others if may_hold_labels(file.name)]
        stems = {stem_of(file.name) for file in self.images} if files else set()
        alike = Counter((file.location.parent, suffix_of(file.name)) for file in files)
        found = defaultdict(list)
        for file in files:
            stem, _, suffix = file.name.rpartition(".")
            # Of large folders, the two samples need not overlap.
            many = alike[file.location.parent, suffix.lower()] > _MOST_TABLES
            if stem in stems or stem_of(stem) in stems or (many and suffix.lower() != "parquet"):
                found[suffix.lower()].append(file)
        return dict(found)

    @cached_property
    def files(self) -> list[File]:
        """Every file, for the readings that the driver does by itself."""
        return walk(self.location, self.exclude)

    def leave_out(self, files: Collection[Location]) -> None:
        """Hides files that the user has given another use."""
        for seen in self.everywhere if files else ():
            seen.others = [name for name in seen.others if seen.folder / name not in files]

    def named(self, stems: Collection[str], *, search: bool) -> dict[str, list[str]]:
        """Returns the paths of the images that have these names. It holds no others.

        Without `search`, only those of the sample are found.
        """
        paths: Iterator[str] = (file.relative for file in self.images if stems)
        if search and not self._is_whole:
            walker = Walker(self.location, self.exclude, sniff=False, strict=False)
            listed = islice(walker.images(ordered=False), _MOST_SEARCHED[self.location.is_local])
            paths = (row_id(path) for path, _ in listed)
        found = defaultdict(list)
        for path in paths:
            if (stem := stem_of(path)) in stems:
                found[stem].append(path)
        return dict(found)

    def _glance(self, folder: Location, parts: tuple[str, ...], in_class: bool) -> Glance:
        seen, limit = Glance(folder, parts, in_class), _MOST_ENTRIES[folder.is_local]
        most = _CLASS_ENTRIES if in_class else None if folder.is_local else limit
        for child in islice(entries(folder, self.exclude), most):
            is_image = is_image_name(child.name)
            kind = seen.folders if child.is_dir else seen.images if is_image else seen.others
            if kind is not seen.images or len(kind) < limit:
                kind.append(child.name)
        if len(seen.folders) + len(seen.images) + len(seen.others) == most:
            self._is_whole = False
            if not in_class:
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

    def _below(self, folder: Location, parts: tuple[str, ...], in_class: bool) -> Iterator[Glance]:
        seen = self._glance(folder, parts, in_class)
        yield seen
        walker, above = Walker(self.location, self.exclude), "".join(f"{p}/" for p in parts)
        only_child = len(seen.folders) == 1 and not seen.images  # as unpacking an archive leaves
        exports = not in_class and len(parts) < _DEEPEST_EXPORT
        others = 0
        for place, name in enumerate(seen.folders):
            named = only_child or role_of(name) or split_named(name) or _WRAPPER.fullmatch(name)
            # Annotations may be sorted into folders of any name. One of them tells the format.
            telling = exports and (named or (not place and seen.is_within(ANNOTATION_FOLDERS)))
            if not telling and not (self.insists and len(parts) < _DEEPEST_EXPORT):
                others += not (role_of(name) or split_in(name))
                if not self._has_room(others, len(parts)):
                    self._is_whole = False
                    continue
            if walker.may_enter(above, name):
                is_class = not (telling or self.insists)
                yield from self._below(folder / name, (*parts, name), is_class)

    def _has_room(self, siblings: int, depth: int) -> bool:
        """Whether to enter one more folder of any name. The first of each folder always is."""
        local = self.location.is_local
        most = _MOST_CLASSES[local] if self._class_folders < _MOST_FOLDERS[local] else 1
        self._class_folders += siblings <= most
        return siblings <= most and depth < _DEEPEST
