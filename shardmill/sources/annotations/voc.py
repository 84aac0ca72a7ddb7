"""Pascal VOC: an XML file for each image, lists in `ImageSets`, masks in `SegmentationClass`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import STANDARD_SPLITS, TRAIN
from shardmill.model.text import count
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.legend_file import Legend
from shardmill.sources.annotations.mask_classes import has_three_channels, legend_for
from shardmill.sources.annotations.membership import Membership, settle
from shardmill.sources.annotations.voc_objects import with_object_masks
from shardmill.sources.annotations.voc_xml import VocFile, read_voc
from shardmill.sources.base import Item, OpenedSource, one_part
from shardmill.sources.doubts import left_out_images
from shardmill.sources.encoding import glimpse, read_lines
from shardmill.sources.paths.files import (
    ANNOTATION_FOLDERS,
    File,
    endings,
    grouped,
    pairing_key,
    plain_path,
    read_each,
    split_named,
    walk,
    without_image_suffix,
)
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.paths.walk import file_start
from shardmill.storage import Location, locate

_LISTS = re.compile(r"(^|/)imagesets/", re.IGNORECASE)
_CLASS_MASKS = frozenset({"segmentationclass"})
_OBJECT_MASKS = frozenset({"segmentationobject"})


@dataclass
class _Files:
    """A source's files. Images, XML files and masks are by `pairing_key`."""

    root: Location
    everything: list[File]
    images: dict[str, list[File]]
    xmls: dict[str, File]
    masks: dict[str, File]
    second_masks: dict[str, File]  # as likely to be meant as the one in `masks`
    options: SourceOptions
    legend: Legend = field(default_factory=Legend)

    def mask_of(self, key: str) -> File | None:
        if second := self.second_masks.get(key):
            detail = f"its mask could be {self.masks[key].relative} or {second.relative}"
            raise Rejected(Reason.BAD_MASK, detail)
        return self.masks.get(key)


def open_voc(look: FirstLook) -> OpenedSource | None:
    """Returns the source if it is a folder of Pascal VOC."""
    if not _is_voc(look):
        return None
    files = _gather(look)
    source = OpenedSource("voc", one_part(lambda: _rows(files, listed, as_opened)))
    listed = _choose_task(files, look, source)
    if source.has_masks:
        files.legend = legend_for(source, look.options, look, list(files.masks.values()))
        source.heeded.add("legend")
    own = (f for f in files.everything if suffix_of(f.name) == "xml" or _LISTS.search(f.relative))
    source.read |= {file.location.path for file in own}
    source.has_splits = bool(listed) or any(f.split for f in (files.xmls or files.masks).values())
    as_opened = replace(source)  # --masks changes what `source` has
    if listed:
        source.detected["splits"] = "from ImageSets"
        source.warnings += listed.warnings
    return source


def _is_voc_file(file: Location) -> bool:
    return re.search(r"<annotation[\s>]", glimpse(file_start(file, 4096)), re.I) is not None


def _is_voc(look: FirstLook) -> bool:
    if suffix_of(look.location.name) == "xml" and _is_voc_file(look.location):
        raise UsageError(
            f"{look.location} is one XML file. Give the folder that holds the images and a "
            "Pascal VOC file for each."
        )
    return any(
        "SegmentationClass" in seen.folders or any(map(_is_voc_file, seen.files("xml")[:5]))
        for seen in look.glances
    )


def _gather(look: FirstLook) -> _Files:
    root, options = look.location, look.options
    everything = look.files
    pictures = walk(locate(options.image_root), look.exclude) if options.image_root else everything
    mask_root = locate(options.masks) if options.masks else None
    pictures = [f for f in pictures if f.is_image and not f.is_among_masks]
    pictures = [f for f in pictures if not f.is_below(mask_root)]
    # Beside proper images, pictures among the annotations are masks or previews.
    pictures = [f for f in pictures if not f.is_within(ANNOTATION_FOLDERS)] or pictures
    if not pictures:
        raise UsageError(
            f"{root} has Pascal VOC annotations but no images. Give the folder that holds both, "
            "or name the folder of the images with --image-root."
        )
    xmls: dict[str, File] = {}
    for file in everything:
        if suffix_of(file.relative) == "xml":
            other = xmls.setdefault(pairing_key(without_image_suffix(file.stem)), file)
            if other is not file:
                raise UsageError(
                    f"{other.relative} and {file.relative} in {root} annotate the same image. "
                    "Move one of them away."
                )
    folders = _OBJECT_MASKS if options.task == "instances" else _CLASS_MASKS
    drawn = (f for f in everything if f.is_image and f.is_within(folders))
    best = {
        key: [file for file in group if suffix_of(file.name) == "png"] or group
        for key, group in grouped(drawn, lambda file: file.key).items()
    }
    masks = {key: group[0] for key, group in best.items()}
    seconds = {key: group[1] for key, group in best.items() if len(group) > 1}
    images = grouped(pictures, lambda file: file.key)
    return _Files(root, everything, images, xmls, masks, seconds, options)


def _choose_task(files: _Files, look: FirstLook, source: OpenedSource) -> Membership | None:
    """Sets whether `source` has boxes and masks, and returns the lists that go with that."""
    task = look.options.task
    for_boxes, for_masks = _lists(files, "main"), _lists(files, "segmentation")
    if task == "instances":
        source.has_boxes, source.has_instances = True, bool(files.masks and files.xmls)
        return for_masks or for_boxes
    if not files.masks or look.options.masks:
        source.has_boxes = True
        return (for_masks or for_boxes) if task == "segment" else for_boxes
    if task == "segment" or not files.xmls:
        source.has_masks = True
        return for_masks
    source.has_boxes = True
    if task is None:
        boxed = for_boxes.splits.keys() if for_boxes else files.xmls.keys()
        masked = for_masks.splits.keys() if for_masks else files.masks.keys()
        # CVAT writes painted masks, all black, beside every export of boxes.
        painted = has_three_channels(next(iter(files.masks.values())).location)
        source.has_masks = boxed == masked and not painted
        if not source.has_masks:
            source.notes.append(
                f"Building the boxes of {count(len(boxed), 'image')}. "
                f"--task segment builds the masks of {len(masked):,} instead."
            )
    return for_boxes


def _lists(files: _Files, kind: str) -> Membership | None:
    """Reads `ImageSets/Main` or `ImageSets/Segmentation`. None if there is no list."""
    lists: defaultdict[str | None, set[str]] = defaultdict(set)
    trainval: set[str] = set()
    for file in files.everything:
        match = re.fullmatch(rf"(.*/)?imagesets/(?:{kind}/)?([^/]+)\.txt", file.relative, re.I)
        name = match[2].lower() if match else ""
        if match and name in (*STANDARD_SPLITS, "trainval", "default"):
            lines = read_lines(file.location, files.options.text_encoding)
            keys = {_listed_key(files, match[1] or "", line) for line in lines}
            (trainval if name == "trainval" else lists[STANDARD_SPLITS.get(name)]).update(keys)
    if rest := trainval.difference(*lists.values()):
        lists[TRAIN] |= rest
    return settle(lists) if any(lists.values()) else None


def _listed_key(files: _Files, prefix: str, line: str) -> str:
    """Returns the key of a list's line: a name, or a path, maybe with more fields after it."""
    for name in (line, line.split()[0]):
        for ending in endings(without_image_suffix(plain_path(name))):
            key = pairing_key(prefix + ending)
            if key in files.xmls or key in files.images:
                return key
    return pairing_key(prefix + without_image_suffix(plain_path(line)))


def _read(files: _Files, source: OpenedSource, key: str) -> VocFile | Rejected | None:
    if not source.has_boxes or key not in files.xmls:
        return None
    try:
        voc = read_voc(files.xmls[key].location, files.options.text_encoding)
        return with_object_masks(voc, files.mask_of(key)) if source.has_instances else voc
    except Rejected as rejected:
        return rejected


def _rows(files: _Files, listed: Membership | None, source: OpenedSource) -> Iterator[Item]:
    annotated = files.xmls if source.has_boxes and not source.has_instances else files.masks
    splits = dict(listed.splits) if listed else {key: f.split for key, f in annotated.items()}
    if listed:
        yield from listed.problems
        _drop_unannotated_splits(splits, annotated, source)
    finder = _VocImages(files)
    keys = sorted(splits)
    used, read = set(), read_each(partial(_read, files, source), keys, files.root)
    for number, (key, voc) in enumerate(zip(keys, read, strict=True), 1):
        row = Row(annotated[key].relative if key in annotated else key, number)
        try:
            image = finder.find(key, voc.filename if isinstance(voc, VocFile) else "")
            used.add(image.relative)
            row.id = row.filename = image.relative
            row.image, row.fingerprint = image.location.path, image.fingerprint
            row.split = splits[key] or image.split
            if source.has_masks:
                row.mask = _mask(files, key)
            yield from _with_boxes(row, voc) if source.has_boxes else [row]
        except Rejected as rejected:
            yield Rejection(row.id, number, rejected.reason, rejected.detail)
    why = "is in no list of ImageSets" if listed else "has no annotation file"
    left_out = [f for group in files.images.values() for f in group if f.relative not in used]
    yield from (Problem(f.relative, Fault.NOT_LISTED, f"left out: it {why}") for f in left_out)
    if not listed:  # a list says which images are meant
        source.doubts += left_out_images((f.relative for f in left_out), sorted(used), why)
    if left_out:
        source.warnings.append(f"Left out {count(len(left_out), 'image')}: each {why}.")
    for key in sorted(annotated.keys() - splits.keys() - files.images.keys()):
        yield Problem(annotated[key].relative, Fault.NO_IMAGE, "no image has this name")


def _drop_unannotated_splits(
    splits: dict[str, str | None], annotated: dict[str, File], source: OpenedSource
) -> None:
    """A challenge lists its test images but keeps their annotations to itself."""
    with_annotations = {split for key, split in splits.items() if key in annotated}
    for split in sorted(set(splits.values()) - with_annotations, key=str):
        if with_annotations:
            source.warnings.append(
                f"The {split} list was left out: its images have no annotations."
            )
            for key in [key for key in splits if splits[key] == split]:
                del splits[key]


def _mask(files: _Files, key: str) -> str | bytes:
    if (mask := files.mask_of(key)) is None:
        raise Rejected(Reason.BAD_MASK, "it has no mask in SegmentationClass")
    return files.legend.applied(mask.location)


def _with_boxes(row: Row, voc: VocFile | Rejected | None) -> Iterator[Row | Problem]:
    if isinstance(voc, Rejected):
        raise voc
    if voc is None:
        raise Rejected(Reason.BAD_ANNOTATION, "it is in a list of ImageSets, but has no XML file")
    row.objects = voc.objects
    yield from (Problem(row.id, Fault.MALFORMED, detail) for detail in voc.malformed)
    yield row


class _VocImages:
    """Finds an annotation's image by the file's own name first, as `<filename>` goes stale."""

    def __init__(self, files: _Files) -> None:
        self._images, self._annotated = files.images, files.xmls.keys() | files.masks.keys()
        spare = (f for key, group in files.images.items() if key not in files.xmls for f in group)
        self._spare = grouped(spare, lambda file: file.stem.rpartition("/")[2].lower())

    def find(self, key: str, filename: str) -> File:
        folder, _, name = key.rpartition("/")
        found = (
            self._images.get(key)
            or self._spares_for(key, name)
            or self._spares_for(key, without_image_suffix(filename))
        )
        if not found:
            raise Rejected(Reason.MISSING, f"there is no image named {filename or name!r}")
        stated = [file for file in found if file.name == filename]
        near = [file for file in stated or found if file.key.rpartition("/")[0] == folder]
        found = near or stated or found
        if len(found) > 1:
            detail = f"its image could be {found[0].relative} or {found[1].relative}"
            raise Rejected(Reason.BAD_ANNOTATION, detail)
        return found[0]

    def _spares_for(self, key: str, name: str) -> list[File]:
        """Returns the images of this name that have no XML file, and may be meant by `key`."""
        return [f for f in self._spare.get(name.lower(), ()) if not self._is_elsewhere(key, f.key)]

    def _is_elsewhere(self, key: str, image_key: str) -> bool:
        """Whether the image is in another folder or split, though the annotation's has its own.

        Folders may number their images alike, so `test/1.jpg` cannot stand in for `train/1.jpg`.
        """
        own, other = _folder_of(key), _folder_of(image_key)
        if own in self._folders_with_pairs and not (own.startswith(other) or other.startswith(own)):
            return True
        split = _split_of(key)
        return _split_of(image_key) not in (None, split) and split in self._splits_with_pairs

    @cached_property
    def _folders_with_pairs(self) -> set[str]:
        return set(map(_folder_of, self._annotated & self._images.keys()))

    @cached_property
    def _splits_with_pairs(self) -> set[str]:
        annotated, images = (
            {(_split_of(key), key.rpartition("/")[2]) for key in keys}
            for keys in (self._annotated, self._images)
        )
        return {split for split, _ in annotated & images if split}


def _folder_of(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _split_of(key: str) -> str | None:
    return next(filter(None, map(split_named, key.split("/")[:-1])), None)
