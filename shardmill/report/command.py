"""The command that builds a version again, without its poor images."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from shardmill.storage import locate
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata


def excluding_command(metadata: Metadata, output: str) -> str:
    """Where only Python can spell the source or an option, `...` stands for the rest."""
    exclude = f"--exclude={output.rstrip('/')}/{metadata.version}/{layout.QUALITY}"
    source, options = metadata.source.get("path", ""), metadata.options
    is_path = (
        "://" in source or locate(source).is_file() or locate(source).is_dir() or "*" in source
    )
    if not (source and is_path) or isinstance(options.get("labels"), list):
        return f"shardmill build ... {shlex.quote(exclude)}"
    defaults = BuildOptions().to_flat()
    changed = {name: value for name, value in options.items() if value != defaults.get(name)}
    flags = (word for name, value in changed.items() for word in _words(name, value))
    return shlex.join(["shardmill", "build", source, output, *flags, exclude])


def _words(name: str, value: Any) -> Iterator[str]:
    if value is True:
        yield flag(name)
    elif isinstance(value, list) and BuildOptions.declarations()[name].repeatable:
        yield from (f"{flag(name)}={item}" for item in value)
    elif isinstance(value, dict):
        yield f"{flag(name)}={','.join(f'{key}={item}' for key, item in value.items())}"
    else:
        yield f"{flag(name)}={','.join(map(str, value)) if isinstance(value, list) else value}"
