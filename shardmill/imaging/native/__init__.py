"""The optional extension, and its C source. Without it the results are the same, and slower."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardmill.imaging.native import compiled as compiled

try:
    import_module(f"{__name__}.compiled")
    import_module("deflate")  # which gives it a PNG's rows
except ImportError:  # The install had no compiler, or this processor has no AVX2.
    IS_COMPILED = False
else:
    IS_COMPILED = True
