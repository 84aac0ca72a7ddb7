"""How a build's source is read: as the last version's was, and in words for the next one."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from shardmill.model.errors import ShardmillError
from shardmill.options import BuildOptions
from shardmill.sources import Command, EarlierReading, OpenedSource, open_source
from shardmill.sources.settling import SETTLING
from shardmill.storage.secrets import without_secrets
from shardmill.versions.output import Output

# These hold folders of this machine, or grow from one night to the next.
_NOT_STORED = ("images in", "masks in", "parts")


def open_for(source: object, output: Output, options: BuildOptions) -> OpenedSource:
    flat, usual = options.to_flat(), BuildOptions().to_flat()
    given = {name: value for name, value in flat.items() if value != usual[name]}
    given |= {name: value for name, value in vars(options.run).items() if value}
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    command = Command(path, Command(path).spelt(output.folder.path), given)
    earlier = _earlier(source, output, flat)
    return open_source(
        source, options.source, exclude=output.folder, command=command, earlier=earlier
    )


def _name(source: object) -> str:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    return without_secrets(name)


def _earlier(source: object, output: Output, options: dict[str, object]) -> EarlierReading | None:
    """Returns the last version's reading, unless other flags than then say how to read."""
    previous = None
    with suppress(ShardmillError):  # the build says so, once it holds the lock
        previous = output.last_version()
    if previous is None:
        return None
    before = previous.metadata
    flags = (name for name in (*SETTLING, "task") if name != "source_format")
    if any((before.options.get(name) or None) != (options[name] or None) for name in flags):
        return None
    return EarlierReading(
        previous.folder.name,
        before.source.get("format", ""),
        json.loads(before.source.get("joined", "[]")),
        os.path.abspath(before.source.get("path", "")) == os.path.abspath(_name(source)),
        before.label_map.ids,
    )


def describe(source: object, opened: OpenedSource) -> dict[str, str]:
    """Returns the `source` of `dataset.json`. `reading` has a line for each thing detected."""
    described = {"format": opened.format, "path": _name(source)}
    lines = [f"{k}: {value}" for k, value in opened.detected.items() if k not in _NOT_STORED]
    if lines:
        described["reading"] = without_secrets("\n".join(lines))
    if opened.joined:
        described["joined"] = json.dumps([*opened.joined])
    return described
