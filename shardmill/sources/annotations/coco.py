"""COCO JSON: one file, or a folder with one for each split."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap, is_one_to_one
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.model.text import count, listing
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.coco_file import (
    BOX_FIELDS,
    CocoFile,
    CocoImage,
    is_coco,
    read_coco,
)
from shardmill.sources.annotations.coco_images import ImageFinder, split_in_name
from shardmill.sources.annotations.coco_objects import choose_shapes, with_boxes
from shardmill.sources.base import Item, OpenedSource, one_part
from shardmill.sources.doubts import Choice, Unsettled, left_out_images
from shardmill.sources.paths.files import File, split_named
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.tables.boxes.values import MAX_CLASS_ID, are_fractions, is_class_id
from shardmill.sources.tables.cells import to_bytes
from shardmill.storage import Location

# Files that COCO publishes beside its boxes, about the same images. Only one kind is read:
# the boxes, else the first of these. --task keypoints prefers its own.
_COMPANIONS = ("panoptic", "person_keypoints", "stuff", "labels_", "captions", "image_info")
_MOST_SNIFFED = 40  # a folder with a JSON file for each image is no COCO


@dataclass
class _SplitFile:
    """One file, with its split and the folder of its images."""

    coco: CocoFile
    name: str
    split: str | None
    folder: Location
    files: list[File | None]


def open_coco(look: FirstLook) -> OpenedSource | None:
    """Returns the source if it is a COCO file, or a folder with some."""
    found = _find_files(look)
    if not found:
        return None
    source = OpenedSource("coco", one_part(lambda: _rows(parts, finder, look, source)))
    kinds, posed = set(map(_kind, found.values())), _COMPANIONS.index("person_keypoints")
    kind = posed if look.options.task == "keypoints" and posed in kinds else min(kinds)
    chosen = {name: file for name, file in found.items() if _kind(file) == kind}
    if passed_over := [name for name in found if name not in chosen]:
        source.notes.append(f"Not read: {listing(passed_over)}. Give one as SOURCE to read it.")
    finder = ImageFinder(look.options.image_root, look.exclude)
    parts = [_read_part(name, file, finder, look.options) for name, file in chosen.items()]
    parts = _without_unions(parts, source)
    files = [part.coco for part in parts]
    source.read, source.heeded = {file.path for file in found.values()}, {"box_format"}
    source.has_splits = any(part.split for part in parts)
    source.detected["annotations"] = listing(part.name for part in parts)
    source.detected["images in"] = listing(dict.fromkeys(part.folder.path for part in parts))
    if not _has_boxes(files):
        _label_whole_images(files, source, look.options)
        return source
    source.has_boxes, source.classes = True, _number_classes(files, source)
    choose_shapes(files, source, look.options.task)
    for part in parts:
        if part.coco.malformed and not part.coco.boxes:
            first = next(iter(part.coco.malformed.values()))[0]
            raise UsageError(
                f"No annotation in {part.coco.location} has a box ({first}). Give a file of "
                "instances, or pass --task classify for a folder of class folders."
            )
        if not part.coco.boxes:
            source.warnings.append(f"{part.name} has no boxes: its images are stored as negatives.")
        elif are_fractions(part.coco.largest):
            source.notes.append(f"The boxes of {part.name} are read as fractions of the image.")
    return source


def _has_boxes(files: list[CocoFile]) -> bool:
    return any(coco.boxes for coco in files) or not any(c.labels or c.captions for c in files)


def _kind(file: Location) -> int:
    name = file.name.lower()
    return next((n for n, start in enumerate(_COMPANIONS) if name.startswith(start)), -1)


def _label_whole_images(
    files: list[CocoFile], source: OpenedSource, options: SourceOptions
) -> None:
    source.has_labels, source.heeded = any(coco.labels for coco in files), {"multi_label"}
    source.label_type = "class" if source.has_labels else None
    ids = {(name, key) for coco in files for key, name in coco.categories.items()}
    usable = all(is_class_id(key) for _, key in ids)
    if usable and ids and is_one_to_one(ids):
        source.classes = LabelMap.from_ids({name: int(key) for name, key in ids})
    for coco in files:
        if not options.multi_label and any(len({*keys}) > 1 for keys in coco.labels.values()):
            choice = Choice("several labels for an image", {"multi_label": True})
            raise Unsettled(f"{coco.location} gives some images several categories.", [choice])


def _is_json(name: str) -> bool:
    return name.lower().endswith((".json", ".json.gz"))


def _find_files(look: FirstLook) -> dict[str, Location]:
    """Returns the COCO files by their path within the source."""
    location = look.location
    if location.is_file():
        named = look.options.source_format == "coco"
        return {location.name: location} if named or _is_coco_json(location) else {}
    found = {}
    for seen in look.glances:
        names = [name for name in seen.others if _is_json(name)]
        names.sort(key=lambda name: not any(w in name for w in ("coco", "instances", "annot")))
        misses = 0
        for name in names:
            if _is_coco_json(seen.folder / name):
                found["/".join((*seen.parts, name))] = seen.folder / name
            elif (misses := misses + 1) == _MOST_SNIFFED:
                break
    return dict(sorted(found.items()))


def _is_coco_json(file: Location) -> bool:
    return _is_json(file.name) and file.is_file() and is_coco(file)


def _read_part(
    name: str, file: Location, finder: ImageFinder, options: SourceOptions
) -> _SplitFile:
    coco = read_coco(file, options)
    if not any(image.name for image in coco.images):
        raise UsageError(f"{file} lists no images. COCO has them under 'images', by 'file_name'.")
    folders = filter(None, map(split_named, name.split("/")[:-1]))
    split = split_in_name(file.name) or next(folders, None)
    folder, exactly = finder.folder_of(coco, split)
    files = [finder.find(folder, image.name, exactly=exactly) for image in coco.images]
    # One path may be stale among sound ones. It must not take the image of another.
    taken = {own.location for own in files if own}
    for place, image in enumerate(coco.images):
        if not files[place] and (near := finder.find(folder, image.name)):
            files[place] = None if near.location in taken else near
    return _SplitFile(coco, name, split, folder, files)


def _without_unions(parts: list[_SplitFile], source: OpenedSource) -> list[_SplitFile]:
    """Leaves out a file such as `trainval.json`, whose images the files of the splits all have."""
    in_splits = {file.location for part in parts if part.split for file in part.files if file}
    kept = []
    for part in parts:
        if not part.split and all(file.location in in_splits for file in part.files if file):
            source.notes.append(f"Not read: {part.name}, whose images are all in a split's file.")
        else:
            kept.append(part)
    return kept


def _number_classes(files: list[CocoFile], source: OpenedSource) -> LabelMap:
    """Returns COCO's own ids where they can be kept, and makes each file's names distinct."""
    ids: dict[str, int] = {}
    everything: set[str] = set()
    zero_is_used = any("0" in coco.used and "0" in coco.categories for coco in files)
    usable = True
    for coco in files:
        if not coco.categories:
            coco.categories = {key: key for key in coco.used if key}
            zero_is_used |= "0" in coco.used
        if not zero_is_used:
            coco.categories.pop("0", None)  # Roboflow's parent of all classes, or a background
        _tell_apart(coco, source)
        everything.update(coco.categories.values())
        for key, name in coco.categories.items():
            if is_class_id(key):
                usable &= ids.setdefault(name, int(key)) == int(key)
            else:
                usable = False
    if not usable or len(set(ids.values())) < len(ids):
        source.notes.append(
            "Classes are numbered from 1 by name, because the category ids differ between files "
            f"or are not whole numbers below {MAX_CLASS_ID:,}."
        )
        ids = {name: number for number, name in enumerate(sorted(everything), 1)}
    elif zero_is_used:
        source.notes.append("Category ids are moved up by one, because 0 is the background.")
        ids = {name: number + 1 for name, number in ids.items()}
    return LabelMap.from_ids(ids, detection=True)


def _tell_apart(coco: CocoFile, source: OpenedSource) -> None:
    seen = set()
    for key, name in sorted(coco.categories.items(), key=lambda item: (len(item[0]), item[0])):
        if name in seen:
            coco.categories[key] = f"{name} ({key})"
            source.warnings.append(
                f"{coco.location.name} has two categories named {name!r}. "
                f"The one with id {key} is stored as {coco.categories[key]!r}."
            )
        seen.add(name)


def _rows(
    parts: list[_SplitFile], finder: ImageFinder, look: FirstLook, source: OpenedSource
) -> Iterator[Item]:
    has_boxes = _has_boxes([part.coco for part in parts])
    # Each split may have its own 0001.jpg. Only such a name needs more to be an id.
    folders_of = defaultdict(set)
    for part in parts:
        for image in part.coco.images:
            folders_of[image.name].add(part.folder)
    for part in parts:
        # Of the entries with one id, the number of the first with each name, and all their sizes.
        names_of, sizes_of = defaultdict[str, dict[str, int]](dict), defaultdict(set)
        for number, image in enumerate(part.coco.images, 1):
            names_of[image.key].setdefault(image.name, number)
            sizes_of[image.key].add(image.size if has_boxes else None)
        categories = list(part.coco.used)
        for number, (image, file) in enumerate(zip(part.coco.images, part.files, strict=True), 1):
            shared = len(folders_of[image.name]) > 1
            row_id = f"{part.split or part.name}/{image.name}" if shared else image.name
            if not image.name or not image.key:
                detail = f"image {number} of {part.name} lacks its 'id' or its 'file_name'"
                yield Rejection(row_id or f"image {image.key}", number, Reason.BAD_ROW, detail)
            elif len(names := names_of[image.key]) > 1:
                first = (name for name in islice(names, 4) if name != image.name)
                others = listing(first, 3, len(names) - 1)
                detail = f"{others} has the same image id {image.key} in {part.name}"
                yield Rejection(row_id, number, Reason.BAD_ANNOTATION, detail)
            elif len(sizes_of[image.key]) > 1:
                detail = f"{part.name} lists it several times, with different sizes"
                yield Rejection(row_id, number, Reason.ROW_CONFLICT, detail)
            elif names[image.name] != number:  # said here, so that its boxes are not made again
                detail = f"repeats row {names[image.name]}"
                yield Rejection(row_id, number, Reason.REPEATED_ROW, detail)
            else:
                row = Row(row_id, number, filename=image.name, split=part.split)
                row.image = (file.location if file else part.folder / image.name).path
                row.fingerprint = file.fingerprint if file else None
                if image.key.isdecimal() and len(image.key) < 19:  # trainers parse it as an int64
                    row.source_id = int(image.key)
                if has_boxes:
                    yield from with_boxes(row, image, part.coco, categories, source.keypoints)
                else:
                    yield _with_labels(row, image, part.coco)
        yield from _orphans(part, set(names_of))
    if look.glances:
        listed = {file.location for part in parts for file in part.files if file}
        yield from _unlisted(parts, listed, finder)
        images = [file for file in look.files if file.is_image]
        left = (file.relative for file in images if file.location not in listed)
        kept = [file.relative for file in images if file.location in listed]
        source.doubts += left_out_images(left, kept, "is in no annotation file") if kept else []


def _with_labels(row: Row, image: CocoImage, coco: CocoFile) -> Row | Rejection:
    keys = coco.labels.get(image.key, [])
    if strange := [key for key in keys if coco.categories and key not in coco.categories]:
        detail = f"category id {strange[0]} is not in {coco.location.name}"
        return Rejection(row.id, row.row, Reason.UNKNOWN_LABEL, detail)
    row.labels = tuple(sorted({coco.categories.get(key, key) for key in keys}))
    if coco.captions:
        row.columns = {"caption": list(map(to_bytes, coco.captions.get(image.key, ())))}
    return row


def _orphans(part: _SplitFile, known: set[str]) -> Iterator[Problem]:
    orphans = Counter({key: len(values) // BOX_FIELDS for key, values in part.coco.boxes.items()})
    orphans.update({key: len(details) for key, details in part.coco.malformed.items()})
    for key in sorted(orphans.keys() - known):
        detail = f"{count(orphans[key], 'annotation')} for an image that {part.name} does not list"
        yield Problem(f"image {key or 'without an id'}", Fault.NO_IMAGE, detail)


def _unlisted(
    parts: list[_SplitFile], listed: set[Location], finder: ImageFinder
) -> Iterator[Problem]:
    for folder in dict.fromkeys(part.folder for part in parts):
        for file in finder.images_in(folder):
            if file.location not in listed:
                detail = f"lies in {folder.name}, but no annotation file lists it"
                yield Problem(file.relative, Fault.NOT_LISTED, detail)
