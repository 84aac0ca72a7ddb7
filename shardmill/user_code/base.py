"""What a user's function offers, whether it was named in a file or given in Python."""

from __future__ import annotations

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shardmill.model.errors import ShardmillError, UsageError
from shardmill.model.text import printable


@dataclass(frozen=True)
class UserCode(ABC):
    """The function `name`, which the option `flag` gave. It can be pickled and loaded anywhere."""

    flag: str
    name: str

    @abstractmethod
    def digest(self) -> bytes:
        """Changes when the code does."""

    @abstractmethod
    def load(self) -> Callable[[Any], Any]:
        """Returns the function itself."""

    @abstractmethod
    def texts(self) -> dict[str, bytes]:
        """Returns the user's own files, by the names that tracebacks have for them."""

    @abstractmethod
    def start(self) -> tuple[str, int]:
        """Returns the file and line at which the function begins."""

    @contextmanager
    def blamed(self, hint: Callable[[BaseException], str] = lambda _: "") -> Iterator[None]:
        """Turns whatever the user's code raises into a `UsageError` that shows their line."""
        try:
            yield
        except ShardmillError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001
            texts, frames = self.texts(), traceback.extract_tb(error.__traceback__)
            own = [(f.filename, f.lineno or 1) for f in frames if f.filename in texts]
            path, line = own[-1] if own else self.start()
            raise fault(self.flag, path, line, texts.get(path, b""), error, hint(error)) from None

    def error(self, cause: str) -> UsageError:
        """Returns the error for a fault of the function as a whole."""
        path, line = self.start()
        return UsageError(printable(f"{self.flag}: {path}, line {line}: {self.name} {cause}"))


def fault(
    flag: str, path: str, line: int, code: bytes, error: BaseException, hint: str = ""
) -> UsageError:
    text = b"".join(code.splitlines()[line - 1 : line]).decode(errors="replace").strip()
    cause = error.msg if isinstance(error, SyntaxError) and error.filename == path else error
    first = f"{flag}: {path}, line {line}: {type(error).__name__}: {str(cause).strip()[:1000]}"
    return UsageError(printable("\n".join(filter(None, [first, text and f"    {text}", hint]))))
