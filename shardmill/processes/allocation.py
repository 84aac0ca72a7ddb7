"""Settings for a process of our own, which makes millions of objects and large buffers."""

from __future__ import annotations

import gc


def tune_allocation() -> None:
    """Makes the process keep the memory that it frees, and seldom search for cycles."""
    # glibc hands freed blocks back to the system unless it has seen a larger one freed, so each
    # image would fault its buffers in afresh, which can cost as much as decoding it. This block is
    # never touched.
    bytes(24 << 20)
    gc.set_threshold(50_000, 20, 100)
