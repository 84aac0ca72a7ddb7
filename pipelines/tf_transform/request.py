"""What the build asks of the tf.Transform process, and the user's function that it names."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardmill.model.errors import ShardmillError, UsageError
from shardmill.model.text import did_you_mean, printable
from shardmill.storage import locate
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

FITTED = "fitted"  # the graph's place in the scratch folder that the two processes share
_MODULE = "shardmill.pipelines.tf_transform.user_file"


@dataclass(frozen=True)
class UserFunction:
    """A `preprocessing_fn`, with its file's text, so that it can be pickled and loaded anywhere."""

    path: str
    name: str
    code: bytes

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.name}"

    @staticmethod
    def find(given: str) -> UserFunction:
        """Reads `FILE.py:FUNCTION` and checks its syntax, without running it."""
        path, _, name = given.rpartition(":")
        if not path.endswith(".py") or not name.isidentifier():
            raise UsageError(
                f"--preprocessing-fn cannot be {given!r}: write FILE.py:FUNCTION, "
                "as in preprocess.py:preprocessing_fn."
            )
        file = locate(path)
        try:
            code = file.read_bytes()
            ast.parse(code, file.path)
        except OSError as error:
            raise UsageError(
                f"--preprocessing-fn: cannot read {file} ({error.strerror or error})."
            ) from None
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            raise _fault(file.path, line, code, error) from None
        return UserFunction(file.path, name, code)

    def digest(self) -> bytes:
        """Covers the function's name, its file, and the modules beside it that it imports."""
        digest = hashlib.sha256(self.name.encode() + b"\0" + self.code)
        for file in sorted(_neighbours(Path(self.path).parent, self.code)):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        return digest.digest()

    def load(self) -> Callable[[Any], Any]:
        """Runs the file, once for each process, and returns the function."""
        module = _run(self)
        if not callable(module.get(self.name)):
            own = [n for n, v in module.items() if getattr(v, "__module__", None) == _MODULE]
            raise UsageError(
                f"--preprocessing-fn: {self.path} has no function {self.name!r}."
                f"{did_you_mean(self.name, own)} It defines {', '.join(own) or 'none'}."
            )
        function: Callable[[Any], Any] = module[self.name]
        return function

    @contextmanager
    def blamed(self, hint: Callable[[BaseException], str] = lambda _: "") -> Iterator[None]:
        """Turns whatever the user's code raises into a `UsageError` that shows their line."""
        try:
            yield
        except ShardmillError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.path]
            line = (lines[-1] if lines else None) or self._first_line()
            raise _fault(self.path, line, self.code, error, hint(error)) from None

    def error(self, fault: str) -> UsageError:
        """Returns the error for a fault of the function as a whole."""
        place = f"{self.path}, line {self._first_line()}"
        return UsageError(printable(f"--preprocessing-fn: {place}: {self.name} {fault}"))

    def _first_line(self) -> int:
        nodes = ast.parse(self.code).body
        return next((n.lineno for n in nodes if getattr(n, "name", None) == self.name), 1)


@dataclass(frozen=True)
class FitRequest:
    """Fit `function`, or the default for None, on `version`. Without a version, only trace it."""

    function: UserFunction | None
    metadata: Metadata
    version: Version | None = None


@functools.lru_cache(maxsize=1)
def _run(function: UserFunction) -> dict[str, Any]:
    """Returns the names that the file defines, which replace those of any file before it."""
    module = vars(importlib.import_module(_MODULE))
    module.clear()
    module.update(__name__=_MODULE, __file__=function.path, __package__="", __spec__=None)
    # As for a script, it may import the modules beside it. They get no __pycache__ from us.
    sys.path.insert(0, os.path.dirname(function.path))
    sys.dont_write_bytecode = True
    with function.blamed():
        exec(compile(function.code, function.path, "exec", dont_inherit=True), module)
    return module


def _fault(path: str, line: int, code: bytes, error: BaseException, hint: str = "") -> UsageError:
    text = b"".join(code.splitlines()[line - 1 : line]).decode(errors="replace").strip()
    cause = error.msg if isinstance(error, SyntaxError) and error.filename == path else error
    return UsageError(
        printable(
            f"--preprocessing-fn: {path}, line {line}: {type(error).__name__}: "
            f"{str(cause).strip()[:1000]}\n    {text}\n{hint}".strip()
        )
    )


def _neighbours(folder: Path, code: bytes) -> set[Path]:
    """Returns the Python files in `folder` that `code` imports, directly or through each other."""
    found: set[Path] = set()
    waiting = [code]
    while waiting:
        for name in _imported(waiting.pop()):
            files = [folder / f"{name}.py", *(folder / name).rglob("*.py")]
            new = {file for file in files if file.is_file()} - found
            found |= new
            waiting += [file.read_bytes() for file in new]
    return found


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
