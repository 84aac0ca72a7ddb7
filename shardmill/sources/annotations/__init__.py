"""Sources of boxes and masks in files of their own: COCO, Pascal VOC, YOLO and their like."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from shardmill.model.errors import UsageError
from shardmill.options.declare import flag
from shardmill.sources.annotations.coco import open_coco
from shardmill.sources.annotations.masks import open_mask_folders, with_masks
from shardmill.sources.annotations.per_image import FILE_FORMATS, open_per_image
from shardmill.sources.annotations.voc import open_voc
from shardmill.sources.annotations.yolo import open_yolo
from shardmill.sources.base import OpenedSource
from shardmill.sources.paths.look import FirstLook

__all__ = ["FORMATS", "open_annotated", "with_masks"]

# Each format's reader and what it looks for, in the order in which they are tried.
_READERS: dict[str, tuple[Callable[[FirstLook], OpenedSource | None], str]] = {
    "coco": (open_coco, "a JSON file with images, annotations and categories"),
    "voc": (open_voc, "an XML file for each image"),
    "yolo": (open_yolo, "a YAML file with names and train, or a text file for each image"),
    **{name: (partial(open_per_image, name), f.looks_for) for name, f in FILE_FORMATS.items()},
    "masks": (open_mask_folders, "images, and masks that are named like them"),
}
FORMATS = tuple(_READERS)


def open_annotated(look: FirstLook) -> OpenedSource | None:
    """Opens a source of one of `FORMATS`, or returns None."""
    location, options, named = look.location, look.options, look.options.source_format
    if named is None and (options.no_image or (options.task == "classify" and location.is_dir())):
        return None
    for name, (reader, looks_for) in _READERS.items():
        if named not in (None, name):
            continue
        if source := reader(look):
            _check_options(source, look)
            return source
        if named:
            raise UsageError(
                f"{location} is no {name} source, which would have {looks_for}. "
                "Check the path, or leave out --source-format."
            )
    return None


def _check_options(source: OpenedSource, look: FirstLook) -> None:
    about, options = f"{look.location} is a {source.format} source", look.options
    for name in ("path_column", "label_column", "split_column", "id_column", "group_by", "columns"):
        if getattr(options, name) and name not in source.heeded:
            raise UsageError(f"{about}, which has no columns. Leave out {flag(name)}.")
    if options.task == "classify" and source.task != "classify":
        raise UsageError(f"{about}, which has no label for a whole image. Leave out --task.")
    if options.task == "detect" and not source.has_boxes:
        raise UsageError(f"{about} with no boxes. Leave out --task detect.")
    if options.task == "segment" and not (source.has_masks or options.masks):
        raise UsageError(f"{about} with no class masks. Name their folder with --masks DIR.")
