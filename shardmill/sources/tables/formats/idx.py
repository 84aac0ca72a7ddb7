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
_BLOCK = 1 << 20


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
        if not (head := stream.read(4)).startswith(STARTS):
            raise UsageError(f"{file} does not start as an IDX file does. Download it again.")
        shape, dtype = [int.from_bytes(stream.read(4)) for _ in range(head[3])], _TYPES[head[2]]
        start, data = stream.tell(), bytearray()
        size = math.prod(shape) * np.dtype(dtype).itemsize
        while len(data) <= size and (block := stream.read(_BLOCK)):
            data += block
    if len(data) != size or start != 4 + 4 * len(shape):
        has = "more" if len(data) > size else f"{start + len(data):,}"
        raise UsageError(
            f"{file} has {has} bytes, where its header gives {start + size:,}. Download it again."
        )
    if not size:
        raise UsageError(f"{file} holds no values. Download it again.")
    return np.frombuffer(data, dtype).reshape(shape)
