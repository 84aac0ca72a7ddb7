"""How an option is declared, once, for the command line, the job file and Python alike."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from shardmill.model.errors import UsageError
from shardmill.model.text import shown

T = TypeVar("T")
# Takes the command line's text, a Python or TOML value, or its own result. Raises ValueError with
# what it expected.
Parser = Callable[[Any], Any]
LARGEST = 10**30  # far above sys.maxsize, with which programs say "no limit"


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
            value, parse = getattr(self, field.name), field.metadata["option"].parse
            parsed = field.default if value is None else checked(flag(field.name), parse, value)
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
    if "\0" in os.fspath(value):
        raise ValueError("no path has a NUL character")
    os.fsencode(value)  # raises a ValueError at half a surrogate pair
    return os.path.expanduser(os.fspath(value))


def paths(value: Any) -> tuple[str, ...]:
    """A `path`, or a list of them."""
    return tuple(map(path, value if isinstance(value, list | tuple) else [value]))


def words(value: Any) -> tuple[str, ...]:
    """The arguments of a command line."""
    if isinstance(value, str):
        raise ValueError(f"give it as a list, such as {value.split()!r}")
    if isinstance(value, Mapping) or not all(isinstance(w, str) and "\0" not in w for w in value):
        raise ValueError('give a list of texts, such as ["--runner=DaskRunner"]')
    return tuple(value)


def checked(name: str, parse: Parser, value: Any) -> Any:
    """Returns what `parse` makes of an argument. Raises `UsageError`."""
    try:
        return parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name} cannot be {shown(value)}: {error}.") from None


def whole(least: int, most: int = LARGEST) -> Parser:
    bounds = f"of at least {least}, up to 1e30" if most == LARGEST else f"from {least} to {most}"

    def parse(value: Any) -> int:
        digits = str(value).strip()
        is_whole = digits.removeprefix("-").isdecimal() and len(digits) < 100
        if not is_whole or not least <= int(digits) <= most:
            raise ValueError(f"give a whole number {bounds}")
        return int(digits)

    return parse


def positive(most: float = LARGEST) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = float(value)
        except (ValueError, OverflowError):
            number = math.nan
        if isinstance(value, bool) or not 0 < number <= float(most):
            raise ValueError(f"give a number above 0, and up to {most:g}")
        return number

    return parse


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
