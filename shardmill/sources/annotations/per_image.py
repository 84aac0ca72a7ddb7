"""Boxes in a file for each image: LabelMe, KITTI, DOTA, and lines of a class and four corners."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from shardmill.model.annotations import Fault, Problem
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.text import count
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations import dota, kitti, labelme, named_boxes
from shardmill.sources.base import Item, OpenedSource, one_part
from shardmill.sources.doubts import left_out_images
from shardmill.sources.paths.files import File, read_each, walk
from shardmill.sources.paths.look import FirstLook, Glance
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.paths.partners import files_for
from shardmill.sources.tables.boxes.drawn import Drawn
from shardmill.sources.tables.boxes.values import annotation_text
from shardmill.storage import Location, locate

_MOST_TRIED, _MOST_MISSES = 200, 5


@dataclass(frozen=True)
class FileFormat:
    """`parse` takes the text and the file's name, and raises `ValueError` for another format."""

    suffix: str
    parse: Callable[[str, str, SourceOptions], Drawn]
    looks_for: str

    def read(self, file: Location, options: SourceOptions) -> Drawn:
        """Raises `Rejected` rather than let a file that cannot be read pass for a negative."""
        try:
            drawn = self.parse(annotation_text(file, options.text_encoding), file.name, options)
        except ValueError as error:
            raise Rejected(Reason.BAD_ANNOTATION, f"{file.name}: {error}") from None
        drawn.check()
        return drawn

    def is_in(self, files: list[Location], options: SourceOptions) -> bool:
        misses = 0
        for file in files[:_MOST_TRIED]:  # the first ones may be empty, as negatives are
            with suppress(Rejected):
                if self.read(file, options).boxes:
                    return True
                continue
            if (misses := misses + 1) == _MOST_MISSES:
                break
        return False


FILE_FORMATS = {
    "labelme": FileFormat("json", labelme.parse, "a JSON file with shapes for each image"),
    "kitti": FileFormat("txt", kitti.parse, "a text file for each image, with 15 values a line"),
    "dota": FileFormat("txt", dota.parse, "a text file for each image, with 4 corners a line"),
    "named-boxes": FileFormat(
        "txt", named_boxes.parse, "a text file for each image, with lines like 'cat 1 2 30 40'"
    ),
}


def open_per_image(name: str, look: FirstLook) -> OpenedSource | None:
    """Returns the source if it has the files of one of `FILE_FORMATS`."""
    kind, options = FILE_FORMATS[name], look.options
    own = {file.location for file in look.per_image.get(kind.suffix, ())}

    def holds(seen: Glance) -> bool:
        files = seen.files(kind.suffix)
        return kind.is_in([f for f in files if f in own or options.image_root], options)

    if not (holding := {seen.folder.name for seen in look.glances if holds(seen)}):
        return None
    pictures = walk(locate(options.image_root), look.exclude) if options.image_root else look.files
    images = {f.relative: f for f in pictures if f.is_image and not f.is_among_masks}
    files = {f.relative: f for f in look.files if suffix_of(f.relative) == kind.suffix}
    found = {image: [files[p] for p in paths] for image, paths in files_for(images, files).items()}
    # Other folders, such as KITTI's calib, have files of the same names.
    found = {
        i: [f for f in fs if f.location.parent.name in holding] or fs for i, fs in found.items()
    }
    splits = {images[i].split for i, fs in found.items() if fs[0].location.parent.name in holding}
    if not (found := {i: fs for i, fs in found.items() if images[i].split in splits}):
        return None
    source = OpenedSource(name, one_part(partial(_rows, kind, images, files, found, look)))
    source.has_boxes, source.has_splits = True, any(splits)
    source.has_instances = kind.parse is labelme.parse and options.task == "instances"
    source.read = {file.location.path for labels in found.values() for file in labels}
    source.heeded = {"box_format"} if kind.parse is named_boxes.parse else set()
    image, (label, *_) = next(iter(found.items()))
    source.detected["annotations"] = f"such as {label.relative}, for {image}"
    if left := [path for path in images if path not in found]:
        source.doubts += left_out_images(left, list(found), "has no annotation file")
        source.warnings.append(
            f"Left out {count(len(left), 'image')}: each has no annotation file."
        )
    source.warnings += shared_labels(found)
    return source


def shared_labels(found: dict[str, list[File]]) -> list[str]:
    """Warns of two images that have one label file, as `a.png` and `a.bmp` do."""
    owners: dict[File, str] = {}
    shared = [
        (owner, image, files[0].relative)
        for image, files in found.items()
        if (owner := owners.setdefault(files[0], image)) != image
    ]
    more = f", as do {count(len(shared) - 1, 'more pair')}" * (len(shared) > 1)
    return [
        f"{one} and {other} share the label file {label}, so both get its boxes{more}. "
        "If they are different pictures, rename or remove one."
        for one, other, label in shared[:1]
    ]


def _rows(
    kind: FileFormat,
    images: dict[str, File],
    files: dict[str, File],
    found: dict[str, list[File]],
    look: FirstLook,
) -> Iterator[Item]:
    def read(labels: list[File]) -> Drawn | Rejected:
        if len(labels) > 1:
            detail = f"its annotations could be {labels[0].relative} or {labels[1].relative}"
            return Rejected(Reason.BAD_ANNOTATION, detail)
        try:
            return kind.read(labels[0].location, look.options)
        except Rejected as rejected:
            return rejected

    results = read_each(read, found.values(), look.location)
    for number, (path, drawn) in enumerate(zip(found, results, strict=True), 1):
        if isinstance(drawn, Rejected):
            yield Rejection(path, number, drawn.reason, drawn.detail)
            continue
        image = images[path]
        row = Row(path, number, image.location.path, path, split=image.split)
        row.fingerprint = image.fingerprint
        yield from drawn.fill(row)
        yield row
    for path in sorted(images.keys() - found.keys()):
        yield Problem(path, Fault.NOT_LISTED, "left out: it has no annotation file")
    used = {label.relative for labels in found.values() for label in labels}
    folders = {files[path].location.parent for path in used}
    for path in sorted(files.keys() - used):
        file = files[path].location
        if file.parent in folders and kind.is_in([file], look.options):
            yield Problem(path, Fault.NO_IMAGE, "no image has this name")
