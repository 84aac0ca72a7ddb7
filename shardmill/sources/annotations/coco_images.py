"""Where the images of a COCO file lie. The file names them, but not their folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.sources.annotations.coco_file import CocoFile
from shardmill.sources.paths.files import (
    ANNOTATION_FOLDERS,
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    File,
    endings,
    entries,
    followed,
    plain_path,
    split_named,
)
from shardmill.storage import Location, locate

_SAMPLE = 25
_MOST_FOLDERS = 50


def split_in_name(name: str) -> str | None:
    """Returns the one split that a name such as `instances_val2017.json` mentions."""
    splits = {STANDARD_SPLITS.get(word) for word in re.findall("[a-z]+", name.lower())} - {None}
    if "test" in splits and "dev" in name.lower():  # COCO's test-dev
        return "test"
    return splits.pop() if len(splits) == 1 else None


@dataclass
class _Folder:
    folders: dict[str, Location] = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict)
    # By name in lower case, with and without the extension. None where that would be a guess.
    loosely: dict[str, File | None] = field(default_factory=dict)


class ImageFinder:
    """Looks images up in listings, so that each folder is asked once however many there are."""

    def __init__(self, image_root: str | None, exclude: Location | None) -> None:
        self._image_root = locate(image_root) if image_root else None
        self._exclude = exclude
        self._listings: dict[Location, _Folder] = {}

    def find(self, folder: Location, name: str, *, exactly: bool = False) -> File | None:
        """Returns the image `name`. Unless `exactly`, stale folders at its start are skipped."""
        if name.startswith(("/", "../")) or "://" in name:
            whole = None if self._image_root else followed(folder, name)
            if whole and whole.is_file():
                return File(name, whole, None)
        for ending in endings(name):
            if (file := self._below(folder, ending)) or exactly:
                return file
        return None

    def folder_of(self, coco: CocoFile, split: str | None) -> tuple[Location, bool]:
        """Returns the folder that has most of the file's images, and whether `exactly` by name."""
        names = sorted({image.name for image in coco.images if image.name})
        sample = names[:: max(1, len(names) // _SAMPLE)]
        tiers = self._candidates(coco.location, split)
        best: tuple[int, list[Location], bool] = (0, [], True)
        for exactly in (True, False):
            for tier in tiers:
                hits = {
                    folder: sum(bool(self.find(folder, name, exactly=exactly)) for name in sample)
                    for folder in tier
                }
                most = max(hits.values(), default=0)
                # Splits may number their images alike, so one that is nearer wins with fewer.
                if most > 2 * best[0]:
                    best = most, [folder for folder in tier if hits[folder] == most], exactly
                if 2 * best[0] >= len(sample):
                    break
        _, folders, exactly = best
        if not folders:
            raise UsageError(
                f"Cannot find the images of {coco.location}, such as {sample[0]!r}, in "
                f"{listing([folder.path for tier in tiers for folder in tier], 3)}. "
                "Name their folder with --image-root."
            )
        found = {tuple(self._real(folder, name) for name in sample) for folder in folders}
        if len(found) > 1:
            raise UsageError(
                f"The images of {coco.location} could be those in "
                f"{' or '.join(folder.path for folder in folders[:3])}. Choose with --image-root."
            )
        return folders[0], exactly

    def images_in(self, folder: Location) -> list[File]:
        return [file for _, file in sorted(self._listing(folder).files.items()) if file.is_image]

    def _real(self, folder: Location, name: str) -> str | None:
        file = self.find(folder, name)
        return os.path.realpath(file.location.path) if file else None

    def _candidates(self, file: Location, split: str | None) -> list[list[Location]]:
        """Returns the folders that could hold the images, in tiers from the likeliest down."""
        if self._image_root:
            bases = [self._image_root]
        else:
            home = file.parent
            tucked_away = home.name.lower() in ANNOTATION_FOLDERS or home.name.startswith("annot")
            bases = [home, home.parent] if tucked_away or split_named(home.name) else [home]
        tiers = []
        for base in bases:
            below = list(self._subfolders(base))
            splits = {f: split_in_name(f.path.removeprefix(base.path)) for f in below}
            own = [f for f in below if split and splits[f] == split]
            named = [f for f in below if f.name in re.split(r"[_.]", file.name)]
            # Another split's folder comes last: it may have other images of the same names.
            neutral = [f for f in below if not (split and splits[f])]
            usual = [f for f in neutral if f.name.lower() in IMAGE_FOLDERS]
            tiers += [named, own, [base], usual, neutral, below if base == bases[-1] else []]
        return [tier for tier in tiers if tier]

    def _subfolders(self, base: Location) -> Iterator[Location]:
        for name, folder in sorted(self._listing(base).folders.items())[:_MOST_FOLDERS]:
            if name.lower() not in MASK_FOLDERS:
                yield folder
            if name.lower() in {*IMAGE_FOLDERS, "data"} or split_named(name):
                inner = sorted(self._listing(folder).folders.items())[:_MOST_FOLDERS]
                yield from (deeper for key, deeper in inner if key.lower() not in MASK_FOLDERS)

    def _below(self, folder: Location, path: str) -> File | None:
        *parts, name = path.split("/")
        for part in parts:
            if (inner := self._listing(folder).folders.get(part)) is None:
                return None
            folder = inner
        known = self._listing(folder)
        return known.files.get(name) or known.loosely.get(name.lower())

    def _listing(self, folder: Location) -> _Folder:
        if folder not in self._listings:
            known = self._listings[folder] = _Folder()
            for child in entries(folder, self._exclude):
                name = plain_path(child.name)
                if child.is_dir:
                    known.folders[name] = folder / child.name
                    continue
                file = File(
                    name, folder / child.name, child.info.fingerprint if child.info else None
                )
                known.files[name] = file
                if file.is_image:
                    for key in (name.lower(), file.stem.lower()):
                        known.loosely[key] = None if key in known.loosely else file
        return self._listings[folder]
