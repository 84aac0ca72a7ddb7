"""Sources of boxes and masks: COCO, Pascal VOC, YOLO, folders of masks, and tables."""

from __future__ import annotations

from shardmill.model.errors import UsageError
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.sources.annotations.coco import open_coco
from shardmill.sources.annotations.glances import FirstLook
from shardmill.sources.annotations.masks import open_mask_folders, with_masks
from shardmill.sources.annotations.voc import open_voc
from shardmill.sources.annotations.yolo import open_yolo
from shardmill.sources.base import OpenedSource
from shardmill.storage import Location

__all__ = ["FORMATS", "open_annotated", "with_masks"]

# Each format's reader and what it looks for, in the order in which they are tried.
_READERS = {
    "coco": (open_coco, "a JSON file with images, annotations and categories"),
    "voc": (open_voc, "an XML file for each image"),
    "yolo": (open_yolo, "a YAML file with names and train, or a text file for each image"),
    "masks": (open_mask_folders, "a folder of images beside a folder of masks"),
}
FORMATS = tuple(_READERS)


def open_annotated(
    location: Location, options: SourceOptions, exclude: Location | None
) -> OpenedSource | None:
    """Opens a source of one of `FORMATS`, or returns None. Nothing below `exclude` is read.

    Saying None costs a listing of the folder and of a few subfolders with telling names.
    """
    named = options.source_format
    if named is None and (options.no_image or (options.task == "classify" and location.is_dir())):
        return None
    look = FirstLook(location, options, exclude)
    for name, (reader, looks_for) in _READERS.items():
        if named not in (None, name):
            continue
        if source := reader(look):
            _check_options(source, location, options)
            return source
        if named:
            raise UsageError(
                f"{location} is no {name} source, which would have {looks_for}. "
                "Check the path, or leave out --source-format."
            )
    return None


def _check_options(source: OpenedSource, location: Location, options: SourceOptions) -> None:
    about = f"{location} is a {source.format} source"
    for name in ("path_column", "label_column", "split_column", "id_column", "group_by", "columns"):
        if getattr(options, name):
            raise UsageError(f"{about}, which has no columns. Leave out {flag(name)}.")
    if options.task == "classify":
        raise UsageError(f"{about}, which has no label for a whole image. Leave out --task.")
    if options.task == "detect" and not source.has_boxes:
        raise UsageError(f"{about} with masks and no boxes. Leave out --task detect.")
    if options.task == "segment" and not (source.has_masks or options.masks):
        raise UsageError(f"{about} with no class masks. Name their folder with --masks DIR.")
