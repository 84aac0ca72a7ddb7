"""Settings for a process of our own, which makes millions of objects and large buffers."""

from __future__ import annotations

import ctypes
import gc
import platform

_ARENA_MAX = -8  # of glibc's mallopt


def tune_allocation() -> None:
    """Makes the process keep the memory that it frees, and seldom search for cycles."""
    # glibc hands freed blocks back to the system unless it has seen a larger one freed, so each
    # image would fault its buffers in afresh, which can cost as much as decoding it. This block is
    # never touched.
    bytes(24 << 20)
    gc.set_threshold(50_000, 20, 100)


def share_one_heap() -> None:
    """For a process whose threads come and go. glibc would keep a heap for each."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)
