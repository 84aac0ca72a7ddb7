"""Finding a version that is given as a source, and the options that it hands on."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from shardmill.model.example import MADE_FROM
from shardmill.options.declare import names
from shardmill.sources.archives import Archives
from shardmill.sources.paths.files import entries
from shardmill.sources.paths.walk import OUTPUT_MARK, file_start
from shardmill.storage import Location
from shardmill.storage.archives.paths import MARK
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version, find_version, open_version

OWN, FOREIGN = "shardmill", "tfrecord"  # the names for `--source-format`
_OWN_START = re.compile(rb'{\s*"format_version": \d+,\s*"features"')
_MOST_ENTRIES = 100
_OPTIONS_OF_PIXELS = ("encoding", "channels", "mask_ignore")


def _is_metadata(file: Location) -> bool:
    """Other datasets have a `dataset.json` too."""
    return _OWN_START.match(file_start(file, 64)) is not None


def version_at(path: Location) -> Version | None:
    """Returns the version that a path names, or an OUTPUT's newest. It lists no large folder."""
    if path.name == layout.METADATA and _is_metadata(path):
        return find_version(path)
    some = list(islice(entries(path, None), _MOST_ENTRIES))
    if not some:  # An object store has no link of that name.
        return version_at(path.parent) if path.name == layout.LATEST else None
    if _is_metadata(path / layout.METADATA) or (path / OUTPUT_MARK).is_dir():
        return open_version(path)
    folders = [child.name for child in some if child.is_dir and child.name != layout.LATEST]
    if folders and None not in map(layout.version_number, folders):  # copied without its mark
        return find_version(path) if _is_metadata(path / max(folders) / layout.METADATA) else None
    if MARK in path.path and len(some) == len(folders) == 1:  # as archives are packed
        return version_at(path / folders[0])
    return None


def with_stored_options(source: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the options by which the records of a version stay as they are, unless they are given.

    Of several sources, all must be versions, and hand on only the way of storing that they share.
    """
    several = isinstance(source, list | tuple) and source and hasattr(source[0], "map_labels")
    paths = [getattr(one, "path", None) for one in source] if several else [source]  # type: ignore[attr-defined]
    stored = []
    for path in paths:
        metadata = _metadata_at(path) if given.get("source_format") in (None, OWN) else None
        if metadata is None:
            return dict(given)
        stored.append(_stored(metadata, given, alone=len(paths) == 1))
    shared = {k: v for k, v in stored[0].items() if all(own.get(k) == v for own in stored)}
    return shared | {k: v for k, v in given.items() if v is not None or k not in shared}


def _metadata_at(path: object) -> Metadata | None:
    if isinstance(path, str | os.PathLike) and path:
        with suppress(OSError):  # Opening the source says what is wrong with it.
            version = version_at(Archives().enter(path))
            return version.metadata if version else None
    return None


def _stored(metadata: Metadata, given: Mapping[str, Any], *, alone: bool) -> dict[str, Any]:
    options: dict[str, Any] = {"compression": metadata.compression}
    if metadata.image and not given.get("no_image"):
        pixels = {name: getattr(metadata.image, name) for name in _OPTIONS_OF_PIXELS}
        options |= {name: value for name, value in pixels.items() if value is not None}
    if not alone:
        return options
    schema, before = metadata.features, metadata.options
    # With a seed that chose them once, all rows would fall into the same share again.
    chooses = any(given.get(name) for name in ("split", "sample", "max_per_class"))
    options["seed"] = (before.get("seed", 0) + chooses) % 2**63
    if schema.label_kind == "multi" and not given.get("label_column"):
        options["multi_label"] = True
    columns = [column.name for column in schema.columns]
    if before.get("group_by") in columns:
        options["group_by"] = before["group_by"]
    elif MADE_FROM in columns and given.get("split"):
        options["group_by"] = MADE_FROM
    if renames := _renames(metadata, given):
        options["rename"] = renames
    return options


def _renames(metadata: Metadata, given: Mapping[str, Any]) -> dict[str, str]:
    """Returns the version's `--rename`, less the features that the options leave out."""
    by_key, task = {feature.key: feature for feature in metadata.features}, given.get("task")
    wanted = None if given.get("columns") is None else names(given["columns"])
    taken = (given.get("label_column"), given.get("split_column"), given.get("id_column"))

    def stays(key: str) -> bool:
        feature = by_key[key]
        if feature.is_column:
            return feature.name not in taken and (wanted is None or feature.name in wanted)
        if feature.name.startswith("image/object/"):
            return task not in ("classify", "segment")
        if feature.name.startswith("image/segmentation/"):
            return task not in ("classify", "detect")
        if feature.name.startswith("image/class/"):
            return not given.get("label_column") or feature.name.endswith("label")
        return not given.get("no_image") or feature.name == "image/id"

    renames = metadata.options.get("rename") or {}
    return {old: new for old, new in renames.items() if new in by_key and stays(new)}
