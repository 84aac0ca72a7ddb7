"""Class masks in a folder of their own, named like their images."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TEST
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.files import (
    ANNOTATION_FOLDERS,
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    File,
    endings,
    grouped,
    pairing_key,
    plain_path,
    split_named,
    walk,
    without_image_suffix,
)
from shardmill.sources.annotations.glances import FirstLook
from shardmill.sources.base import Item, OpenedSource, Remarks, SourcePart, one_part
from shardmill.sources.paths.names import suffix_of
from shardmill.storage import locate

_MARK = re.compile(r"[_.-](mask|seg|segmentation|label|labels|gt)$", re.IGNORECASE)
_BESIDE_IMAGES = MASK_FOLDERS | ANNOTATION_FOLDERS


def with_masks(source: OpenedSource, options: SourceOptions) -> OpenedSource:
    """Gives each row its mask from `--masks`, if given. A row that has none there is rejected."""
    if options.masks is None or source.format == "masks":
        return source
    folder = locate(options.masks)
    if not source.has_images:
        raise UsageError("--masks needs images. Leave out --masks or --no-image.")
    masks = [file for file in walk(folder, None) if file.is_image]
    if not masks:
        raise UsageError(f"--masks: {folder} is no folder, or holds no images.")
    finder, keeps_boxes = _MaskFinder(masks), source.has_boxes and options.task != "segment"

    def masked(parts: list[SourcePart], *, last: bool = False) -> list[SourcePart]:
        def rows(remarks: Remarks) -> Iterator[Item]:
            for item in finder.paired(item for part in parts for item in part.rows(remarks)):
                if isinstance(item, Row) and not keeps_boxes:
                    item.objects = None
                yield item
            yield from finder.unused() if last else ()

        return [SourcePart(rows, expected_rows=None if last else len(masks))]

    # Changed in place, because reading goes on adding notes to this very source.
    cut, finish = source.parts, source.finish
    source.parts = lambda *given: masked(cut(*given))
    source.finish = lambda *given: masked(finish(*given), last=True)
    source.has_masks, source.has_boxes = True, keeps_boxes
    source.detected["masks"] = folder.path
    return source


def open_mask_folders(look: FirstLook) -> OpenedSource | None:
    """Returns the source if it has `images/` beside `masks/`, which are then no classes."""
    given = locate(look.options.masks) if look.options.masks else None
    for seen in look.glances:
        names = {name.lower() for name in seen.folders}
        if names & IMAGE_FOLDERS and given and given.parent == seen.folder:
            break
        if names & IMAGE_FOLDERS and names & _BESIDE_IMAGES and not given:
            break
        if any(map(_holds_masks_of_split, names)) and not given:
            break
    else:
        return None
    files = [file for file in walk(look.location, look.exclude) if file.is_image]
    by_split = [file for file in files if any(map(_holds_masks_of_split, file.folders))]
    if given:
        masks = [file for file in walk(given, look.exclude) if file.is_image]
    else:
        masks = by_split or [file for file in files if file.is_within(_BESIDE_IMAGES)]
    locations = {mask.location for mask in masks}
    images = [f for f in files if f.is_within(IMAGE_FOLDERS) or (by_split and f.split)]
    images = [file for file in images if file.location not in locations]
    # A challenge keeps the masks of its test images to itself.
    masked = {mask.split for mask in masks}
    withheld = [f for f in images if f.split == TEST and not masked & {TEST, None}]
    images = [file for file in images if file.split != TEST] if withheld else images
    if not masks or not images:
        return None
    rows = (
        Row(
            f.relative,
            number,
            f.location.path,
            f.relative,
            split=f.split,
            fingerprint=f.fingerprint,
        )
        for number, f in enumerate(images, 1)
    )
    problems = (Problem(f.relative, Fault.NOT_LISTED, "left out: it has no mask") for f in withheld)
    finder = _MaskFinder(masks)
    parts = one_part(lambda: chain(finder.paired(rows), finder.unused(), problems))
    source = OpenedSource("masks", parts, has_masks=True)
    if withheld:
        source.warnings.append("The test split was left out: its images have no masks.")
    source.detected["masks"] = masks[0].location.parent.path
    return source


def _holds_masks_of_split(folder: str) -> bool:
    """Whether a folder is named like `train_masks` or `valannot`."""
    return folder.lower().endswith(("masks", "annot", "labels")) and split_named(folder) is not None


class _MaskFinder:
    """A mask belongs to the image whose path ends as its own does, whatever the extensions."""

    def __init__(self, masks: list[File]) -> None:
        self._masks = masks
        self._paths = {mask.location.path for mask in masks}
        self._by_key = grouped(masks, lambda mask: mask.key)
        self._marked = grouped(masks, lambda mask: without_image_suffix(_MARK.sub("", mask.key)))
        self._by_name = grouped(masks, lambda mask: _MARK.sub("", mask.stem.rpartition("/")[2]))
        self._owners: dict[str, str] = {}
        self._images: set[str] = set()

    def paired(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if not isinstance(item, Row):
                yield item
            elif not self._is_mask(item):
                try:
                    yield replace(item, mask=self._find(item).location.path)
                except Rejected as rejected:
                    yield Rejection(item.id, item.row, rejected.reason, rejected.detail)

    def _is_mask(self, row: Row) -> bool:
        """Whether the row's image is one of the masks, which lie within the source."""
        if not isinstance(row.image, str) or row.image not in self._paths:
            return False
        # Where images and masks share a folder, an image is one that has a mask other than itself.
        if self._candidates(row) and not _MARK.search(without_image_suffix(row.image)):
            self._images.add(row.image)
            return False
        return True

    def _candidates(self, row: Row) -> list[File]:
        path = plain_path(row.image if isinstance(row.image, str) else row.filename or row.id)
        stem = without_image_suffix(path)
        for ending in endings(pairing_key(stem)):
            for index in (self._by_key, self._marked):
                found = [m for m in index.get(ending, ()) if m.location.path != row.image]
                # A JPEG cannot be the mask of the PNG beside it.
                if row.image in self._paths:
                    found = [m for m in found if suffix_of(m.relative) not in ("jpg", "jpeg")]
                if found:
                    return found
        if "/" not in row.id and row.image not in self._paths:  # only the masks are in subfolders
            return self._by_name.get(stem.rpartition("/")[2], [])
        return []

    def _find(self, row: Row) -> File:
        found = self._candidates(row)
        if not found:
            raise Rejected(Reason.BAD_MASK, "no mask is named like it")
        found = [mask for mask in found if suffix_of(mask.relative) == "png"] or found
        if len(found) > 1:
            detail = f"its mask could be {found[0].relative} or {found[1].relative}"
            raise Rejected(Reason.BAD_MASK, detail)
        image = row.image if isinstance(row.image, str) else row.id
        owner = self._owners.setdefault(found[0].relative, image)
        if owner != image:
            raise UsageError(
                f"The mask {found[0].location} is named like both {owner} and {image}. "
                "Put the masks in subfolders as the images are, or rename one image and its mask."
            )
        return found[0]

    def unused(self) -> Iterator[Problem]:
        for mask in self._masks:
            if mask.relative not in self._owners and mask.location.path not in self._images:
                yield Problem(mask.relative, Fault.NO_IMAGE, "a mask that no image is named like")
