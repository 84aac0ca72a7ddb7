"""The files of an annotated dataset, and which of them belong together."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from shardmill.model.splits import STANDARD_SPLITS
from shardmill.sources.paths.names import is_image_name, is_jpeg, is_junk, row_id
from shardmill.sources.paths.walk import Walker
from shardmill.storage import Child, Location, locate

T = TypeVar("T")
R = TypeVar("R")

# Folders whose name says what they hold, and nothing of which image it is.
IMAGE_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "pngimages", "img_dir"})
ANNOTATION_FOLDERS = frozenset({"annotations", "annotation", "labels", "label", "xmls", "xml"})
MASK_FOLDERS = frozenset(
    {"masks", "mask", "segmentationclass", "segmentationclassaug", "segmentationobject", "ann_dir"}
)
ROLE_FOLDERS = IMAGE_FOLDERS | ANNOTATION_FOLDERS | MASK_FOLDERS
_DEEPEST = 64  # folders of a path that may lie within a dataset
_SPLIT_FOLDER = re.compile(r"(?:obj_)?([a-z]+)[_-]?(?:\d{4}|data|set|images|labels|masks)?")


def plain_path(path: str) -> str:
    """Returns a path as ids spell it: with `/`, in NFC, and with no leading `./`."""
    return row_id(path.strip().replace("\\", "/")).removeprefix("./")


def without_image_suffix(name: str) -> str:
    """Returns `name` less an image's extension. Other dots stay, as in `a.rf.31ab`."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def split_named(folder: str) -> str | None:
    """Returns the split of a folder such as `valid`, `train2017` or `obj_train_data`."""
    match = _SPLIT_FOLDER.fullmatch(folder.lower().removesuffix("annot"))
    return STANDARD_SPLITS.get(match[1]) if match else None


def pairing_key(stem: str) -> str:
    """Returns what `images/train/a`, `labels/train/a` and `train_masks/a` have in common."""
    *folders, name = stem.split("/")
    kept = (
        split_named(folder) or folder for folder in folders if folder.lower() not in ROLE_FOLDERS
    )
    return "/".join((*kept, name))


def entries(folder: Location, exclude: Location | None) -> Iterator[Child]:
    """Streams a folder's entries, less hidden ones and `exclude`, to look for something.

    A folder that may not be listed has none here. `walk` refuses it by name.
    """
    skipped = exclude.name if exclude and exclude.parent == folder else None
    with suppress(PermissionError):
        for child in folder.children():
            if not is_junk(child.name) and child.name != skipped:
                yield child


@dataclass(frozen=True, slots=True)
class File:
    """A file found below a folder. `relative` is its path from there, as ids spell it."""

    relative: str
    location: Location
    fingerprint: str | None

    @property
    def stem(self) -> str:
        return os.path.splitext(self.relative)[0]

    @property
    def key(self) -> str:
        return pairing_key(self.stem)

    @property
    def folders(self) -> list[str]:
        return self.relative.split("/")[:-1]

    @property
    def split(self) -> str | None:
        return next(filter(None, map(split_named, self.folders)), None)

    @property
    def is_image(self) -> bool:
        return is_image_name(self.relative)

    def is_within(self, names: frozenset[str]) -> bool:
        return any(folder.lower() in names for folder in self.folders)

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def is_among_masks(self) -> bool:
        """Whether it lies in a folder of masks. JPEGs, and `images/mask/`, show people in masks."""
        if not self.is_within(MASK_FOLDERS) or is_jpeg(self.relative):
            return False
        first = next(f for f in map(str.lower, self.folders) if f in IMAGE_FOLDERS | MASK_FOLDERS)
        return first not in IMAGE_FOLDERS or self.folders[-1].lower() != "mask"

    def is_below(self, folder: Location | None) -> bool:
        return folder is not None and self.location.path.startswith(folder.path.rstrip("/") + "/")


def walk(root: Location, exclude: Location | None) -> list[File]:
    """Returns every file below `root`, by path."""
    walker = Walker(root, exclude)

    def below(folder: str) -> Iterator[File]:
        for child in walker.children(folder):
            path = folder + child.name
            if child.is_dir:
                yield from below(f"{path}/")
            else:
                yield File(
                    row_id(path), root / path, child.info.fingerprint if child.info else None
                )

    return sorted(below(""), key=lambda file: file.relative)


def grouped(files: Iterable[File], key: Callable[[File], str]) -> dict[str, list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return dict(groups)


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """Returns at most `most` of the items, evenly spaced from the first on."""
    return items[:: max(math.ceil(len(items) / most), 1)]


def endings(path: str) -> Iterator[str]:
    """Yields `a/b/c`, `b/c` and `c`: what is left of a path from another machine that may fit."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    starts = range(len(parts))
    return ("/".join(parts[start:]) for start in (*starts[:1], *starts[1:][-_DEEPEST:]))


def followed(folder: Location, path: str) -> Location | None:
    """Returns where `path` leads from `folder`; None if that is outside its disk or bucket."""
    if path.startswith("/") or "://" in path:
        top = "/" if folder.is_local else "/".join(folder.path.split("/")[:3]) + "/"
        return locate(path) if path.startswith(top) else None
    for part in path.split("/"):
        folder = folder if part in ("", ".") else folder.parent if part == ".." else folder / part
    return folder


def read_each(read: Callable[[T], R], items: Iterable[T], root: Location) -> Iterator[R]:
    """Maps `read` over `items` in order, several at a time where `root` is in an object store."""
    if root.is_local:
        yield from map(read, items)
        return
    waiting = iter(items)
    with ThreadPoolExecutor(16) as pool:
        while batch := list(islice(waiting, 256)):
            yield from pool.map(read, batch)
