"""A digest of a function and of all that it reaches, which is the same in every process.

A pickle's bytes would not do: they hold file names and line numbers, which change whenever a
notebook's cell is run, and sets in the order of one process's hashes.
"""

from __future__ import annotations

import dis
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle

_PLAIN = (type(None), bool, int, float, complex, str, type(...), type(NotImplemented))
_INSTALLED = {"site-packages", "dist-packages"}
_CODE = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)
# What says where a class or module lies, or is filled in as it is used.
_BESIDE_THE_POINT = {
    *("__builtins__", "__cached__", "__dict__", "__doc__", "__file__", "__firstlineno__"),
    *("__loader__", "__module__", "__path__", "__slotnames__", "__spec__", "__weakref__"),
    *("__warningregistry__", "_abc_impl"),
}


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's, and no installed library."""
    found = sys.modules.get(module or "")
    if found is None or module == "__main__":
        return True
    file = getattr(found, "__file__", None)
    return bool(
        file
        and found.__name__.partition(".")[0] != "shardmill"
        and _INSTALLED.isdisjoint(file.split(os.sep))
        and not file.startswith(sysconfig.get_path("stdlib") + os.sep)
    )


class Reach:
    """Follows a value's code, defaults, closure and globals. A library's code counts by its name.

    Attributes:
        modules: The names of the user's own modules that it reaches.
        starts: The file and line of each of the user's functions, the outermost first.
    """

    def __init__(self, value: Any) -> None:
        self.modules: set[str] = set()
        self.starts: list[tuple[str, int]] = []
        self._seen: dict[int, tuple[Any, bytes]] = {}  # holds each value, so no id is used twice
        self.digest = self._of(value)

    def _of(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if kind in (bytes, bytearray):
            return hashlib.sha256(hashlib.sha256(value).digest()).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"within itself"
            if kind in (set, frozenset):
                parts = sorted(map(self._of, value))
            else:
                parts = list(map(self._of, self._parts(value)))
            digest = hashlib.sha256(b"".join([kind.__name__.encode(), *parts])).digest()
            self._seen[id(value)] = value, digest
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) in (dict, MappingProxyType):
            yield from value.items()
        elif isinstance(value, CodeType):
            yield from (getattr(value, name) for name in _CODE)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, ModuleType):
            yield from _members(value) if self._note(value.__name__) else [value.__name__]
        elif isinstance(value, type):
            yield value.__qualname__
            own = self._note(value.__module__)
            yield from [value.__bases__, *_members(value)] if own else [value.__module__]
        else:
            yield from _pickled_parts(value)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        if self._note(function.__globals__.get("__name__")):
            self.starts.append((code.co_filename, code.co_firstlineno))
            yield from (code, function.__defaults__, function.__kwdefaults__, vars(function))
            yield [function.__globals__.get(name) for name in sorted(set(_globals(code)))]
        else:
            yield function.__module__, function.__qualname__
            if "<locals>" not in code.co_qualname:
                return
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                yield cell.cell_contents

    def _note(self, module: str | None) -> bool:
        if (own := _is_own(module)) and module in sys.modules:
            self.modules.add(str(module))
        return own


def _members(holder: Any) -> list[tuple[str, Any]]:
    return sorted((k, v) for k, v in vars(holder).items() if k not in _BESIDE_THE_POINT)


def _globals(code: CodeType) -> Iterator[str]:
    steps = dis.get_instructions(code)
    yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        yield from _globals(inner) if isinstance(inner, CodeType) else ()


def _pickled_parts(value: Any) -> Iterator[Any]:
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # a name, as of a function that is cached or built in
        yield from (reduced, getattr(value, "__wrapped__", None))
    else:
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)
