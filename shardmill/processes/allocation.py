"""Settings for a process of our own, which makes millions of objects and large buffers."""

from __future__ import annotations

import ctypes
import gc
import math
import os
from pathlib import Path

_SELDOM = 50_000, 20, 100
_ARENA_MAX, _MXFAST = -8, 1  # of glibc's mallopt


def _set_malloc_option(option: int, value: int) -> None:
    if hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(option, value)


def tune_allocation() -> None:
    """Makes the process keep the memory that it frees, and seldom search for cycles."""
    # glibc hands freed blocks back to the system unless it has seen a larger one freed, so each
    # image would fault its buffers in afresh, which can cost as much as decoding it. This block is
    # never touched.
    bytes(24 << 20)
    # Codecs take small and large blocks in turn, and each large one would sweep up the small ones.
    _set_malloc_option(_MXFAST, 0)
    gc.set_threshold(*_SELDOM)


def tune_for_driver() -> None:
    """Its threads come and go, and glibc would keep a heap for each."""
    _set_malloc_option(_ARENA_MAX, 1)
    gc.set_threshold(*_SELDOM)


def release_memory() -> float:
    """Hands back what is free, and returns the resident bytes: infinite where it cannot."""
    if not hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        return math.inf
    libc.malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
