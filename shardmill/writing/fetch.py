"""Reading source images, overlapped where storage is slow to answer."""

from __future__ import annotations

import errno
import hashlib
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Extent, ImageRef, Row, StoredFile
from shardmill.options import ImageOptions
from shardmill.storage import is_plain_path, locate
from shardmill.storage.local import read_as_listed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Content: TypeAlias = "bytes | NDArray[np.uint8]"
Contents: TypeAlias = "tuple[Content, Content | None]"

_READS_AT_ONCE = 32
_SLOW_READ_SECONDS = 0.002
_CACHED_BYTES_A_SECOND = 1e9

threads = ThreadPoolExecutor(_READS_AT_ONCE)  # starts none until it is used


def read_image(image: ImageRef, options: ImageOptions) -> Content:
    """Returns an image's bytes or pixels. Raises `Rejected` where the fault is that one file's."""
    if not isinstance(image, (str, Extent)):
        return image
    path, limit = image if isinstance(image, str) else image.file, int(options.max_file_mb * 1e6)
    try:
        return locate(path).read_bytes(limit) if isinstance(image, str) else _cut_out(image, limit)
    except FileNotFoundError:
        raise Rejected(Reason.MISSING, f"there is no file {path}") from None
    except OSError as error:
        if error.errno == errno.EFBIG:
            what = path if isinstance(image, str) else f"the image in {path}"
            detail = f"{what} is larger than {options.max_file_mb:g} MB"
            raise Rejected(Reason.FILE_TOO_LARGE, detail) from None
        raise Rejected(Reason.UNREADABLE, f"{path}: {error.strerror or error}") from None


def _cut_out(extent: Extent, limit: int) -> bytes:
    if extent.size > limit:
        raise OSError(errno.EFBIG, f"{extent.size:,} bytes")
    data = locate(extent.file).read_range(extent.start, extent.size)
    if hashlib.sha256(data).digest() != extent.sha256:
        raise OSError(errno.EINVAL, "It has changed since the build began")
    return data


def read_row(row: Row, options: ImageOptions) -> Contents:
    """Returns a row's image and mask."""
    assert row.image is not None
    image = read_image(row.image, options)
    image = StoredFile(image) if row.keeps_bytes and isinstance(image, bytes) else image
    return image, None if row.mask is None else read_image(row.mask, options)


def read_ahead(rows: Sequence[Row], options: ImageOptions) -> Iterator[list[Contents | Rejected]]:
    """Returns what `read_row` gives or raises for each row of a batch, in lists that are at hand.

    Files are read in turn while that is quick, since threads cost more than a cached read. From an
    object store, or once a mount has been slow twice running, the rest are read at once.
    """
    limit = options.max_file_mb * 1e6

    def attempt(row: Row) -> Contents | Rejected:
        path, is_alone = row.image, row.mask is None and not row.keeps_bytes and row.size <= limit
        if (
            is_alone
            and type(path) is str
            and is_plain_path(path)
            and (data := read_as_listed(path, row.size))
        ):
            return data, None
        try:
            return read_row(row, options)
        except Rejected as why:
            return Rejected(why.reason, why.detail)  # its traceback would keep the batch alive

    done: list[Contents | Rejected] = []
    slow_reads, started = 0, time.perf_counter()
    for row in rows:
        if slow_reads >= 2 or row.is_remote:
            break
        done.append(attempt(row))
        allowed = started + _SLOW_READ_SECONDS + row.size / _CACHED_BYTES_A_SECOND
        slow_reads = slow_reads + 1 if (started := time.perf_counter()) > allowed else 0
    return chain([done], ([read] for read in threads.map(attempt, rows[len(done) :])))
