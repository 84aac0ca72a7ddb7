"""A function that the user gives in Python: a lambda, a closure, a notebook's, or any callable."""

from __future__ import annotations

import functools
import inspect
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import cloudpickle

from shardmill.model.errors import UsageError
from shardmill.model.text import printable
from shardmill.user_code.base import UserCode
from shardmill.user_code.reach import Reach


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the name of each function's file, which cloudpickle drops and an error must show."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


@dataclass(frozen=True)
class PackedFunction(UserCode):
    """It holds the function as a pickle, with all of the user's own code that it reaches."""

    pickled: bytes
    reached: bytes
    files: dict[str, bytes] = field(compare=False)
    first_line: tuple[str, int]

    @staticmethod
    def of(flag: str, name: str, function: Callable[[Any], Any]) -> PackedFunction:
        """Raises `UsageError` if it holds something that cannot leave this process."""
        try:
            reach = Reach(function)
            with ExitStack() as stack:
                # By name, a worker could not import them, or might find them edited.
                for module in reach.modules - cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(sys.modules[module])
                    stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])
                _Pickler(pickled := io.BytesIO()).dump(function)
        except Exception as error:  # noqa: BLE001 - any object's own __reduce__ may raise
            raise UsageError(
                printable(
                    f"{flag}: {name} cannot be sent to another process ({type(error).__name__}: "
                    f"{error}). Make that object inside the function, or put the function in a "
                    "file and give FILE.py:FUNCTION."
                )
            ) from None
        lines = {path: linecache.getlines(path) for path, _ in reach.starts}
        files = {path: "".join(text).encode(errors="replace") for path, text in lines.items()}
        first = next(iter(reach.starts), (getattr(inspect.getmodule(function), "__name__", ""), 1))
        return PackedFunction(flag, name, pickled.getvalue(), reach.digest, files, first)

    def digest(self) -> bytes:
        return self.reached

    def load(self) -> Callable[[Any], Any]:
        return _unpickled(self)

    def texts(self) -> dict[str, bytes]:
        return self.files

    def start(self) -> tuple[str, int]:
        return self.first_line


@functools.lru_cache(maxsize=1)
def _unpickled(packed: PackedFunction) -> Callable[[Any], Any]:
    with packed.blamed(lambda _: "It could not be loaded in another process. Give it in a file."):
        function: Callable[[Any], Any] = pickle.loads(packed.pickled)
    return function
