"""What the folders of a source mean: splits, classes, or nothing."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS, TEST, TRAIN, canonical_split
from shardmill.model.text import count, listing
from shardmill.sources.doubts import Choice, Unsettled
from shardmill.sources.paths.names import are_short_splits, role_of, row_id, split_in, words
from shardmill.sources.paths.walk import Walker

FOLDERS = "folders"  # whichever of the layouts it is, and no file but the images
LAYOUTS = ("class-folders", "split-folders", "unlabelled")

_IMAGE_WORDS = frozenset({"images", "image", "imgs", "img", "jpeg", "jpg", "png"})
_FILLERS = _IMAGE_WORDS | {"set", "data", "dataset", "split", "v"}
_NO_CLASS = frozenset({"unknown", "unlabeled", "unlabelled"})
_PART = re.compile(r"(?<![a-z])(part|batch|shard|chunk|fold|folder|subset|vol)[_ -]?\d+$", re.I)
# Folders that hold the same scenes, each in another way.
_RENDERINGS = frozenset({
    "hr", "lr", "bicubic", "rgb", "depth", "input", "inputs", "target", "targets", "output",
    "outputs", "images",
})  # fmt: skip
# Splits that have no standard name.
_OTHER_SPLITS = frozenset({
    "pred", "predict", "prediction", "predictions", "inference", "eval", "evaluation", "holdout",
    "extra", "unlabeled", "unlabelled", "query", "gallery", "calibration",
})  # fmt: skip
_MOST_WRAPPERS = 4


@dataclass(frozen=True)
class Branch:
    """A folder whose images are of one split. `classes` is the folder of its class folders."""

    split: str | None
    classes: str | None


@dataclass
class Layout:
    """The branches by their folder. An image belongs to the one that is nearest above it.

    Attributes:
        classes: The names of the class folders.
        odd_folders: Those that lie among splits, and are not named like one.
    """

    branches: dict[str, Branch] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)
    odd_folders: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def false_classes(self) -> list[str]:
        """The class folders that are named for what they hold, or are numbered parts of a whole."""
        names = sorted(self.classes)
        if all(_PART.search(name) for name in names) and len({*map(_unnumbered, names)}) == 1:
            return names
        if len(names) > 1 and all(_RENDERINGS.issuperset(words(name) or [""]) for name in names):
            return names
        if are_short_splits(names):
            return names
        roles = [name for name in names if role_of(name)]
        return roles if 2 * len(roles) >= len(names) and any(map(_holds_images, roles)) else []

    @property
    def merged_splits(self) -> list[str]:
        """Folders without classes that are of one split and differ in words, as trainA does."""
        bare = [(b.split, f) for f, b in self.branches.items() if b.split and b.classes is None]
        for split in sorted({split for split, _ in bare}):
            folders = sorted(row_id(f).rstrip("/") for own, f in bare if own == split)
            kinds = {frozenset(words(f)).difference(_FILLERS, STANDARD_SPLITS) for f in folders}
            if len(kinds) > 1:
                return folders
        return []

    @property
    def has_classes(self) -> bool:
        return self.is_labelled and not self.false_classes

    @property
    def is_labelled(self) -> bool:
        return any(branch.classes is not None for branch in self.branches.values())

    @property
    def format(self) -> str:
        if any(branch.split for branch in self.branches.values()):
            return "split-folders"
        return "class-folders" if self.is_labelled else "unlabelled"

    def place(self, folder: str) -> tuple[str | None, tuple[str, ...]]:
        """Returns the split and the labels of the images in `folder`."""
        above = max((top for top in self.branches if folder.startswith(top)), key=len, default=None)
        if above is None:
            return None, ()
        branch = self.branches[above]
        if branch.classes is None or not folder.startswith(branch.classes):
            return branch.split, ()
        label = folder[len(branch.classes) :].partition("/")[0]
        return branch.split, (row_id(label),) if label else ()


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _holds_images(name: str) -> bool:
    return role_of(name) == "images" and not _IMAGE_WORDS.isdisjoint(words(name))


class _Prober:
    """Looks at no more of the folders than it takes to tell their layout."""

    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._contents: dict[str, tuple[int, list[str]]] = {}

    def contents(self, folder: str) -> tuple[int, list[str]]:
        """Returns the number of images in the folder itself, and its folders that hold any."""
        if folder not in self._contents:
            loose, folders, _ = self._walker.outline(folder)
            holding = [name for name in sorted(folders) if self.images(f"{folder}{name}/", 1)]
            self._contents[folder] = loose, holding
        return self._contents[folder]

    def images(self, folder: str, most: int) -> int:
        return sum(1 for _ in islice(self._walker.images(folder, ordered=False), most))

    def unwrapped(self, folder: str) -> str:
        """Steps into the lone folders that archives make, but not into a lone class."""
        for _ in range(_MOST_WRAPPERS):
            loose, folders = self.contents(folder)
            if loose or len(folders) != 1:
                break
            name, inner = folders[0], f"{folder}{folders[0]}/"
            repeats = f"/{folder}".endswith(f"/{name}/") or name == self._walker.root.name
            if not repeats and not _means_images(name):
                inner_loose, inner_folders = self.contents(inner)
                is_class = (
                    split_in(folder) and not self._holds_splits(inner)
                ) or inner_loose >= len(inner_folders)
                is_split = _splits([name]) and not self._holds_splits(inner)
                if is_class or is_split:
                    break
            folder = inner
        return folder

    def _holds_splits(self, folder: str) -> bool:
        """Whether a folder such as `test_data` is only what lies around the splits."""
        _, folders = self.contents(self.unwrapped(folder))
        return len(_splits(folders)) == len(folders) > 1

    def mostly_loose(self, folder: str) -> bool:
        loose, _ = self.contents(folder)
        return loose > 0 and self.images(folder, 2 * loose + 1) <= 2 * loose


def _means_images(name: str) -> bool:
    return bool(found := words(name)) and _IMAGE_WORDS.issuperset(found)


def _splits(folders: list[str]) -> dict[str, str]:
    """Returns the folders named for a split: `val`, `Test Set`, or `seg_train` by `seg_test`."""
    rests = {
        name: tuple(w for w in words(name) if w not in STANDARD_SPLITS and w not in _FILLERS)
        for name in folders
        if split_in(name)
    }
    return {
        name: split
        for name, rest in rests.items()
        if (split := split_in(name))
        and (not rest or any(r == rest and split_in(n) != split for n, r in rests.items()))
    }


def detect_layout(walker: Walker, forced: str | None, *, tests_are_classes: bool = False) -> Layout:
    """Returns the layout, which `forced` may name. It has no branch where there is no image."""
    prober, layout = _Prober(walker), Layout()
    top = prober.unwrapped("") if forced != "class-folders" else ""
    loose, folders = prober.contents(top)
    if not loose and not folders:
        return layout
    splits = {} if forced == "class-folders" else _splits(folders)
    if splits and forced is None and not _are_splits(prober, walker, top, splits):
        splits = {}
    if forced == "unlabelled" and len(splits) < len(folders):
        splits = {}
    if not splits and forced != "split-folders":
        layout.branches[""] = _branch(prober, layout, top, None, forced)
        if not (forced or tests_are_classes) and len(folders) > 2:
            _add_lone_split(layout, top, folders)
        return layout
    for name in folders:
        split = splits.get(name) or canonical_split(name)
        if split is None:
            raise UsageError(
                f"The folder {row_id(name)!r} in {walker.at(top)} lies among splits, but cannot "
                "name one. Rename it with letters, digits and _, or move it out."
            )
        if name not in splits and not forced:
            if _OTHER_SPLITS.isdisjoint(words(name)) and not split_in(name):
                layout.odd_folders.append(f"{top}{name}")
            layout.warnings.append(
                f"The folder {row_id(name)!r} lies among the splits, and becomes the split {split}."
            )
        folder = f"{top}{name}/"
        layout.branches[folder] = _branch(prober, layout, prober.unwrapped(folder), split, forced)
    if loose:
        layout.warnings.append(
            f"{count(loose, 'image')} beside the split folders will have no split or label."
        )
    return layout


def _add_lone_split(layout: Layout, top: str, folders: list[str]) -> None:
    """Among classes, `train` may hold locomotives, but `test` holds images without labels."""
    for name, split in _splits(folders).items():
        if split != TRAIN and layout.branches[""].classes is not None:
            layout.branches[f"{top}{name}/"] = Branch(split, None)
            layout.classes.discard(row_id(name))


def _are_splits(prober: _Prober, walker: Walker, top: str, splits: dict[str, str]) -> bool:
    """Tells the folder of a split from that of the class `train`, which holds locomotives."""
    _, folders = prober.contents(top)
    nested = [name for name in splits if prober.contents(f"{top}{name}/")[1]]
    if len(splits) == len(folders) or (nested and len(set(splits.values())) > 1):
        return True
    if len(splits) == 1 and not nested:
        return False
    raise Unsettled(
        f"{walker.at(top)} has folders named like splits ({listing(splits)}) beside others "
        f"({listing(row_id(name) for name in folders if name not in splits)}).",
        [
            Choice("all as classes", {"source_format": "class-folders"}),
            Choice("all as splits", {"source_format": "split-folders"}),
        ],
    )


def _branch(
    prober: _Prober, layout: Layout, folder: str, split: str | None, forced: str | None
) -> Branch:
    loose, folders = prober.contents(folder)
    where = repr(row_id(folder)) if folder else "The source"
    is_placeholder = split == TEST and len(folders) == 1 and folders[0].lower() in _NO_CLASS
    if not folders or forced == "unlabelled" or is_placeholder:
        return Branch(split, None)
    if loose and not forced and prober.mostly_loose(folder):
        remedy = "split-folders" if split else "class-folders"
        layout.warnings.append(
            f"{where} has most of its images outside its folders "
            f"({listing(map(row_id, folders))}), so all are read without labels. If the folders "
            f"are classes, pass --source-format {remedy}."
        )
        return Branch(split, None)
    if loose:
        layout.warnings.append(
            f"{where} has {count(loose, 'image')} in no class folder. Move them into one, or pass "
            "--source-format unlabelled."
        )
    if split is None and not forced:
        _add_splits_in_classes(prober, layout, folder)
    layout.classes.update(map(row_id, folders))
    return Branch(split, folder)


def _add_splits_in_classes(prober: _Prober, layout: Layout, folder: str) -> None:
    """Reads `cat/train` and `cat/test`, where every class has nothing but such folders."""
    branches: dict[str, Branch] = {}
    for name in prober.contents(folder)[1]:
        loose, inner = prober.contents(f"{folder}{name}/")
        splits = _splits(inner)
        if loose or len(splits) < len(inner):
            return
        branches |= {f"{folder}{name}/{k}/": Branch(split, folder) for k, split in splits.items()}
    layout.branches |= branches
