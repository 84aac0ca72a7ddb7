"""Finding the reading of a source: its format, with what options and other files add to it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean
from shardmill.options.declare import flag
from shardmill.options.source import SourceOptions
from shardmill.sources import containers
from shardmill.sources.annotations import FORMATS as ANNOTATED
from shardmill.sources.annotations import open_annotated, with_masks
from shardmill.sources.archives import Archives
from shardmill.sources.base import OpenedSource
from shardmill.sources.borrowed import without
from shardmill.sources.folders.layout import Layout
from shardmill.sources.folders.opening import FOLDER_FORMATS, open_folder
from shardmill.sources.folders.unread import Accounts
from shardmill.sources.join import Join, with_joins
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import LABEL_COLUMNS, is_image_name
from shardmill.sources.paths.walk import OUTPUT_MARK, Walker
from shardmill.sources.pattern import PathPattern, with_pattern
from shardmill.sources.tables import formats
from shardmill.sources.tables.files import (
    ManifestFile,
    is_glob,
    is_part,
    match_glob,
    open_parts,
    split_glob,
)
from shardmill.sources.tables.manifest import manifest_source
from shardmill.sources.tables.memory import memory_table
from shardmill.sources.tables.table import TABLE_OPTIONS
from shardmill.storage import Location, locate

FORMATS = (*FOLDER_FORMATS, *formats.FORMATS, *ANNOTATED, *containers.FORMATS)
_LABELS = tuple(name for group in LABEL_COLUMNS for name in group)
_OF_SOME_SOURCES = sorted(TABLE_OPTIONS | {"box_format", "runs_along", "legend", "shape"})


def detect(
    source: object,
    options: SourceOptions,
    exclude: Location | None,
    *,
    joined: Sequence[str] | None = None,
    kept: str | None = None,
) -> OpenedSource:
    """Opens a source in the likeliest way, with any doubts about that.

    An earlier build's reading is given by the tables that it `joined`, and its format as `kept`.
    """
    named = options.source_format
    if named is not None and named not in FORMATS:
        raise UsageError(
            f"--source-format cannot be {named!r}.{did_you_mean(named, FORMATS)} "
            f"Choose one of {', '.join(FORMATS)}."
        )
    if isinstance(source, str) and not source:
        raise UsageError("The source is an empty text. Give a folder or a manifest.")
    archives = Archives()
    options = archives.enter_options(options)
    pattern = PathPattern(options.pattern) if options.pattern else None
    joins = [Join(locate(file), options) for file in dict.fromkeys(options.join)]
    fields = pattern.fields if pattern else []
    own = without(options, lambda name: name in fields or any(j.table.named(name) for j in joins))
    own = replace(own, task=None) if any(join.gives_boxes for join in joins) else own
    brings_labels = own.label_column != options.label_column or "label" in fields
    brings_labels |= any(join.table.column(*_LABELS) or join.gives_boxes for join in joins)
    path = source if isinstance(source, str | os.PathLike | Location) else None
    root = location = locate(path or ".")
    if path and not containers.is_webdataset_shard(location, named):
        root = location = archives.enter(path)
    look = FirstLook(location, own, exclude, kept)
    is_folder = path is not None and location.is_dir()
    settles = not (named or pattern or joins) and joined is None

    def as_files() -> OpenedSource:
        nonlocal joined
        if not is_folder:
            return _open_file(look, brings_labels)
        opened, layout = _open_folder(look, joins, brings_labels)
        joined = Accounts(opened, look, layout).settle() if settles else joined
        return opened

    if path is None:
        files = [ManifestFile(memory_table(source, own))]
        opened = manifest_source(files, own, exclude, guess_label=not brings_labels)
    else:
        look.options = replace(own, path_column=None) if joins and is_folder else own
        root = root if is_folder else split_glob(location.path)[0]
        opened = containers.open_any(look, as_files, brings_labels=brings_labels)
        joined = None if opened.format in containers.FORMATS else joined
    if pattern:
        with_pattern(opened, pattern, root.path.rstrip("/") + "/", options)
    opened.joined = {name: (root / name).path for name in joined or ()}
    joins += [Join(root / name, own, fills_in=True) for name in opened.joined]
    if joins:
        with_joins(opened, joins, root)
    with_masks(opened, options, look if is_folder else None)
    _check_shapes(opened, options)
    _check_options(opened, options)
    archives.attend(opened)
    return opened


def _open_folder(
    look: FirstLook, joins: list[Join], brings_labels: bool
) -> tuple[OpenedSource, Layout]:
    root, named = look.location, look.options.source_format
    if (root / OUTPUT_MARK).is_dir():
        raise UsageError(f"{root} is Shardmill's output. Leave out --source-format {named}.")
    look.leave_out({join.file for join in joins})
    may_be_annotated = named in ANNOTATED or not (named or brings_labels)
    if may_be_annotated and (opened := open_annotated(look)):
        return opened, Layout()
    return open_folder(look, bare=brings_labels or bool(look.options.pattern))


def _open_file(look: FirstLook, brings_labels: bool) -> OpenedSource:
    """Opens a file of annotations, a manifest, or a glob of its parts."""
    location, options, named = look.location, look.options, look.options.source_format
    if not location.is_file():
        files = _parts(location, options, look.exclude)
    elif named in (None, *ANNOTATED) and (opened := open_annotated(look)):
        return opened
    elif named in FOLDER_FORMATS:
        raise UsageError(f"--source-format {named} needs a folder, and {location} is a file.")
    else:
        files = [ManifestFile(formats.read_table(location, options))]
    return manifest_source(files, options, look.exclude, guess_label=not brings_labels)


def _check_shapes(opened: OpenedSource, options: SourceOptions) -> None:
    if options.task == "instances" and not opened.has_instances:
        raise UsageError(
            f"This {opened.format} source has no mask for each object. They are read from COCO, "
            "YOLO's polygons, LabelMe and VOC's SegmentationObject. Leave out --task instances."
        )
    if options.task == "keypoints" and not opened.keypoints:
        raise UsageError(
            f"This {opened.format} source has no keypoints. They are read from COCO and from "
            "YOLO's pose labels. Leave out --task keypoints."
        )
    if options.swap_points is not None:
        if not opened.keypoints:
            raise UsageError(
                "--swap-points needs keypoints. Add --task keypoints, or leave it out."
            )
        opened.keypoints = opened.keypoints.with_swaps(options.swap_points)


def _check_options(opened: OpenedSource, options: SourceOptions) -> None:
    if options.task not in (None, "classify") and not (opened.has_boxes or opened.has_masks):
        lacks = "boxes" if options.task == "detect" else "masks (name their folder with --masks)"
        raise UsageError(f"The source has no {lacks}. Leave out --task {options.task}.")
    idle = [n for n in _OF_SOME_SOURCES if getattr(options, n) and n not in opened.heeded]
    if "box_format" in idle and not opened.has_boxes and options.task is None:
        raise UsageError(
            "--box-format was given, and no columns of boxes were found. Name them xmin, ymin, "
            "xmax and ymax, or leave the option out."
        )
    opened.warnings += [f"{flag(name)} changes nothing for this source." for name in idle]


def _missing(location: Location) -> str:
    if not location.is_local:
        next(location.children(), None)  # raises if the credentials do not reach it
        return f"{location} does not exist. Check the path."
    if os.path.exists(location.path):
        return f"{location} is no ordinary file. A manifest is read twice: save it to a file."
    beside = islice(Walker(location.parent, None, strict=False).children(""), 1000)
    near = did_you_mean(location.name, (child.name for child in beside))
    return f"{location} does not exist.{near or ' Check the path.'}"


def _parts(glob: Location, options: SourceOptions, exclude: Location | None) -> list[ManifestFile]:
    if not is_glob(glob.path):
        raise UsageError(_missing(glob))
    root, rest = split_glob(glob.path)
    paths = match_glob(root, rest, exclude)
    paths = [path for path in paths if is_part(path)] or paths
    if not paths:
        raise UsageError(f"No file matches {glob}. Check the pattern.")
    if any(map(is_image_name, paths)):
        raise UsageError(
            f"{glob} matches images, and a glob is for the parts of a manifest. "
            f"Give their folder, {root}, as the source."
        )
    return open_parts(root, paths, options)
