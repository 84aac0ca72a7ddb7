"""A function that the user names as `FILE.py:FUNCTION`."""

from __future__ import annotations

import ast
import atexit
import functools
import hashlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean
from shardmill.storage import locate
from shardmill.user_code.base import UserCode, fault

_MODULE = "shardmill.user_code.user_file"


@dataclass(frozen=True)
class UserFunction(UserCode):
    """It holds its file's `code`, and the `modules` beside it that it imports, by their paths."""

    path: str
    code: bytes
    modules: tuple[tuple[str, bytes], ...]

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.name}"

    @staticmethod
    def find(flag: str, given: str) -> UserFunction:
        """Reads `FILE.py:FUNCTION` and checks its syntax, without running it."""
        path, _, name = given.rpartition(":")
        if not path.endswith(".py") or not name.isidentifier():
            raise UsageError(
                f"{flag} cannot be {given!r}: write FILE.py:FUNCTION, as in my_code.py:my_function."
            )
        file = locate(path)
        try:
            code = file.read_bytes()
            ast.parse(code, file.path)
        except OSError as error:
            raise UsageError(f"{flag}: cannot read {file} ({error.strerror or error}).") from None
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            raise fault(flag, file.path, line, code, error) from None
        folder = Path(file.path).parent
        modules = [(str(m.relative_to(folder)), m.read_bytes()) for m in _neighbours(folder, code)]
        return UserFunction(flag, name, file.path, code, tuple(modules))

    def digest(self) -> bytes:
        """Covers the function's name, its file, and the modules beside it that it imports."""
        digest = hashlib.sha256(self.name.encode() + b"\0" + self.code)
        for _, code in self.modules:
            digest.update(hashlib.sha256(code).digest())
        return digest.digest()

    def load(self) -> Callable[[Any], Any]:
        """Runs the file, once for each process, and returns the function."""
        module = _run(self)
        if not callable(module.get(self.name)):
            own = [n for n, v in module.items() if getattr(v, "__module__", None) == _MODULE]
            raise UsageError(
                f"{self.flag}: {self.path} has no function {self.name!r}."
                f"{did_you_mean(self.name, own)} It defines {', '.join(own) or 'none'}."
            )
        function: Callable[[Any], Any] = module[self.name]
        return function

    def texts(self) -> dict[str, bytes]:
        folder = _modules_folder(self)
        return {self.path: self.code} | {os.path.join(folder, n): code for n, code in self.modules}

    def start(self) -> tuple[str, int]:
        nodes = ast.parse(self.code).body
        return self.path, next((n.lineno for n in nodes if getattr(n, "name", 0) == self.name), 1)


@functools.lru_cache(maxsize=1)
def _run(function: UserFunction) -> dict[str, Any]:
    """Returns the names that the file defines, which replace those of any file before it."""
    module = vars(importlib.import_module(_MODULE))
    module.clear()
    module.update(__name__=_MODULE, __file__=function.path, __package__="", __spec__=None)
    # As for a script, it may import the modules beside it. They get no __pycache__ from us.
    sys.path.insert(0, _modules_folder(function))
    sys.dont_write_bytecode = True
    with function.blamed():
        exec(compile(function.code, function.path, "exec", dont_inherit=True), module)
    return module


@functools.lru_cache(maxsize=1)
def _modules_folder(function: UserFunction) -> str:
    """Returns the file's folder or, on a machine where that lacks the modules, a copy of them."""
    own = Path(function.path).parent
    files = [(own / name, code) for name, code in function.modules]
    if all(file.is_file() and file.read_bytes() == code for file, code in files):
        return str(own)
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, code in function.modules:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(code)
    return folder


def _neighbours(folder: Path, code: bytes) -> list[Path]:
    """Returns the Python files in `folder` that `code` imports, directly or through each other."""
    found: set[Path] = set()
    waiting = [code]
    while waiting:
        for name in _imported(waiting.pop()):
            files = [folder / f"{name}.py", *(folder / name).rglob("*.py")]
            new = {file for file in files if file.is_file()} - found
            found |= new
            waiting += [file.read_bytes() for file in new]
    return sorted(found)


def _imported(code: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return  # reported, with its line, when the file is imported
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
