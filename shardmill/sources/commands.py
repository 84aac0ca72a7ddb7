"""Choices as whole commands that can be pasted into a shell."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardmill.options.declare import flag
from shardmill.sources.archives import PATH_OPTIONS
from shardmill.sources.doubts import Choice
from shardmill.storage.secrets import without_secrets

_REPEATED_PATHS = ("join", "exclude")
_REPEATED_LABELS = ("drop_labels", "keep_labels")


@dataclass(frozen=True)
class Command:
    """What the user ran: SOURCE and OUTPUT as they were written, and the options that were given.

    `source` is None for rows that are in memory.
    """

    source: str | None
    output: str = "OUTPUT"
    options: Mapping[str, Any] = field(default_factory=dict)

    def text(self, choice: Choice) -> str:
        if self.source is None:
            return ", ".join(f"{name}={value!r}" for name, value in choice.options.items())
        options = {**self.options, **choice.options}
        flags = [word for name, value in options.items() for word in self._flag(name, value)]
        source = self.spelt(choice.source) if choice.source else self.source
        steps = [[self.spelt(word) for word in step] for step in choice.before]
        steps.append(["shardmill", "build", source, self.output, *flags])
        return without_secrets(" && ".join(map(shlex.join, steps)))

    def spelt(self, path: str) -> str:
        """Returns an absolute path relative to the working directory, if SOURCE is."""
        is_relative = self.source and not os.path.isabs(self.source) and "://" not in self.source
        near = os.path.relpath(path) if is_relative and path.startswith("/") else path
        if near.startswith("../../"):
            return path
        return f"./{near}" if near.startswith("-") and near != path else near

    def _flag(self, name: str, value: Any) -> Iterator[str]:
        if name in _REPEATED_PATHS:
            yield from (
                word for file in dict.fromkeys(value) for word in (flag(name), self.spelt(file))
            )
        elif name in _REPEATED_LABELS:
            yield from (f"{flag(name)}={label}" for label in value or ())
        elif isinstance(value, bool):
            yield from [flag(name)] * value
        elif value not in (None, ()):
            if isinstance(value, tuple) and isinstance(value[0], tuple):
                value = dict(value)
            if isinstance(value, Mapping):
                value = [f"{key}={item}" for key, item in value.items()]
            if isinstance(value, list | tuple):
                value = ",".join(map(str, value))
            text = self.spelt(value) if name in PATH_OPTIONS else str(value)
            yield from [f"{flag(name)}={text}"] if text.startswith("-") else (flag(name), text)


class SourceTable(Command):
    """One of several sources, whose own options only a job file or Python can give."""

    def text(self, choice: Choice) -> str:
        if self.source is None:
            return super().text(choice)
        path = self.spelt(choice.source) if choice.source else self.source
        lines = [f"# first run: {shlex.join(map(self.spelt, step))}" for step in choice.before]
        lines += ["[[source]]  # in the file of --job", f"path = {_toml(path)}"]
        for name, value in {**self.options, **choice.options}.items():
            if name in _REPEATED_PATHS:
                value = list(map(self.spelt, value))
            elif name in PATH_OPTIONS and value:
                value = self.spelt(value)
            lines += [f"{name} = {_toml(value)}"] if value else []
        return without_secrets("\n    ".join(lines))


def _toml(value: Any) -> str:
    """JSON spells text, truth and lists as TOML does."""
    return json.dumps(
        list(value.items()) if isinstance(value, Mapping) else value, ensure_ascii=False
    )
