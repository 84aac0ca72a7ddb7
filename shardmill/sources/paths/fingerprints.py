"""Telling whether a source image has changed, without decoding it."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import Extent, ImageRef
from shardmill.sources.base import PART_ROWS
from shardmill.storage import FileInfo, Location, is_plain_path, locate
from shardmill.storage.local import quick_info
from shardmill.storage.scratch_database import scratch_database, temporary_space

# After this many folders side by side, one listing of their parent costs fewer requests.
_MAX_SIBLING_LISTINGS = 32
_PAGE = 1000  # the names that one request lists
_ROWS_FOR_A_PAGE = 10  # a page costs about as much money and time as asking about so many files
_FEWEST_PAGES = 8  # so that a few rows never ask about files in a folder of ordinary size
_WORTH_A_READ = 4096  # bytes

_Files = Iterator[tuple[Location, FileInfo | None]]


def identity(image: ImageRef | None) -> str:
    """Returns the path, or a hash of an image that is in memory."""
    if image is None or isinstance(image, str):
        return image or ""
    if isinstance(image, Extent):
        return image.sha256.hex()
    from shardmill.imaging.prepare import content_hash

    return content_hash(image).hex()


def in_place(image: bytes, file: Location, start: int) -> bytes | Extent:
    """Returns where an image lies in a larger file, unless it is cheaper to carry it along."""
    if len(image) < _WORTH_A_READ:
        return image
    return Extent(file.path, start, len(image), hashlib.sha256(image).digest())


class Fingerprints:
    """Finds files' sizes and fingerprints, for the rows of one part.

    A folder of an object store is listed as far as it takes to find the file. Once listing has
    cost as much as asking about each row would, the files not yet seen are asked about.
    """

    def __init__(self, expected_rows: int | None) -> None:
        self._database = scratch_database(
            "files (path PRIMARY KEY, size, fingerprint) WITHOUT ROWID"
        )
        self._pages_left = max((expected_rows or PART_ROWS) // _ROWS_FOR_A_PAGE, _FEWEST_PAGES)
        self._listings: dict[Location, _Files] = {}
        self._walks: dict[Location, _Files] = {}
        self._named_in: defaultdict[Location, set[str]] = defaultdict(set)

    def info(self, image: ImageRef, known: str | None = None) -> FileInfo:
        """Raises `Rejected` if there is no such file. `known` is `Row.fingerprint`."""
        if not isinstance(image, str):
            return FileInfo(len(image) if isinstance(image, bytes) else image.size, identity(image))
        if known is not None:
            return FileInfo(int(known.partition(":")[0]), known)
        if is_plain_path(image) and (info := quick_info(image)):
            return info
        file = locate(image)
        info = file.info() if file.is_local else self._from_listing(file)
        if info is not None:
            return info
        if file.is_local and _is_there_but_unreadable(file.path):
            return FileInfo(0, "")  # reading it will tell why
        raise Rejected(Reason.MISSING, f"there is no file {image}")

    def _from_listing(self, file: Location) -> FileInfo | None:
        query = "SELECT size, fingerprint FROM files WHERE path = ?"
        with temporary_space():
            while not (found := self._database.execute(query, (file.path,)).fetchone()):
                if not self._pages_left:
                    return file.info()
                page = list(islice(self._listing(file.parent), _PAGE))
                if not page:
                    return None
                self._pages_left -= len(page) == _PAGE
                rows = ((location.path, *info) for location, info in page if info)
                self._database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", rows)
        return FileInfo(*found)

    def _listing(self, folder: Location) -> _Files:
        """Returns what is left of a listing that covers the folder."""
        if folder in self._listings:
            return self._listings[folder]
        parents = [folder]
        while parents[-1].parent != parents[-1]:
            parents.append(parents[-1].parent)
        if walked := next((above for above in parents if above in self._walks), None):
            return self._walks[walked]
        for below, above in pairwise(parents):
            self._named_in[above].add(below.name)
            if len(self._named_in[above]) > _MAX_SIBLING_LISTINGS:
                return self._walks.setdefault(above, ((above / n, i) for n, i in above.walk()))
        files = ((folder / child.name, child.info) for child in folder.children())
        return self._listings.setdefault(folder, files)

    def close(self) -> None:
        self._database.close()


def _is_there_but_unreadable(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    except ValueError:  # a NUL in the path
        return False
    return True
