"""Reading an object like a file, by ranged requests."""

from __future__ import annotations

import errno
import io
import os
from typing import TYPE_CHECKING

from shardmill.storage.bucket import Bucket
from shardmill.storage.client import Download, Stat

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FIRST_WINDOW = 64 << 10
_WIDEST_WINDOW = 8 << 20


class RangeReader(io.RawIOBase):
    """Reads one content of an object, and raises `OSError` rather than mix it with a later one.

    After a seek it fetches little more than was asked for. While reads follow on from each other,
    each request is four times as long as the last.
    """

    def __init__(self, bucket: Bucket, stat: Stat) -> None:
        self.name = bucket.url(stat.key)
        self._bucket = bucket
        self._stat = stat
        self._position = 0
        self._held = range(0)
        self._data = b""
        self._window = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._stat.size}[whence]
        if origin + offset < 0:
            raise OSError(errno.EINVAL, "Cannot seek before the start", self.name)
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer).cast("B")
        if not target or self._position >= self._stat.size:
            return 0
        if self._position not in self._held:
            self._fetch(len(target))
        start = self._position - self._held.start
        part = memoryview(self._data)[start : start + len(target)]
        target[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        parts = []
        while (left := self._stat.size - self._position) > 0:
            parts.append(self.read(min(left, _WIDEST_WINDOW)) or b"")
        return b"".join(parts)

    def close(self) -> None:
        self._data = b""
        super().close()

    def _fetch(self, wanted: int) -> None:
        onward = 0 <= self._position - self._held.stop <= self._window
        self._window = min(max(4 * self._window if onward else 0, _FIRST_WINDOW), _WIDEST_WINDOW)
        # With a little to spare, the checksum that ends a record needs no request of its own.
        length = max(wanted + io.DEFAULT_BUFFER_SIZE, self._window)
        span = range(self._position, min(self._position + length, self._stat.size))

        def consume(download: Download) -> bytes:
            data = b"".join(download.chunks) if download.tag in (None, self._stat.tag) else b""
            if len(data) != len(span):
                raise OSError(errno.ESTALE, "The object changed while it was read", self.name)
            return data

        self._data = self._bucket.fetch(self._stat.key, consume, span)
        self._held = span
