"""What the operators of a condition do with a row's values.

Text that spells a number is that number beside one. An empty value equals only None and '', and is
neither less nor more than anything. A list passes a test if any of its items does.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d{1,64}\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TRUTH = {"true": 1, "false": 0}


class Mismatch(Exception):
    """A value is not of the kind that is needed."""


def plain(value: Any) -> Any:
    """Returns text, a number, None, or a list of those."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return [plain(item) for item in value]
    if hasattr(value, "dtype"):  # by its digits, or the float32 0.1 would be more than 0.1
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    return None if value != value else value


def equals(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return all(equals(item, b) for a, b in ((one, other), (other, one)) for item in a)
    if isinstance(one, list):
        return any(equals(item, other) for item in one or [None])
    if isinstance(other, list):
        return equals(other, one)
    if one in (None, "") or other in (None, ""):
        return one in (None, "") and other in (None, "")
    if isinstance(one, str) == isinstance(other, str):
        return bool(one == other)
    return _as_number(one) == _as_number(other)


def is_in(part: Any, whole: Any) -> bool:
    if isinstance(whole, list):
        return any(equals(part, item) for item in whole)
    return whole is not None and any(str(item) in str(whole) for item in _items(part))


def is_ordered(order: Callable[[Any, Any], bool], one: Any, other: Any) -> bool:
    return any(
        order(a, b) if isinstance(a, str) and isinstance(b, str) else order(_number(a), _number(b))
        for a in _items(one)
        for b in _items(other)
    )


def calculate(function: Callable[..., Any], *values: Any) -> Any:
    if None in values:
        return None
    try:
        return function(*map(_number, values))
    except ArithmeticError:
        return None


def length(value: Any) -> int:
    return len(value) if isinstance(value, list) else len("" if value is None else str(value))


def lower(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(lower, value))
    return value.lower() if isinstance(value, str) else value


def has_end(has: Callable[[str, str], bool], value: Any, ends: Any) -> bool:
    return any(has(str(item), str(end)) for item in _items(value) for end in _items(ends))


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _as_number(value: Any) -> float | None:
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() and len(value) < 64 else float(value)
    return _TRUTH.get(value.lower())


def _number(value: Any) -> float:
    if (number := _as_number(value)) is None:
        raise Mismatch(f"a number is needed in place of {repr(value)[:60]}")
    return number
