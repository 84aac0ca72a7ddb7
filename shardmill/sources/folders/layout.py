"""What the folders of a source mean: splits, classes, or nothing."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS, TEST, canonical_split
from shardmill.model.text import count, listing
from shardmill.sources.paths.names import row_id, split_in, words
from shardmill.sources.paths.walk import Walker

LAYOUTS = ("class-folders", "split-folders", "unlabelled")

_IMAGE_WORDS = frozenset({"images", "image", "imgs", "img", "jpeg", "jpg", "png"})
_FILLERS = _IMAGE_WORDS | {"set", "data", "dataset", "split", "v"}
_NO_CLASS = frozenset({"unknown", "unlabeled", "unlabelled"})
_MOST_WRAPPERS = 4


@dataclass(frozen=True)
class Branch:
    """A folder whose images are of one split. `classes` is the folder of its class folders."""

    split: str | None
    classes: str | None


@dataclass
class Layout:
    """The branches by their folder. An image belongs to the one that is nearest above it."""

    branches: dict[str, Branch] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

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
                is_class = split_in(folder) or inner_loose >= len(inner_folders)
                if is_class or _splits([name]):
                    break
            folder = inner
        return folder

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


def detect_layout(walker: Walker, forced: str | None) -> Layout:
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
        return layout
    for name in folders:
        split = splits.get(name) or canonical_split(name)
        if split is None:
            raise UsageError(
                f"The folder {row_id(name)!r} in {walker.at(top)} lies among splits, but cannot "
                "name one. Rename it with letters, digits and _, or move it out."
            )
        if name not in splits and not forced:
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


def _are_splits(prober: _Prober, walker: Walker, top: str, splits: dict[str, str]) -> bool:
    """Tells the folder of a split from that of the class `train`, which holds locomotives."""
    _, folders = prober.contents(top)
    nested = [name for name in splits if prober.contents(f"{top}{name}/")[1]]
    if len(splits) == len(folders) or (nested and len(set(splits.values())) > 1):
        return True
    if len(splits) == 1 and not nested:
        return False
    raise UsageError(
        f"{walker.at(top)} has folders named like splits ({listing(splits)}) beside others "
        f"({listing(row_id(name) for name in folders if name not in splits)}). If all are classes, "
        "pass --source-format class-folders; if all are splits, --source-format split-folders."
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
