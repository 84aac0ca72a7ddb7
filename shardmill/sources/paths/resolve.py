"""Where a manifest's paths start from, detected from its first rows."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.sources.paths.files import spread
from shardmill.sources.paths.finder import Finder, Found
from shardmill.sources.paths.names import row_id, split_in, words
from shardmill.sources.paths.search import Search, holds_masks
from shardmill.sources.paths.walk import Walker
from shardmill.storage import Location, locate

_PROBES = 24
_MOST_PARENTS = 6
_BYTES_OF_A_ROW, _FEW_FILES, _FEW_FOLDERS = 10, 5_000, 100
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[A-Za-z][A-Za-z0-9+.-]*://")
_OBJECT_STORES = ("s3://", "gs://")
_IMAGE_WORDS = {"image", "images", "img", "imgs", "photos", "pictures", "data", *STANDARD_SPLITS}


def _slashed(folder: Location) -> str:
    return folder.path.rstrip("/") + "/"


class Resolver:
    """Turns the paths of one column into absolute ones.

    Args:
        paths: The column's first paths.
        manifest: None for a table in memory, whose paths start at the working directory.
        root: The folder that the user named.

    Attributes:
        found: Whether any of the first paths exists. URLs are trusted.
        root: The folder that relative paths start from, unless they are searched for.
        described: Where the images are, for the user. Empty where the paths say it themselves.
    """

    def __init__(
        self,
        paths: list[str],
        manifest: Location | None,
        root: Location | None,
        exclude: Location | None,
        *,
        masks: bool = False,
    ) -> None:
        self._finder = Finder()
        self._search: Search | None = None
        self._prefix = ""  # of absolute paths from another machine
        self._masks, self._exclude, self._manifest, self._given = masks, exclude, manifest, root
        self._base = root or (manifest.parent if manifest else locate(os.getcwd()))
        self.root = _slashed(self._base)
        self.described = ""
        paths = list(dict.fromkeys(filter(None, paths)))
        absolute = [path for path in paths if _ABSOLUTE.match(path)]
        self.found = bool(absolute) and self._detect_prefix(absolute)
        relative = [path for path in paths if not _ABSOLUTE.match(path)]
        self._is_relative = bool(relative)
        if relative:
            self.found = self._detect_root(relative) or self.found

    def find(self, path: str, split: str | None, labels: tuple[str, ...]) -> Found:
        """Returns where the file is, or where it should be."""
        if self._prefix and path.startswith(self._prefix):
            path = path[len(self._prefix) :]
        if path[0] == "/" or (":" in path and _ABSOLUTE.match(path)):
            if path[0] == "/" or path.startswith(_OBJECT_STORES):
                return self._finder.guess("", path)
            remedy = "download it" if "://" in path else "say where it is now with --image-root"
            raise Rejected(Reason.MISSING, f"not a path on this machine, s3:// or gs://; {remedy}")
        if self._search and (folder := self._search.folder_of(path, split, labels)):
            return self._finder.guess(folder, path.rpartition("/")[2])
        if path[0] in ".~":
            return self._finder.guess(*_joined(self.root, path))
        return self._finder.guess(self.root, path)

    @property
    def is_below_manifest(self) -> bool:
        """Whether the paths are relative, and start in or below the manifest's own folder."""
        folder = _slashed(self._manifest.parent) if self._manifest else None
        return self._is_relative and folder is not None and self.root.startswith(folder)

    @property
    def is_portable(self) -> bool:
        """Whether it is small. One that searches holds the name of every image."""
        return self._search is None

    def has(self, resolved: str) -> bool:
        """Whether there is a file at a path that this resolver returned."""
        return self._finder.find(resolved) is not None

    def exists(self, path: str) -> bool:
        return bool(self._hits(self.root, [path]) or (self._search and self._search.has(path)))

    def _hits(self, root: str, paths: list[str]) -> float:
        """Returns the share of the paths, or of a spread of them, that exist."""
        most = _PROBES if root[:1] in ("/", "") else _PROBES // 4
        probes = spread(paths, most)
        hits = 0
        for path in probes:
            try:
                hits += self._finder.find("".join(_joined(root, path))) is not None
            except Rejected:
                hits += 1
        return hits / len(probes)

    def _detect_prefix(self, paths: list[str]) -> bool:
        """Finds the images of absolute paths that were written on another machine."""
        if not self._given and paths[0].startswith(_OBJECT_STORES):
            return True
        local = [path for path in paths if path[0] == "/"]
        if local and not self._given and self._hits("", local):
            return True
        steps = _common_folders(paths)
        for root in [self._base, *self._subfolder()]:
            for length in range(1, len(steps) + 1):
                prefix = "/".join(steps[:length]) + "/"
                rest = [path[len(prefix) :] for path in paths]
                if not rest[0].startswith("/") and self._hits(_slashed(root), rest) >= 0.5:
                    self._prefix, self.root = prefix, _slashed(root)
                    self.described = f"{root}, in place of {prefix}"
                    return True
        if local and self._hits("", local):
            return True
        if paths[0].startswith(_OBJECT_STORES):
            # Whoever names a folder means it: the images are missing there, not read remotely.
            self._prefix = "/".join(steps[:3]) + "/"
        return False

    def _detect_root(self, paths: list[str]) -> bool:
        # A bare name is likelier to be below the manifest than to match something above it.
        bare = not any("/" in path for path in paths)
        near, far = [self._base, *self._subfolder()], self._parents()
        shares: dict[Location, float] = {}
        for roots in (near, None, far) if bare else (near[:1] + far + near[1:], None):
            if roots is None and self._detect_search(paths):
                return True
            for root in roots or ():
                shares[root] = self._hits(_slashed(root), paths)
                if shares[root] >= 0.5:
                    return self._settle(root)
        best = max(shares, key=shares.__getitem__)
        return self._settle(best) if shares[best] else False

    def _settle(self, root: Location) -> bool:
        self.root, self.described = _slashed(root), root.path
        return True

    def _parents(self) -> list[Location]:
        if self._given or not self._manifest:
            return []
        parents = [self._base]
        for _ in range(_MOST_PARENTS):
            parents.append(parents[-1].parent)
        here = [locate(os.getcwd())] if self._base.is_local else []
        return [root for root in dict.fromkeys(parents + here) if root != self._base]

    def _walker(self, root: Location) -> Walker:
        return Walker(root, self._exclude, sniff=False, strict=False)

    def _subfolder(self) -> list[Location]:
        """Returns the only folder beside the manifest, which needs no search."""
        if not (self._given or self._manifest):
            return []
        folders = []
        for seen, child in enumerate(self._walker(self._base).children("")):
            folders += [self._base / child.name] * child.is_dir
            if len(folders) > 1 or seen > 1000:
                return []
        return folders

    def _detect_search(self, paths: list[str]) -> bool:
        split = split_in(self._manifest.name) if self._manifest else None
        for walker, folders in self._places_to_search():
            search = Search(walker, folders, paths, split, masks=self._masks)
            if 2 * search.found >= len(paths):
                self._search = search
                self.root = search.root + (search.folders[0] if len(search.folders) == 1 else "")
                shown = listing((row_id(folder) or "./" for folder in search.folders), 3)
                self.described = f"{shown} in {walker.root}"
                return True
        return False

    def _places_to_search(self) -> Iterator[tuple[Walker, list[str]]]:
        walker = self._walker(self._base)
        if self._given or (self._manifest and _is_worth_searching(self._manifest)):
            yield walker, [""]
        elif self._manifest:
            below = (child.name for child in walker.children("") if child.is_dir)
            yield walker, [f"{name}/" for name in below if split_in(name) or self._is_telling(name)]
        if not self._given and self._base.parent != self._base and self._manifest:
            walker = self._walker(self._base.parent)
            beside = [c.name for c in walker.children("") if c.is_dir and c.name != self._base.name]
            yield walker, [f"{name}/" for name in beside if self._is_telling(name)]

    def _is_telling(self, folder: str) -> bool:
        """Whether a folder beside the manifest's own is named for images, as `JPEGImages` is."""
        if self._masks and holds_masks(folder):
            return True
        return bool(found := set(words(folder)) - {"jpeg", "jpg", "png"}) and found <= _IMAGE_WORDS


def _is_worth_searching(manifest: Location) -> bool:
    """Whether all that lies beside it in an object store is in proportion to its rows."""
    if manifest.is_local or (info := manifest.info()) is None:
        return True
    rows, folders = info.size // _BYTES_OF_A_ROW, set[str]()
    for seen, (name, _) in enumerate(manifest.parent.walk()):
        folders.add(name.rpartition("/")[0])
        if seen > _FEW_FILES + 10 * rows or len(folders) > _FEW_FOLDERS + rows:
            return False
    return True


def _common_folders(paths: list[str]) -> list[str]:
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def _joined(root: str, path: str) -> tuple[str, str]:
    """Resolves `..` by name where an object store would not, and `~`."""
    if path.startswith("~/"):
        return os.path.expanduser("~/"), path[2:]
    while path.startswith("../") and root[:1] not in ("/", ""):
        root, path = _slashed(locate(root).parent), path[3:]
    return root, path


def image_root(given: str | None) -> Location | None:
    """Returns the folder of `--image-root`, which must exist."""
    root = locate(given) if given else None
    if root and not root.is_dir():
        raise UsageError(f"--image-root {root} is not a folder. Check the path.")
    return root
