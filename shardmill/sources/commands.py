"""Choices as whole commands that can be pasted into a shell."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardmill.options.declare import flag
from shardmill.sources.doubts import Choice
from shardmill.storage.secrets import without_secrets

_PATHS = ("masks", "legend", "image_root")
_REPEATED_PATHS = ("join", "exclude")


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
        elif isinstance(value, bool):
            yield from [flag(name)] * value
        elif value not in (None, ()):
            if isinstance(value, tuple) and isinstance(value[0], tuple):
                value = dict(value)
            if isinstance(value, Mapping):
                value = [f"{key}={item}" for key, item in value.items()]
            if isinstance(value, list | tuple):
                value = ",".join(map(str, value))
            text = self.spelt(value) if name in _PATHS else str(value)
            yield from [f"{flag(name)}={text}"] if text.startswith("-") else (flag(name), text)
