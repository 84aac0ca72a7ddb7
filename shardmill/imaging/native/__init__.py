"""The optional extension, and its C source. Without it the results are the same, and slower."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING


def usable_builds() -> Iterator[ModuleType]:
    """Yields those that the install has compiled and this processor can run, the quickest first."""
    for name in ("avx512", "avx2"):
        with suppress(ImportError):
            import_module("deflate")  # which gives it a PNG's rows
            yield import_module(f"{__name__}.{name}")


if TYPE_CHECKING:
    from shardmill.imaging.native import compiled as compiled
else:
    compiled = next(usable_builds(), None)
IS_COMPILED = compiled is not None
