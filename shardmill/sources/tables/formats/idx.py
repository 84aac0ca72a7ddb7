"""MNIST's IDX files: one of images, with its labels in a file of the same name beside it."""

from __future__ import annotations

import math
import re
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.splits import TEST
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.formats.arrays import arrays_table
from shardmill.sources.tables.lines import open_bytes
from shardmill.sources.tables.table import Table
from shardmill.storage import Location

NAME = re.compile(r"[.-]idx[1-4]-u?byte$")
# The third byte gives the type of the values, and the fourth the number of dimensions.
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
STARTS = tuple(bytes((0, 0, kind, dimensions)) for kind in _TYPES for dimensions in (1, 3, 4))


def read(file: Location, options: SourceOptions) -> Table:
    arrays = {"image": _array(file)}
    if arrays["image"].ndim < 3:
        raise UsageError(f"{file} holds labels. Give its folder, or the file of the images.")
    stem = re.sub(r"idx[34]", "idx1", "labels".join(file.name.rsplit("images", 1))).removesuffix(
        ".gz"
    )
    beside = (file.parent / name for name in (stem, f"{stem}.gz"))
    if labels := next((own for own in beside if own != file and own.is_file()), None):
        arrays["label"] = _array(labels)
    elif "t10k" not in file.name and TEST not in file.name and not options.label_column:
        raise UsageError(
            f"{file} has no labels beside it, in {stem}. Add them, or pass --label-column none."
        )
    if file.name.startswith("emnist"):  # which has them column by column
        arrays["image"] = arrays["image"].swapaxes(1, 2)
    table = arrays_table(arrays, options, str(file))
    table.format, table.location, table.split = "idx", file, TEST if "t10k" in file.name else None
    return table


def _array(file: Location) -> Any:
    import numpy as np

    with open_bytes(file) as stream:
        data = stream.read()
    if not data.startswith(STARTS):
        raise UsageError(f"{file} does not start as an IDX file does. Download it again.")
    start, dtype = 4 + 4 * data[3], np.dtype(_TYPES[data[2]])
    shape = [int.from_bytes(data[at : at + 4]) for at in range(4, start, 4)]
    if len(data) != (needed := start + math.prod(shape) * dtype.itemsize):
        raise UsageError(
            f"{file} has {len(data):,} bytes, where its header gives {needed:,}. Download it again."
        )
    return np.frombuffer(data, dtype, offset=start).reshape(shape)
