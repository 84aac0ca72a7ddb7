"""The option that names the user's step."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shardmill.options.declare import OptionGroup, option, path


class GivenFunction(str):
    """The name of a function given in Python. Only the name is stored, or sent with the options."""

    function: Callable[[Any], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def function_source(value: Any) -> str:
    """`FILE.py:FUNCTION` or, from Python, the function itself."""
    if isinstance(value, GivenFunction):
        return value
    if isinstance(value, str | os.PathLike):
        return path(value)
    if not callable(value):
        raise ValueError("give FILE.py:FUNCTION, or in Python one function")
    name = getattr(value, "__name__", type(value).__name__).strip("<>")
    given = GivenFunction(f"<{name}>")
    given.function = value
    return given


@dataclass(frozen=True)
class StepOptions(OptionGroup):
    title = "your own step"

    step: str | None = option(
        None,
        "your function for each image: it changes it, leaves it out, or makes several",
        function_source,
        "FILE.py:FUNCTION",
    )
