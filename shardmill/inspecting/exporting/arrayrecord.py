"""ArrayRecord files, which hold each `tf.train.Example` as it is."""

from __future__ import annotations

import errno
import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from shardmill.inspecting.exporting.cells import CellMaker
from shardmill.model.errors import UsageError


def library() -> Any:
    try:
        return importlib.import_module("array_record.python.array_record_module")
    except ImportError as error:
        raise UsageError(
            f"--format arrayrecord needs Shardmill's arrayrecord extra, here and on every worker "
            f"({error}). In Shardmill's folder, run: pip install '.[arrayrecord]'"
        ) from None


def items(records: Iterable[bytes], cells: CellMaker, name: str) -> Iterator[bytes]:
    return iter(records)


def write(path: str, records: Iterable[bytes], cells: CellMaker) -> None:
    image = cells.metadata.image
    packing = "uncompressed" if image and image.encoding != "raw" else "zstd"
    try:
        # Grain reads single records, and wants each in a group of its own.
        with closing(library().ArrayRecordWriter(path, f"group_size:1,{packing}")) as writer:
            for record in records:
                writer.write(record)
    except RuntimeError as error:  # as which the library reports any fault of the disk
        is_full = os.strerror(errno.ENOSPC) in str(error)
        raise OSError(errno.ENOSPC if is_full else errno.EIO, str(error)) from None


def read(path: str) -> Iterator[bytes]:
    with closing(library().ArrayRecordReader(path)) as reader:
        yield from (reader.read() for _ in range(reader.num_records()))
