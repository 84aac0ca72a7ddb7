"""The command that builds a version again, without its poor images."""

from __future__ import annotations

import shlex

from shardmill.options import BuildOptions
from shardmill.sources import Command
from shardmill.sources.doubts import Choice
from shardmill.storage import locate
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata


def excluding_command(metadata: Metadata, output: str) -> str:
    """Where only Python can spell the source or an option, `...` stands for the rest."""
    file = f"{output.rstrip('/')}/{metadata.version}/{layout.QUALITY}"
    source, options = metadata.source.get("path", ""), metadata.options
    in_python = isinstance(options.get("labels"), list) or str(options.get("step")).endswith(">")
    if in_python or not _is_path(source) or "sources" in metadata.source:
        return f"shardmill build ... --exclude {shlex.quote(file)}"
    usual = BuildOptions().to_flat()
    given = {name: value for name, value in options.items() if value != usual.get(name)}
    more = Choice("", {"exclude": [*given.get("exclude", ()), file]})
    return Command(source, output, given).text(more)


def _is_path(source: str) -> bool:
    """A source in memory is described by the name of its type."""
    if not source.isidentifier():
        return bool(source)
    return locate(source).is_file() or locate(source).is_dir()
