"""Finding the masks among a source's images: by their folders, their names and their looks."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardmill.model.rejections import Rejected
from shardmill.sources.doubts import Choice, Doubt
from shardmill.sources.paths.files import File, split_named, spread
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import (
    MASK_WORDS,
    is_jpeg,
    role_of,
    split_in,
    stem_of,
    suffix_of,
    words,
)
from shardmill.sources.paths.partners import masks_for
from shardmill.sources.tables.boxes.values import read_annotation
from shardmill.storage import Location

if TYPE_CHECKING:
    from shardmill.imaging.mask_colours import Appearance

_MARKS = "|".join((*sorted(MASK_WORDS), "label", "labels", "labelids", "anno", "annotation"))
_MARKED = re.compile(rf"(?:[_. -]|\d)(?:{_MARKS})(?:_\d\d?)?$|^masks?[_-]", re.IGNORECASE)
_HINT = re.compile("mask|seg|gt|truth|label|ann|trimap|semantic|matte|panoptic|pixelmaps")
_MOST_KINDS = 6  # with more folders than this, they are classes
_ENOUGH_PAIRS = 5  # in the samples of two large folders
LOOKED_AT = 3


def appearance_of(file: Location) -> Appearance:
    from shardmill.imaging.mask_colours import Appearance, appearance

    with suppress(Rejected):
        return appearance(read_annotation(file))
    return Appearance()


def mask_folder(file: File) -> str | None:
    """Returns the name of the first of its folders that is named for masks or labels."""
    named = (
        f for f in file.folders if role_of(f) in ("masks", "labels") or MASK_WORDS & {*words(f)}
    )
    return next(named, None)


def is_marked(file: File) -> bool:
    return _MARKED.search(stem_of(file.name)) is not None


@dataclass
class MaskSet:
    """Files that are masks, and the pairs of an image and its mask.

    `are_named` says that their names call them masks, and not only their looks.
    """

    masks: list[File]
    pairs: list[tuple[File, File]]
    are_named: bool

    @property
    def example(self) -> str:
        return self.pairs[0][1].relative

    def matcher(self) -> re.Pattern[str]:
        """Returns what `Walker.masks` needs to leave them out."""
        theirs = {name for image, _ in self.pairs for name in image.folders}
        folders = {None if (name := mask_folder(m)) in theirs else name for m in self.masks}
        named = [f"/{re.escape(name)}/" for name in sorted(filter(None, folders))]
        if None in folders:
            named.append(rf"(?i:(?:[_. -]|\d)(?:{_MARKS})(?:_\d\d?)?\.\w+$|^/masks?[_-].*[^/]$)")
        return re.compile("|".join(named))

    def choice(self, root: Location) -> Choice:
        """Names their folder, with a `*` where each split has its own."""
        paths = sorted({tuple(mask.folders) for _, mask in self.pairs})
        theirs = {name for image, _ in self.pairs for name in image.folders}
        depth = next((n for n, name in enumerate(paths[0], 1) if name not in theirs), 0)
        levels = zip(*(path[:depth] for path in paths), strict=False)
        folder = "/".join(names[0] if len({*names}) == 1 else "*" for names in levels)
        masks = (root / folder if folder else root).path
        return Choice(f"files like {self.example} as masks", {"masks": masks})

    def doubt(self, root: Location) -> Doubt:
        image, mask = self.pairs[0]
        cause = f"{mask.relative} would be stored as an image, but looks like a mask of "
        choices = [Choice("it without the masks", {"task": "classify"})] * self.are_named
        return Doubt(f"{cause}{image.relative}.", [*choices, self.choice(root)])


def find_masks(look: FirstLook) -> MaskSet | None:
    """Returns the masks among the images that `look` has sampled. It searches only once."""
    if "masks" not in look.memo:
        look.memo["masks"] = (
            named_masks(look.images) or unnamed_masks(look.images) or _unpaired(look.images)
        )
    found: MaskSet | None = look.memo["masks"]
    return found


def named_masks(files: Sequence[File]) -> MaskSet | None:
    """Returns the files that are called masks, if they are named like images and no class."""
    called = [file for file in files if _HINT.search(file.relative.lower())]
    # The folder around both images and masks may be called `segmentation` too.
    for masks in (
        [file for file in called if mask_folder(file) or is_marked(file)],
        [file for file in called if {*map(role_of, file.folders[-3:])} & {"masks", "labels"}],
        [file for file in called if is_marked(file)],
    ):
        apart = {*masks}
        pairs = paired([file for file in files if file not in apart], masks) if masks else []
        if pairs and (_is_plain(*pairs[0]) or _look_like_masks(pairs)):
            return MaskSet(masks, pairs, are_named=True)
    return None


def _unpaired(files: Sequence[File]) -> MaskSet | None:
    """Returns the files of `masks/` beside `images/`, though they are not named like the images."""
    by_role: defaultdict[str | None, dict[tuple[str, ...], File]] = defaultdict(dict)
    for file in {file.relative.rpartition("/")[0]: file for file in files}.values():
        for depth, name in enumerate(file.folders):
            by_role[role_of(name)].setdefault(tuple(file.folders[:depth]), file)
    pairs = [
        (by_role["images"][at], f) for at, f in by_role["masks"].items() if at in by_role["images"]
    ]
    return MaskSet([mask for _, mask in pairs], pairs, are_named=True) if pairs else None


def paired(images: Sequence[File], masks: Sequence[File]) -> list[tuple[File, File]]:
    by_path = {mask.relative: mask for mask in masks}
    found, _ = masks_for([image.relative for image in images], by_path)
    return [(i, by_path[found[i.relative][0]]) for i in images if i.relative in found]


def _is_plain(image: File, mask: File) -> bool:
    """Whether names alone show a mask. `mask/1.png` and `face/1.png` may be of two classes."""
    apart = {*image.folders} ^ {*mask.folders}
    if not apart:  # photographs of people who wear masks are JPEGs
        return not is_jpeg(mask.name)
    return all(role_of(name) or split_named(name) for name in apart)


def _look_like_masks(pairs: list[tuple[File, File]]) -> bool:
    for image, mask in spread(pairs, LOOKED_AT):
        own = appearance_of(mask.location)
        if not own.is_like_a_mask or appearance_of(image.location)[:2] == own[:2]:
            return False
    return True


def unnamed_masks(files: Sequence[File], images: Sequence[File] = ()) -> MaskSet | None:
    """Returns the files of one folder or extension that are named like the others, and look like
    masks.
    """
    by_folder, by_suffix = defaultdict(list), defaultdict(list)
    for file in files:
        names = [name for name in file.folders if not split_in(name)]
        by_folder[names[-1] if names else ""].append(file)
        by_suffix[suffix_of(file.name)].append(file)
    return _among(by_folder, images) or (None if images else _among(by_suffix, ()))


def _among(kinds: dict[str, list[File]], images: Sequence[File]) -> MaskSet | None:
    if len(kinds) > _MOST_KINDS:
        return None
    for kind, masks in kinds.items():
        others = images or [f for name, own in kinds.items() if name != kind for f in own]
        if others and not is_jpeg(masks[0].name) and (images or _may_differ(masks, others)):
            pairs = paired(others, masks)
            if (2 * len(pairs) > len(masks) or len(pairs) > _ENOUGH_PAIRS) and _look_like_masks(
                pairs
            ):
                return MaskSet(masks, pairs, are_named=False)
    return None


def _may_differ(masks: Sequence[File], images: Sequence[File]) -> bool:
    """Whether they are another kind of file, or far smaller. It spares classes a closer look."""

    def size(files: Sequence[File]) -> float:
        infos = (file.location.info() for file in files[:LOOKED_AT])
        return sum(info.size for info in infos if info) / len(files[:LOOKED_AT])

    return suffix_of(masks[0].name) != suffix_of(images[0].name) or 2 * size(masks) < size(images)
