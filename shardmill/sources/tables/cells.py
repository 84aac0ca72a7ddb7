"""What the text of one cell may mean: a number in either notation, a list, or nothing.

A cell is `str` where its type is unknown, as in a CSV file. Sources that know their types give
numbers, lists, None, and `bytes` for what is certainly text.
"""

from __future__ import annotations

import ast
import json
import math
import posixpath
import re
import warnings
from functools import lru_cache
from typing import Any

from shardmill.model.rejections import Reason, Rejected

MAX_NESTING = 32

# How R, pandas, databases and spreadsheets write "no value". These mean that only among numbers.
NOT_AVAILABLE = frozenset({
    "na", "n/a", "<na>", "nan", "null", "none", "\\n", "-", "?",
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?",
})  # fmt: skip
TRUTH = {"true": 1, "false": 0}
# A one-hot cell. -1 is how CelebA says no.
HOT = {
    **dict.fromkeys(("1", "1.0", "1,0", "true"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "-1", "-1.0", "false"), False),
}
# How pandas writes the whole number in its first group, once the column has an empty cell.
WHOLE_FLOAT = re.compile(r"(0|-?[1-9]\d*)\.0+")

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?|[+-]?(inf|Inf|Infinity)", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", re.ASCII)
# Leading zeros and telephone numbers: digits that would not survive as a number.
_CODE = re.compile(r"[+-]?0\d|\+\d{7,}$")
_SWAP_MARKS = str.maketrans("., \xa0\u202f", ",.,,,")
_NUMPY_LIST = re.compile(r"\[[-+.\de\s]+\]")


def number(text: str, *, comma: bool = False) -> int | float | None:
    """Returns the number in `text`, whose decimal mark is a point unless `comma` is set."""
    if len(text) > 64:
        return None
    if comma:
        text = text.translate(_SWAP_MARKS)
    if not _PLAIN.fullmatch(text):
        if not _GROUPED.fullmatch(text):
            return None
        text = text.replace(",", "")
    if text.lstrip("+-").isdigit():
        return int(text)
    value = float(text)
    return None if math.isinf(value) and text[-1].isdigit() else value


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return number(text) is not None or number(text, comma=True) is not None


def has_decimal_comma(text: str) -> bool:
    """Whether `text` is a number whose comma cannot be a mark between thousands."""
    return "," in text and number(text) is None and number(text, comma=True) is not None


def is_code(text: str) -> bool:
    """Whether `text` has digits that only look like a number, as `007` has."""
    return _CODE.match(text) is not None


def written_list(text: str) -> list[Any] | None:
    """Returns the list that JSON, Python or NumPy wrote as `text`, if it is a flat one."""
    if text[:1] != "[" or text[-1] != "]":
        return None
    items: Any
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        if _NUMPY_LIST.fullmatch(text):
            items = [number(part) for part in text[1:-1].split()]
        else:
            items = _python_literal(text)
    flat = isinstance(items, list) and all(isinstance(v, str | int | float) for v in items)
    return items if flat else None


def _python_literal(text: str) -> Any:
    # NumPy leaves out the commas between strings, which Python would join into one.
    text = re.sub(r"(?<=[^\s,\['\"]['\"])\s+(?=['\"])", ", ", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def to_bytes(text: str) -> bytes:
    """Returns `text` as UTF-8. Half a surrogate pair, which JSON can hold, is spelled out."""
    return text.encode("utf-8", "backslashreplace")


def plain(value: Any, depth: int = 0) -> Any:
    """Returns any Python, NumPy or pandas value in the types of JSON, or as bytes.

    A missing value becomes None, and a date its ISO text.
    """
    kind = type(value)
    if value is None or kind in (str, int, bytes, bool):
        return value
    if kind is float:
        return value if value == value or depth else None
    if depth >= MAX_NESTING:
        raise Rejected(Reason.BAD_ROW, f"a cell is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=repr)
    if hasattr(value, "items"):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if kind.__name__ == "Decimal":
        return _from_decimal(value, depth)
    if kind.__name__ == "datetime64":
        return None if str(value) == "NaT" else str(value)
    if hasattr(value, "numpy"):  # a tensor of TensorFlow or PyTorch
        return plain(value.numpy(), depth)
    if hasattr(value, "tolist"):
        return plain(value.tolist(), depth)
    if isinstance(value, int):  # such as an IntEnum
        return int(value)
    if str(value) == object.__repr__(value):
        raise Rejected(Reason.BAD_ROW, f"a cell holds a {kind.__name__}, which cannot be stored")
    return str(value)


def _from_decimal(value: Any, depth: int) -> Any:
    """Returns an int or a float where that has every digit, and else the digits as text."""
    if value.is_finite() and value.as_tuple().exponent >= 0:
        return int(value)
    if value.is_finite() and type(value)(repr(float(value))) != value:
        return format(value, "f")
    return plain(float(value), depth)


def typed(value: Any) -> Any:
    """Returns the cell for a value whose type is known. What is nested becomes JSON text."""
    value = plain(value)
    if type(value) is str:
        return to_bytes(value)
    if type(value) is list and all(isinstance(v, str | bytes | int | float) for v in value):
        return [to_bytes(item) if type(item) is str else item for item in value]
    if isinstance(value, list | dict):
        return to_bytes(json.dumps(value, ensure_ascii=False, sort_keys=True, default=bytes.hex))
    return value


def text_of(value: Any) -> str:
    """Returns a cell as a name: no outer spaces, nothing for a missing value, and `3` for 3.0."""
    if type(value) is not str:
        value = plain(value)
        if value is None:
            return ""
        if isinstance(value, list | dict):
            raise Rejected(Reason.BAD_ROW, f"one value is needed in place of {str(value)[:60]}")
        if isinstance(value, bytes):
            value = value.decode("utf-8", "surrogateescape")
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
    return str(value).strip()


def path_of(cell: Any) -> str:
    """Returns a cell as a path with `/`, so that `.\\a\\b.jpg` and `a/b.jpg` are one."""
    if type(cell) is str:
        path = cell.strip()
    else:
        path = text_of(cell.get("path") if isinstance(cell, dict) else cell)
    if "\0" in path or "\n" in path:
        detail = f"the path {path[:80]!r} holds a line break or a NUL; look for a stray quote"
        raise Rejected(Reason.BAD_ROW, detail)
    if "\\" in path:
        path = path.replace("\\", "/")
    if "./" in path or "//" in path:
        path = path.removeprefix("file://")
        return path if "://" in path else posixpath.normpath(path)
    return path


@lru_cache(1 << 14)
def fold(name: str) -> str:
    """Returns a column's name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\s_./\[\]-]+", "", name.casefold())
