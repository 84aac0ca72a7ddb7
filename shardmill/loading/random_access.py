"""Serialized records by their positions, found through the index and checked."""

from __future__ import annotations

import gzip
import os
import shutil
import threading
import warnings
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.loading.files import READ_BYTES, index_numbers
from shardmill.loading.source import ShardFile, check_size
from shardmill.model.errors import DAMAGE_REMEDY, DataError, explained_os_errors
from shardmill.model.text import byte_size
from shardmill.records.framing import DamagedRecord, open_shard, unframed
from shardmill.storage import Location, locate
from shardmill.storage.scratch import scratch_folder

_REQUESTS_AT_ONCE = 16
_UNPACKED_UNNOTICED = 1_000_000_000


class _OpenedShard(NamedTuple):
    """The uncompressed bytes, and where each record starts in them and the last one ends."""

    location: Location
    bounds: NDArray[np.int64]


class RecordReader:
    """Holds no file open, so threads and forked processes can share it, and it pickles.

    A shard's offsets are read when a record of it is first asked for, and take 8 bytes a record.
    """

    def __init__(self, files: Sequence[ShardFile], unpacked: str | None = None) -> None:
        self._files = files
        self._starts = [0, *accumulate(len(file.numbers) for file in files)]
        self._opened: dict[int, _OpenedShard] = {}
        self._locks: dict[tuple[int, int], threading.Lock] = {}
        self._unpacked = unpacked
        self._packed = sum(file.bytes for file in files if file.compression != "none")
        self._keep_a_folder()

    def _keep_a_folder(self) -> None:
        """A copy unpacks into its original's folder, for as long as that exists."""
        if self._packed and not (self._unpacked and os.path.isdir(self._unpacked)):
            self._unpacked = _folder_for(self, self._packed)
            self._opened.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordReader, (self._files, self._unpacked)

    def __len__(self) -> int:
        return self._starts[-1]

    def place(self, position: int) -> str:
        file, number = self._find(position)
        return f"{self._files[file].location}, record {number}"

    def read(self, position: int) -> bytes:
        """Returns the record. Raises `DataError` if it, its shard or its index is damaged."""
        at, number = self._find(position)
        file = self._files[at]
        self._keep_a_folder()
        with explained_os_errors():
            try:
                location, bounds = self._opened.get(at) or self._open(at)
                start, end = bounds[number : number + 2].tolist()
                return unframed(location.read_range(start, end - start), start)
            except DamagedRecord as damage:
                raise DataError(f"{file.location} is damaged {damage}. {DAMAGE_REMEDY}") from None
            except FileNotFoundError:
                self._check_present(file)
                raise

    def read_many(self, positions: Sequence[int]) -> list[bytes]:
        """Like `read`. An object store is asked for several records at once."""
        if len(positions) < 2 or self._files[0].location.is_local:
            return [self.read(position) for position in positions]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(self.read, positions))

    def _find(self, position: int) -> tuple[int, int]:
        at = bisect_right(self._starts, position) - 1
        return at, int(self._files[at].numbers[position - self._starts[at]])

    def _open(self, at: int) -> _OpenedShard:
        # A lock of each process's own, since a fork may copy one that is held.
        with self._locks.setdefault((os.getpid(), at), threading.Lock()):
            if (opened := self._opened.get(at)) is None:
                file = self._files[at]
                self._check_present(file)
                check_size(file)
                offsets, lengths = index_numbers(file, "offset", "length")
                plain = file.location if file.compression == "none" else self._unpack(file)
                bounds = np.append(offsets, offsets[-1] + lengths[-1])
                opened = self._opened[at] = _OpenedShard(plain, bounds)
            return opened

    def _check_present(self, file: ShardFile) -> None:
        if not file.location.is_file():
            raise DataError(
                f"The shard {file.location} is missing. If a later build has removed this "
                "version, open the dataset again, and build with a larger --keep."
            ) from None

    def _unpack(self, file: ShardFile) -> Location:
        assert self._unpacked
        plain = locate(self._unpacked) / file.location.name.removesuffix(".gz")
        if not plain.is_file():
            with (
                open_shard(file.location, file.compression) as packed,
                plain.writing(durable=False) as path,
                open(path, "wb") as sink,
            ):
                try:
                    shutil.copyfileobj(packed, sink, READ_BYTES)
                except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                    cause = f"the compressed data is damaged ({error})"
                    raise DamagedRecord(sink.tell(), cause) from None
        return plain


def _folder_for(reader: RecordReader, packed: int) -> str:
    """Returns a folder for unpacked shards, which goes with the `reader` of this process."""
    held, owner = ExitStack(), os.getpid()
    with explained_os_errors():
        folder = held.enter_context(scratch_folder())
    # A forked child keeps the stack for good: collecting it would remove the folder too.
    weakref.finalize(reader, lambda: held.close() if os.getpid() == owner else _KEPT.append(held))
    if packed > _UNPACKED_UNNOTICED:
        warnings.warn(
            f"A record of a gzip shard cannot be read alone, so {byte_size(packed)} of shards "
            f"will be unpacked into {folder}. Set TMPDIR for another place, or build without "
            "--compression.",
            stacklevel=6,
        )
    return folder


_KEPT: list[ExitStack] = []
