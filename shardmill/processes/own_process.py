"""The command's own process, in which no other program uses the libraries that it imports."""

from __future__ import annotations

import os
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from threading import Event

from shardmill.processes.allocation import tune_for_driver

_is_own = Event()


def claim_process() -> None:
    """Changes settings of the whole process, which a library's function must leave alone."""
    _is_own.set()
    # NumPy's threads would spin on the cores that the worker processes need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what it frees
    tune_for_driver()
    # Or a decoder would wait for its next batch while a thread that writes holds Python's lock.
    sys.setswitchinterval(0.0005)


class _Hider(MetaPathFinder):
    def __init__(self, modules: Container[str]) -> None:
        self._modules = modules

    def find_spec(self, name: str, *where: object) -> None:
        if name in self._modules:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def hiding(modules: Container[str]) -> Iterator[None]:
    """In a claimed process, those that are not imported yet seem not to be installed."""
    sys.meta_path.insert(0, hider := _Hider(modules if _is_own.is_set() else ()))
    try:
        yield
    finally:
        sys.meta_path.remove(hider)
