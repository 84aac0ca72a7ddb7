"""Finding images by name in the folders beside a manifest, as Kaggle lays them out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from shardmill.model.errors import UsageError
from shardmill.model.text import listing
from shardmill.sources.paths.names import is_image_name, row_id, split_in, words
from shardmill.sources.paths.walk import Walker

_DEPTH = 4
_MASK_WORDS = frozenset({
    "mask", "masks", "label", "labels", "annotation", "annotations", "segmentation", "gt",
    "segmentations", "trimaps", "thumbs", "thumbnails",
})  # fmt: skip

# A folder and an extension. One tuple serves all the files that share them.
_Place: TypeAlias = tuple[str, str]


def holds_masks(folder: str) -> bool:
    return not _MASK_WORDS.isdisjoint(words(folder))


class Search:
    """An index of the images below some folders. It never chooses between two of one name.

    Args:
        names: A sample of the names that will be looked up.
        split: The split that the manifest's own name mentions.
        masks: Whether masks are looked for, and not the images that they are named like.
    """

    def __init__(
        self,
        walker: Walker,
        folders: Iterable[str],
        names: list[str],
        split: str | None,
        *,
        masks: bool,
    ) -> None:
        self.root = walker.prefix
        self._places: dict[str, tuple[_Place, ...]] = {}
        shared: dict[_Place, tuple[_Place]] = {}
        for top in folders:
            for path, _ in walker.images(top, depth=_DEPTH, ordered=False):
                folder, slash, name = path.rpartition("/")
                stem, dot, suffix = name.rpartition(".")
                place, stem = (folder + slash, dot + suffix), row_id(stem)
                self._places[stem] = self._places.get(stem, ()) + shared.setdefault(place, (place,))
        self._allowed = {folder for folder, _ in shared}
        if masks and any(map(holds_masks, self._hits(names))):
            self._allowed = set(filter(holds_masks, self._allowed))
        elif not all(map(holds_masks, clashing := self._clashing(names))):
            self._allowed -= {folder for folder in clashing if holds_masks(folder)}
        if split and any(split_in(folder) == split for folder in self._hits(names)):
            self._allowed = {f for f in self._allowed if split_in(f) in (split, None)}
            if any(split_in(folder) == split for folder in self._clashing(names)):
                self._allowed = {f for f in self._allowed if split_in(f) == split}
        self._names_clash = bool(self._clashing(names))
        self.found = sum(bool(self._folders(name)) for name in names)
        self.folders = sorted(self._hits(names))

    def _folders(self, name: str) -> set[str]:
        """Returns the folders that the name can start from."""
        above, slash, last = row_id(name).rpartition("/")
        stem, dot, suffix = last.rpartition(".") if is_image_name(last) else (last, "", "")
        return {
            folder
            for folder, found in self._places.get(stem, ())
            if folder in self._allowed
            and (not dot or found == dot + suffix)
            and (not slash or f"/{row_id(folder)}".endswith(f"/{above}/"))
        }

    def has(self, name: str) -> bool:
        return bool(self._folders(name))

    def _hits(self, names: list[str]) -> set[str]:
        return {folder for name in names for folder in self._folders(name)}

    def _clashing(self, names: list[str]) -> set[str]:
        return {f for name in names if len(folders := self._folders(name)) > 1 for f in folders}

    def folder_of(self, name: str, split: str | None, labels: tuple[str, ...]) -> str | None:
        """Returns the folder that holds the file. The row's split and label settle a clash."""
        folders = self._folders(name)
        if self._names_clash or len(folders) > 1:
            # Where names are not unique, the only file of this name may still be another's.
            if split:
                folders = {f for f in folders if split_in(f) in (split, None)}
            named = {f for f in folders if not set(labels).isdisjoint(row_id(f).split("/"))}
            if named:
                folders = named
            elif len(folders) == 1 and not (split and split_in(next(iter(folders)))):
                others = sorted({*self.folders, *folders})
                raise self._ambiguous("Images of the same names are", others)
        if len(folders) > 1:
            raise self._ambiguous(f"An image named {name!r} is", sorted(folders))
        return self.root + folders.pop() if folders else None

    def _ambiguous(self, what: str, folders: list[str]) -> UsageError:
        return UsageError(
            f"{what} in more than one folder of {self.root}: "
            f"{listing((row_id(f) or './' for f in folders), 4)}. Say which is meant with "
            "--image-root, or put the folder in the manifest's paths."
        )
