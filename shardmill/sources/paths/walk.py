"""Listing the images below a folder, without junk, Shardmill's own output and loops of links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from shardmill.model.errors import UsageError
from shardmill.model.text import count, listing
from shardmill.sources.paths.names import (
    IMAGE_SUFFIXES,
    is_image_name,
    is_junk,
    may_hold_labels,
    row_id,
    suffix_of,
)
from shardmill.storage import Child, Location

OUTPUT_MARK = ".shardmill"  # what every OUTPUT holds

_SORTED_AT_ONCE = 100_000
_MOST_COUNTED = 10_000
# Files with these extensions are passed over unopened.
_NO_IMAGES = frozenset({
    "txt", "xml", "json", "jsonl", "csv", "tsv", "parquet", "md", "yaml", "yml", "py", "ipynb",
    "html", "pdf", "zip", "gz", "tar", "npy", "npz", "mat", "mp4", "mov", "avi", "xmp", "tfrecord",
})  # fmt: skip
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0|P[1-6]\s+[\d#]"
    rb"|....ftyp(avi[fs]|hei[cx]|m[is]f1)|\0\0\0\x0cjP  ",
    re.DOTALL,
)


def file_start(file: Location, length: int) -> bytes:
    """Returns nothing for what cannot be read, which is rejected by name if it becomes a row."""
    with suppress(OSError):
        if file.is_file():  # a pipe would wait for ever
            with file.open() as stream:
                return stream.read(length)
    return b""


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _real(location: Location) -> str:
    return os.path.realpath(location.path) if location.is_local else location.path.rstrip("/")


@dataclass
class PassedOver:
    """What a walk has passed over so far.

    `annotations` has files that may hold labels: the first of each extension below each top folder.
    """

    files: int = 0
    examples: list[str] = field(default_factory=list)
    loops: list[str] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)

    def add(self, path: str) -> None:
        self.files += 1
        kind = row_id(path[: path.find("/") + 1] + suffix_of(path))
        if kind not in self.annotations and may_hold_labels(path.rpartition("/")[2]):
            self.annotations[kind] = row_id(path)
        if len(self.examples) < 3:
            self.examples.append(row_id(path))

    def extend(self, later: PassedOver) -> None:
        self.files += later.files
        self.examples = [*self.examples, *later.examples][:3]
        self.loops += later.loops
        for kind, path in later.annotations.items():
            self.annotations.setdefault(kind, path)

    def notes(self) -> Iterator[str]:
        if self.files:
            names = ", ".join(self.examples) + ", ..." * (self.files > len(self.examples))
            yield f"Passed over {count(self.files, 'hidden or non-image file')}: {names}"
        if self.loops:
            links = listing(sorted(self.loops), 3)
            yield f"Did not follow links that lead back into the source: {links}"


class Outline(NamedTuple):
    """A folder's own images, counted up to a limit, its folders, and its other files."""

    images: int
    folders: list[str]
    others: list[str]


class Walker:
    """Lists below `root`. Paths are relative to it; a folder's is empty or ends with `/`.

    Args:
        exclude: Folders that are never entered.
        sniff: Whether to open files of unknown extension, to see if they are images.
        strict: Whether a folder that cannot be listed is an error, or is taken as empty.

    Attributes:
        prefix: What makes a path absolute.
        masks: Matches `/name/` of the folders and `/name` of the files that are not to be listed.
    """

    def __init__(
        self, root: Location, *exclude: Location | None, sniff: bool = True, strict: bool = True
    ) -> None:
        self.root = root
        self._sniff, self._strict = sniff, strict
        self._real_root = _real(root)
        self._exclude = [_real(folder) for folder in exclude if folder]
        self._exclude = [f for f in self._exclude if not _within(self._real_root, f)]
        self.prefix = root.path.rstrip("/") + "/"
        self.passed = PassedOver()
        self.masks: re.Pattern[str] | None = None
        self._outlines: dict[str, Outline] = {}

    def anew(self) -> Walker:
        """Returns a walker like this one that has passed over nothing yet."""
        walker = copy(self)
        walker.passed, walker._outlines = PassedOver(), {}
        return walker

    def at(self, relative: str) -> Location:
        return self.root / relative.rstrip("/") if relative else self.root

    def children(self, folder: str) -> Iterator[Child]:
        """Streams a folder's files, and the folders that may be entered."""
        try:
            for child in self.at(folder).children():
                if is_junk(child.name):
                    if is_image_name(child.name) and not child.name.startswith("._"):
                        self.passed.add(folder + child.name)
                elif self.masks and self.masks.search(f"/{child.name}{'/' * child.is_dir}"):
                    continue
                elif not child.is_dir or self.may_enter(folder, child.name):
                    yield child
        except OSError as error:
            if not self._strict:
                return
            raise UsageError(
                f"Cannot list {self.at(folder)}: {error.strerror or error}. "
                "Make it readable, or move it out of the source."
            ) from None

    def outline(self, folder: str) -> Outline:
        """Lists the folder once, however often it is asked for."""
        if folder not in self._outlines:
            images, folders, others = 0, [], []
            for name, is_dir, _ in self.children(folder):
                if is_dir:
                    folders.append(name)
                elif images < _MOST_COUNTED and self.is_image(folder, name):
                    images += 1
                elif "." in name and not is_image_name(name):
                    others.append(name)
            self._outlines[folder] = Outline(images, folders, others)
        return self._outlines[folder]

    def may_enter(self, folder: str, name: str) -> bool:
        location = self.at(folder + name)
        real = _real(location)
        if any(_within(real, folder) for folder in self._exclude):
            return False
        if location.is_local and os.path.islink(location.path) and self._leads_back(folder, real):
            self.passed.loops.append(row_id(folder + name))
            return False
        return not (location / OUTPUT_MARK).is_dir()

    def _leads_back(self, folder: str, target: str) -> bool:
        """Whether a link in `folder` goes to a folder above it, or up to one read anyway."""
        steps = folder.split("/")
        above = (self.at("/".join(steps[:n])) for n in range(len(steps)))
        if any(_within(_real(location), target) for location in above):
            return True
        if not _within(target, self._real_root):
            return False
        parts = os.path.relpath(target, self._real_root).split("/")
        return len(parts) < len(steps) and not any(map(is_junk, parts))

    def is_image(self, folder: str, name: str) -> bool:
        suffix = suffix_of(name)
        if suffix in IMAGE_SUFFIXES:
            return True
        if not self._sniff or suffix in _NO_IMAGES:
            return False
        return _IMAGE_START.match(file_start(self.at(folder + name), 16)) is not None

    def images(
        self, folder: str = "", *, depth: int | None = None, ordered: bool = True
    ) -> Iterator[tuple[str, str | None]]:
        """Streams the path of each image, with its fingerprint where the listing gives one.

        Args:
            depth: How many levels of folders to enter.
            ordered: Whether to sort by name, as far as that takes little memory.
        """
        pending = [(folder, 0)]
        while pending:
            folder, level = pending.pop()
            below = []
            children = self.children(folder)
            for child in _roughly_sorted(children) if ordered else children:
                if child.is_dir:
                    below.append(f"{folder}{child.name}/")
                elif self.is_image(folder, child.name):
                    yield folder + child.name, child.info.fingerprint if child.info else None
                else:
                    self.passed.add(folder + child.name)
            if level != depth:
                pending += [(path, level + 1) for path in sorted(below, reverse=True)]


def _roughly_sorted(children: Iterator[Child]) -> Iterator[Child]:
    while batch := sorted(islice(children, _SORTED_AT_ONCE), key=attrgetter("name")):
        yield from batch
