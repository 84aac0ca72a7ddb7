"""Class masks in files of their own, named like their images."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TEST, TRAIN
from shardmill.model.text import count, listing
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.legend_file import Legend
from shardmill.sources.annotations.mask_classes import legend_for
from shardmill.sources.annotations.mask_search import (
    find_masks,
    is_marked,
    mask_folder,
    named_masks,
    paired,
    unnamed_masks,
)
from shardmill.sources.base import Item, OpenedSource, one_part
from shardmill.sources.doubts import Doubt, left_out_images
from shardmill.sources.paths.files import IMAGE_FOLDERS, File, plain_path, walk
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import are_short_splits, is_jpeg, role_of, split_in
from shardmill.sources.paths.partners import masks_for
from shardmill.sources.tables.files import is_glob, match_glob, split_glob
from shardmill.storage import locate


def given_masks(given: str) -> list[File]:
    """Returns the images in the folder of `--masks`, or in each folder that it matches."""
    folder = locate(given)
    if is_glob(folder.path) and not folder.is_dir():
        root, rest = split_glob(folder.path)
        files = [File(plain_path(p), root / p, None) for p in match_glob(root, f"{rest}/**", None)]
    else:
        files = walk(folder, None)
    if masks := [file for file in files if file.is_image]:
        return masks
    raise UsageError(f"--masks: {folder} is no folder, or holds no images.")


def with_masks(source: OpenedSource, options: SourceOptions, look: FirstLook | None) -> None:
    """Gives each row its mask from `--masks`, if given. A row that has none there is rejected."""
    if options.masks is None or source.format == "masks":
        return
    if not source.has_images:
        raise UsageError("--masks needs images. Leave out --masks or --no-image.")
    files, keeps_boxes = given_masks(options.masks), source.has_boxes and options.task != "segment"

    def change(items: list[Item]) -> Iterator[Item]:
        rows = [item for item in items if isinstance(item, Row)]
        masks = _apart_from_images(files, {row.image for row in rows if isinstance(row.image, str)})
        paths = {mask.location.path for mask in masks}
        rows = [row for row in rows if not (isinstance(row.image, str) and row.image in paths)]
        rows = rows if keeps_boxes else [replace(row, objects=None) for row in rows]
        is_classed = keeps_boxes or any(row.labels for row in rows)
        legend = legend_for(source, options, look, masks, names_classes=not is_classed)
        others: list[Item] = [item for item in items if not isinstance(item, Row)]
        return _masked(rows, masks, legend, source, others)

    source.amend(change)
    source.has_masks, source.has_boxes = True, keeps_boxes
    source.heeded.add("legend")
    source.detected["masks in"] = locate(options.masks).path


def _apart_from_images(files: list[File], images: set[str]) -> list[File]:
    """Where the folder of the masks holds the images too, tells which is which."""
    if not images or not images <= {file.location.path for file in files}:
        return files
    photos = {file.stem for file in files if is_jpeg(file.name)}
    if named := [
        file
        for file in files
        if mask_folder(file) or is_marked(file) or (file.stem in photos and not is_jpeg(file.name))
    ]:
        return named
    paths = [file.relative for file in files]
    masks = masks_for(paths, paths)[1]
    return [file for file in files if file.relative in masks]


def open_mask_folders(look: FirstLook) -> OpenedSource | None:
    """Returns the source if it is images and their masks, whose folders are then no classes."""
    given = look.options.masks
    if given and _lies_beside_images(look, given):
        by_path = {file.location.path: file for file in look.files}
        masks = [by_path[m.location.path] for m in given_masks(given) if m.location.path in by_path]
    elif not given and (seen := find_masks(look)) and seen.are_named:
        found = named_masks([file for file in look.files if file.is_image])
        masks = found.masks if found else []
    else:
        return None
    images = sorted({f for f in look.files if f.is_image} - {*masks}, key=lambda f: f.relative)
    pairs = paired(images, masks)
    folders = {image.location.parent for image, _ in pairs}
    kept = [f for f in images if f.location.parent in folders or _is_for_images(f)]
    labels = _classes(pairs)
    # A few masks among images that have classes belong to those few.
    is_plain = not labels and all(_is_for_images(image) for image, _ in pairs)
    is_rare = 2 * len(pairs) <= sum(_split_of(file) != TEST for file in images)
    if not pairs or (is_rare and not (is_plain or given or look.options.task == "segment")):
        return None
    rows = [
        Row(f.relative, n, f.location.path, f.relative, labels.get(f, ()), _split_of(f))
        for n, f in enumerate(kept, 1)
    ]
    for row, file in zip(rows, kept, strict=True):
        row.fingerprint = file.fingerprint
        row.group = "/".join(file.folders) + "/" if look.options.group_by == "folder" else None
    source = OpenedSource("masks", one_part(lambda: _masked(rows, masks, legend, source, [])))
    source.has_masks, source.has_splits = True, any(row.split for row in rows)
    source.label_type, source.heeded = "class" if labels else None, {"legend"}
    source.heeded |= {"group_by"} if look.options.group_by == "folder" else set()
    source.detected["masks"] = f"such as {pairs[0][1].relative}, for {pairs[0][0].relative}"
    if are_short_splits(names := sorted({name for (name,) in labels.values()})):
        cause = f"{listing(names)} would be the classes, and look like splits."
        source.doubts.append(Doubt(f"{cause} Rename them train and test."))
    legend = legend_for(source, look.options, look, [m for _, m in pairs], names_classes=not labels)
    if left := sorted({*images} - {*kept}, key=lambda file: file.relative):
        _explain(left, kept, source, look)
    return source


def _lies_beside_images(look: FirstLook, given: str) -> bool:
    masks = locate(given)
    if not masks.path.startswith(look.location.path.rstrip("/") + "/"):
        return False
    return not masks.is_dir() or any(
        role_of(name) == "images" and seen.folder / name != masks
        for seen in look.glances
        if seen.folder == masks.parent
        for name in seen.folders
    )


def _split_of(file: File) -> str | None:
    return file.split or split_in("/".join(file.folders))


def _is_for_images(file: File) -> bool:
    """Whether it lies in `images/`, or in nothing but the folder of a split."""
    return file.is_within(IMAGE_FOLDERS) or bool(file.folders and split_in(file.folders[-1]))


def _classes(pairs: Sequence[tuple[File, File]]) -> dict[File, tuple[str, ...]]:
    """Returns each image's class, where every class has both its images and its masks."""
    classes: dict[File, tuple[str, ...]] = {}
    for image, mask in pairs:
        both = posixpath.commonpath([image.relative, mask.relative]).split("/")
        names = [name for name in both if name and not (role_of(name) or split_in(name))]
        if not names or any(map(str.isdigit, names[-1])):  # a folder for each case or patient
            return {}
        classes[image] = (names[-1],)
    return classes if len({*classes.values()}) > 1 else {}


def _explain(left: list[File], kept: list[File], source: OpenedSource, look: FirstLook) -> None:
    """Pictures of the same scenes, such as depth maps, are no cause unless they may be masks."""
    if others := unnamed_masks(left, kept):
        cause = f"{others.example} looks like another mask of {others.pairs[0][0].relative}."
        source.doubts.append(Doubt(cause, [others.choice(look.location)]))
    names = [file.relative for file in kept]
    alike = masks_for(names, [file.relative for file in left])[1]
    strange = [file.relative for file in left if file.relative not in alike]
    # Beside `ill/images` and `ill/masks`, `well` is a class too.
    in_classes = any(not role_of(name) and not split_in(name) for name in kept[0].folders[:1])
    lost = [p for p in strange if in_classes and "/" in p and not p.startswith(kept[0].folders[0])]
    why = "lies in a folder that has no masks"
    source.doubts += left_out_images(strange, names, why) or left_out_images(lost, [], why, 1)
    source.notes.append(f"Not read: {count(len(left), 'other image')}, such as {left[0].relative}.")


def _paths_of(rows: list[Row]) -> list[str]:
    """Returns the images' paths from the innermost folder that holds them all."""
    paths = [plain_path(r.image if isinstance(r.image, str) else r.filename or r.id) for r in rows]
    ends = min(paths, default="").split("/")[:-1], max(paths, default="").split("/")[:-1]
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False)))
    return [path.split("/", max(shared - 1, 0))[-1] for path in paths]


def _masked(
    rows: list[Row], masks: list[File], legend: Legend, source: OpenedSource, others: list[Item]
) -> Iterator[Item]:
    paths, by_path = _paths_of(rows), {mask.relative: mask for mask in masks}
    found, used = masks_for(set(paths), by_path)
    # A challenge keeps the masks of its test images to itself.
    masked = {row.split for row, path in zip(rows, paths, strict=True) if path in found}
    withheld = {row.split for row in rows if masked} - masked - {None, TRAIN}
    owners: dict[str, str] = {}
    for row, path in zip(rows, paths, strict=True):
        if row.split in withheld:
            yield Problem(row.id, Fault.NOT_LISTED, "left out: it has no mask")
            continue
        try:
            mask = by_path[_only(found.get(path, []))]
            if (owner := owners.setdefault(mask.relative, path)) != path:
                raise UsageError(
                    f"The mask {mask.location} is named like both {owner} and {path}. Put the "
                    "masks in subfolders as the images are, or rename one image and its mask."
                )
            yield replace(row, mask=legend.applied(mask.location))
        except Rejected as rejected:
            yield Rejection(row.id, row.row, rejected.reason, rejected.detail)
    yield from others
    for mask in masks:
        if mask.relative not in used:
            yield Problem(mask.relative, Fault.NO_IMAGE, "a mask that no image is named like")
    if TEST in withheld:
        source.warnings.append("The test split was left out: its images have no masks.")
    for split in sorted(withheld - {TEST}, key=str):
        source.doubts.append(Doubt(f"The {split} split would be left out: it has no masks."))
    if spare := sorted(used - owners.keys()):
        source.notes.append(f"Not read: other pictures of the masks, such as {spare[0]}.")


def _only(masks: list[str]) -> str:
    if not masks:
        raise Rejected(Reason.BAD_MASK, "no mask is named like it")
    if len(masks) > 1:
        raise Rejected(Reason.BAD_MASK, f"its mask could be {masks[0]} or {masks[1]}")
    return masks[0]
