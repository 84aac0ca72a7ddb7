"""Reading what users have, as parts that each give a stream of rows.

`tables` turns manifests and Python objects into rows, `folders` does the same for folders of
images, and `annotations` for boxes and masks.
"""

import os
from itertools import islice

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean
from shardmill.options.source import SourceOptions
from shardmill.sources import annotations
from shardmill.sources.base import OpenedSource
from shardmill.sources.folders.opening import FOLDER_FORMATS, open_folder
from shardmill.sources.paths.names import is_image_name
from shardmill.sources.paths.walk import Walker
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
from shardmill.storage import Location, locate

__all__ = ["FORMATS", "OpenedSource", "open_source"]

FORMATS = (*FOLDER_FORMATS, *formats.FORMATS, *annotations.FORMATS)


def open_source(
    source: object, options: SourceOptions, *, exclude: Location | None = None
) -> OpenedSource:
    """Detects what `source` is, from a sample of it.

    Args:
        source: A path, URL or glob, a DataFrame, arrays, or an iterable of dicts.
        exclude: A folder that is never read, as no output of Shardmill is.

    Raises:
        UsageError: The source is missing, empty or ambiguous, or lacks a named column.
    """
    named = options.source_format
    if named is not None and named not in FORMATS:
        raise UsageError(
            f"--source-format cannot be {named!r}.{did_you_mean(named, FORMATS)} "
            f"Choose one of {', '.join(FORMATS)}."
        )
    if isinstance(source, str | os.PathLike | Location):
        opened = _open_path(source, options, exclude)
    else:
        opened = manifest_source([ManifestFile(memory_table(source, options))], options, exclude)
    opened = annotations.with_masks(opened, options)
    if options.task not in (None, "classify") and not (opened.has_boxes or opened.has_masks):
        lacks = "boxes" if options.task == "detect" else "masks (name their folder with --masks)"
        raise UsageError(f"The source has no {lacks}. Leave out --task {options.task}.")
    return opened


def _open_path(
    source: str | os.PathLike[str] | Location, options: SourceOptions, exclude: Location | None
) -> OpenedSource:
    if source == "":
        raise UsageError("The source is an empty text. Give a folder or a manifest.")
    location, named = locate(source), options.source_format
    is_file = location.is_file()
    if not is_file and not location.is_dir():
        if is_glob(location.path):
            return _open_glob(location.path, options, exclude)
        raise UsageError(_missing(location))
    if named in (None, *annotations.FORMATS) and (
        annotated := annotations.open_annotated(location, options, exclude)
    ):
        return annotated
    if not is_file:
        return open_folder(location, options, exclude)
    if named in FOLDER_FORMATS:
        raise UsageError(f"--source-format {named} needs a folder, and {location} is a file.")
    return manifest_source([ManifestFile(formats.read_table(location, options))], options, exclude)


def _missing(location: Location) -> str:
    if not location.is_local:
        return f"{location} does not exist. Check the path."
    if os.path.exists(location.path):
        return f"{location} is no ordinary file. A manifest is read twice: save it to a file."
    beside = islice(Walker(location.parent, None, strict=False).children(""), 1000)
    near = did_you_mean(location.name, (child.name for child in beside))
    return f"{location} does not exist.{near or ' Check the path.'}"


def _open_glob(pattern: str, options: SourceOptions, exclude: Location | None) -> OpenedSource:
    root, rest = split_glob(pattern)
    paths = match_glob(root, rest, exclude)
    paths = [path for path in paths if is_part(path)] or paths
    if not paths:
        raise UsageError(f"No file matches {pattern}. Check the pattern.")
    if any(map(is_image_name, paths)):
        raise UsageError(
            f"{pattern} matches images, and a glob is for the parts of a manifest. "
            f"Give their folder, {root}, as the source."
        )
    return manifest_source(open_parts(root, paths, options), options, exclude)
