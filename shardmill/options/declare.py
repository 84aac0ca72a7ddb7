"""How an option is declared, once, for the command line, the job file and Python alike."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from shardmill.model.errors import UsageError

T = TypeVar("T")
# Takes the command line's text, a Python or TOML value, or its own result. Raises ValueError with
# what it expected.
Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Declaration:
    """What the help shows for an option, and how its value is read."""

    help: str
    parse: Parser
    metavar: str | None
    repeatable: bool


def option(
    default: T, help: str, parse: Parser, metavar: str | None = None, *, repeatable: bool = False
) -> T:
    """Declares a field of an `OptionGroup`. One that is parsed by `switch` takes no value."""
    declared = Declaration(help, parse, metavar, repeatable)
    return dataclasses.field(default=default, metadata={"option": declared})


def flag(name: str) -> str:
    """Returns an option's spelling on the command line."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class OptionGroup:
    """Frozen options that are parsed and checked at construction."""

    title: ClassVar[str]

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:
                parsed = field.default if value is None else field.metadata["option"].parse(value)
            except (ValueError, TypeError) as error:
                raise UsageError(f"{flag(field.name)} cannot be {value!r}: {error}.") from None
            object.__setattr__(self, field.name, parsed)
        self.check()

    def check(self) -> None:
        """Raises `UsageError` where the group's options contradict each other."""


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("give true or false")
    return value


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("give some text")
    return value


def path(value: Any) -> str:
    """A file or folder. In a job file it is relative to that file."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("give a path")
    return os.path.expanduser(os.fspath(value))


def paths(value: Any) -> tuple[str, ...]:
    """A `path`, or a list of them."""
    return tuple(map(path, value if isinstance(value, list | tuple) else [value]))


def whole(least: int, most: float = math.inf) -> Parser:
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"

    def parse(value: Any) -> int:
        digits = str(value).strip()
        if not digits.removeprefix("-").isdecimal() or not least <= int(digits) <= most:
            raise ValueError(f"give a whole number {bounds}")
        return int(digits)

    return parse


def positive(value: Any) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise ValueError("give a number above 0")
    return number


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"choose one of {', '.join(choices)}")
        return str(value)

    return parse


def names(value: Any) -> tuple[str, ...]:
    """Names between commas, or a list of them."""
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(name for part in parts if (name := str(part).strip()))


def pairs(value: Any) -> tuple[tuple[str, str], ...]:
    """`A=B,C=D`, a list of such texts or of pairs, or a mapping."""
    items = value.items() if isinstance(value, Mapping) else value
    found: list[Any] = []
    for item in [items] if isinstance(items, str) else items:
        found += [part.split("=", 1) for part in names(item)] if isinstance(item, str) else [item]
    result = tuple(tuple(str(side).strip() for side in pair) for pair in found)
    if not all(len(pair) == 2 and all(pair) for pair in result):
        raise ValueError("write each as NAME=VALUE")
    if len({pair[0] for pair in result}) < len(result):
        raise ValueError("name each only once")
    return tuple((pair[0], pair[1]) for pair in result)
