"""The images of a tree of folders as parts. Workers list it once, into scratch files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from shardmill.model.rows import Row
from shardmill.processes.workers import Workers, report_progress
from shardmill.sources.base import PART_ROWS, Remarks, SourcePart, batched
from shardmill.sources.folders.layout import Layout
from shardmill.sources.paths.finder import Found
from shardmill.sources.paths.names import row_id
from shardmill.sources.paths.walk import PassedOver, Walker
from shardmill.storage import Location

_TOP_LEVELS = 4
_FEW_FILES = 1000  # the driver lists no more of a folder's files to find its folders


class _Subtree(NamedTuple):
    """A folder's own files with `depth` 0, or all below it with None."""

    folder: str
    depth: int | None = None


@dataclass
class _Listed:
    """What a worker found: each scratch file with its number of images, and what is no row."""

    files: list[tuple[Location, int]] = field(default_factory=list)
    passed: PassedOver = field(default_factory=PassedOver)


@dataclass
class ImageList:
    """Images that follow each other, after so many `before` them. Few are `held` in memory."""

    before: int
    count: int
    files: list[Location]
    held: list[Found]

    def __iter__(self) -> Iterator[tuple[int, Found]]:
        stored = (image for file in self.files for image in json.loads(file.read_bytes()))
        return enumerate(chain(self.held, stored), self.before + 1)


@dataclass
class Tree:
    """The images below a walker's root, as rows. With `by_folder`, each folder is a group."""

    walker: Walker
    layout: Layout
    by_folder: bool = False

    def parts(
        self, workers: Workers, folder: Location, tops: tuple[str, ...] = ("",), before: int = 0
    ) -> list[SourcePart]:
        lists = self.lists(workers, folder, tops, before)
        rows = replace(self, walker=self.walker.anew())._rows
        return [SourcePart(partial(rows, own), not own.held, own.count) for own in lists]

    def lists(
        self, workers: Workers, folder: Location, tops: tuple[str, ...] = ("",), before: int = 0
    ) -> list[ImageList]:
        """Lists the folders `tops`. Afterwards `walker.passed` is complete."""
        self.walker = self.walker.anew()
        held = list(islice(chain(*map(self.walker.images, tops)), workers.fewest_rows))
        if len(held) < workers.fewest_rows:
            return [ImageList(before, len(held), [], held)]
        subtrees = _subtrees(self.walker, tops, 4 * workers.count)
        shares = batched(subtrees, lambda _: 1, max(len(subtrees) // (4 * workers.count), 1))
        self.walker = self.walker.anew()
        stage = partial(_list, self.walker, folder, workers.fewest_rows)
        files = []
        listed = workers.map("Listing the source", stage, list(enumerate(shares)), None)
        for _, found in sorted(listed.items()):
            files += found.files
            self.walker.passed.extend(found.passed)
        rows, lists = sum(count for _, count in files), []
        for batch in batched(files, lambda f: f[1], rows // workers.parts_for(rows, PART_ROWS)):
            lists.append(ImageList(before, sum(n for _, n in batch), [f for f, _ in batch], []))
            before += lists[-1].count
        return lists

    def _rows(self, images: ImageList, remarks: Remarks) -> Iterator[Row]:
        root, current, group = self.walker.prefix, None, None
        for number, (path, known) in images:
            folder, name = path[: path.rfind("/") + 1], row_id(path)
            if folder != current:
                current, (split, labels) = folder, self.layout.place(folder)
                group = row_id(folder) or "./" if self.by_folder else None
            yield Row(name, number, root + path, name, labels, split, group, fingerprint=known)


def _subtrees(walker: Walker, tops: tuple[str, ...], wanted: int) -> list[_Subtree]:
    """Divides the top levels of the tree, keeping the order in which `Walker.images` goes."""

    def divided(subtree: _Subtree) -> list[_Subtree]:
        below, files = [], 0
        for child in walker.children(subtree.folder) if subtree.depth is None else ():
            below += [f"{subtree.folder}{child.name}/"] * child.is_dir
            if (files := files + (not child.is_dir)) > _FEW_FILES:
                return [subtree]
        return [_Subtree(subtree.folder, 0), *map(_Subtree, sorted(below))]

    subtrees = list(map(_Subtree, tops))
    for _ in range(_TOP_LEVELS):
        if sum(subtree.depth is None for subtree in subtrees) < wanted:
            subtrees = [inner for subtree in subtrees for inner in divided(subtree)]
    return subtrees


def _list(
    walker: Walker, folder: Location, rows: int, share: tuple[int, list[_Subtree]]
) -> dict[int, _Listed]:
    (number, subtrees), walker = share, walker.anew()
    listed = _Listed(passed=walker.passed)
    images = (found for top, depth in subtrees for found in walker.images(top, depth=depth))
    while batch := list(islice(images, rows)):
        file = folder / f"images-{number}-{len(listed.files)}.json"
        with file.writing(durable=False) as path, open(path, "w", encoding="ascii") as text:
            text.write(json.dumps(batch))
        listed.files.append((file, len(batch)))
        report_progress(len(batch))
    return {number: listed}
