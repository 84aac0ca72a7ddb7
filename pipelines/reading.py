"""How a build's source is read: as the last version's was, and in words for the next one."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from shardmill.model.errors import ShardmillError
from shardmill.model.splits import TRAIN
from shardmill.options import BuildOptions, SourceOptions
from shardmill.options.several import Source, sources_in
from shardmill.pipelines.source_names import (
    READING_OPTIONS,
    StoredSource,
    name_sources,
    path_of,
    stored_sources,
)
from shardmill.sources import Command, EarlierReading, OpenedSource, open_source
from shardmill.sources.commands import SourceTable
from shardmill.sources.paths.names import split_in
from shardmill.sources.several import NamedSource, SeveralSources, naming
from shardmill.storage.secrets import without_secrets
from shardmill.versions.output import Output
from shardmill.versions.version import Version

# These hold folders of this machine, or grow from one night to the next.
_NOT_STORED = ("images in", "masks in", "parts")


def open_for(source: object, output: Output, options: BuildOptions) -> OpenedSource:
    previous = None
    with suppress(ShardmillError):  # the build says so, once it holds the lock
        previous = output.last_version()
    stored = stored_sources(previous.metadata if previous else None)
    if (sources := sources_in(source)) is not None:
        return _open_several(sources, output, options.source, previous, stored)
    before = stored[0] if stored else None
    if before and before.name is not None:
        ((marks, before),) = name_sources([Source(source)], stored)
        if marks.prefix:  # the last that is left of several, whose rows keep their ids
            return _open_several([Source(source)], output, options.source, previous, stored)
    flat, usual = options.to_flat(), BuildOptions().to_flat()
    given = {name: value for name, value in flat.items() if value != usual[name]}
    given |= {name: value for name, value in vars(options.run).items() if value}
    path = _path(source)
    command = Command(path, Command(path).spelt(output.folder.path), given)
    earlier = _earlier(source, options.source, previous, before)
    return open_source(
        source, options.source, exclude=output.folder, command=command, earlier=earlier
    )


def _open_several(
    sources: list[Source],
    output: Output,
    shared: SourceOptions,
    previous: Version | None,
    stored: list[StoredSource],
) -> SeveralSources:
    members = []
    for source, (marks, before) in zip(sources, name_sources(sources, stored), strict=True):
        options, path = source.options_after(shared), source.path
        own = {"name": source.name, "split": source.split, "map_labels": source.map_labels}
        with naming(marks.name):
            opened = open_source(
                path,
                options,
                exclude=output.folder,
                command=SourceTable(_path(path), options=own | source.options),
                earlier=_earlier(path, options, previous, before),
            )
        # As in `train.zip test.zip`. A source that an earlier version has keeps its rows' splits.
        named = split_in(marks.name) if before is None else before.split
        if marks.split is None and not opened.has_splits and named == split_in(marks.name) != TRAIN:
            marks = replace(marks, split=named)
        members.append(NamedSource(marks, path_of(path), options, source.map_labels, opened))
    return SeveralSources.of(members)


def _path(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _given(options: SourceOptions) -> dict[str, Any]:
    flat = replace(BuildOptions(), source=options).to_flat()
    return {name: flat[name] for name in SourceOptions.declarations() if flat[name]}


def _earlier(
    source: object, options: SourceOptions, previous: Version | None, before: StoredSource | None
) -> EarlierReading | None:
    """Returns the last version's reading, unless other flags than then say how to read."""
    if previous is None or before is None:
        return None
    given = _given(options)
    if any((before.options.get(name) or None) != given.get(name) for name in READING_OPTIONS):
        return None
    return EarlierReading(
        previous.folder.name,
        before.format,
        before.joined,
        before.has_path_of(source),
        previous.metadata.label_map.ids,
    )


def paths_read(source: object, options: BuildOptions) -> dict[str, str]:
    """Returns what a worker must see in order to read the source; nothing if it is in memory."""
    several, paths = sources_in(source), dict[str, str]()
    for number, one in enumerate(several or [Source(source)], 1):
        own, which = one.options_after(options.source), f" {number}" if several else ""
        if (path := _path(one.path)) is None:
            return {}
        given = {"SOURCE": path, "--masks": own.masks, "--image-root": own.image_root}
        paths |= {name + which: path for name, path in given.items() if path}
    return paths


def describe(source: object, opened: OpenedSource) -> dict[str, str]:
    """Returns the `source` of `dataset.json`. `reading` has a line for each thing detected."""
    described = {"format": opened.format, "path": path_of(source)}
    stored = (item for item in opened.detected.items() if not item[0].endswith(_NOT_STORED))
    if lines := [f"{what}: {value}" for what, value in stored]:
        described["reading"] = without_secrets("\n".join(lines))
    if opened.joined:
        described["joined"] = json.dumps([*opened.joined])
    if isinstance(opened, SeveralSources):
        members = opened.members
        described["path"] = ", ".join(member.path for member in members)
        described["sources"] = json.dumps([asdict(_stored(member)) for member in members])
        if groups := sorted({m.options.group_by for m in members if m.options.group_by}):
            described["group_by"] = " or ".join(groups)
    return described


def _stored(member: NamedSource) -> StoredSource:
    opened, marks, mapping = member.opened, member.marks, member.map_labels
    options = _given(member.options)
    if mapping:
        options["map_labels"] = mapping if isinstance(mapping, str) else dict(mapping)
    return StoredSource(
        member.path, opened.format, marks.name, marks.prefix, marks.split, [*opened.joined], options
    )
