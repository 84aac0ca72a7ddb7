"""Telling whether a source image has changed, without decoding it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable

from shardmill.model.rejections import Reason, Rejected
from shardmill.model.rows import ImageRef
from shardmill.storage import FileInfo, Location, locate
from shardmill.storage.spool import scratch_database, temporary_space

# After this many folders side by side, one listing of their parent costs fewer requests.
_MAX_SIBLING_LISTINGS = 32


def identity(image: ImageRef | None) -> str:
    """Returns the path, or a hash of an image that is in memory."""
    if image is None or isinstance(image, str):
        return image or ""
    from shardmill.imaging.prepare import content_hash

    return content_hash(image).hex()


class Stamper:
    """Finds files' sizes and stamps. An object store is listed, not asked about each image."""

    def __init__(self) -> None:
        self._database = scratch_database()
        self._database.execute("CREATE TABLE files (path PRIMARY KEY, size, stamp) WITHOUT ROWID")
        self._listed: set[Location] = set()
        self._walked: set[Location] = set()
        self._listings_below: Counter[Location] = Counter()

    def info(self, image: ImageRef, known_stamp: str | None = None) -> FileInfo:
        """Raises `Rejected` if there is no such file."""
        if not isinstance(image, str):
            return FileInfo(len(image) if isinstance(image, bytes) else image.size, identity(image))
        if known_stamp is not None:
            return FileInfo(int(known_stamp.partition(":")[0]), known_stamp)
        file = locate(image)
        info = file.info() if file.is_local else self._from_listing(file)
        if info is not None:
            return info
        if file.is_local and _is_there_but_unreadable(file.path):
            return FileInfo(0, "")  # reading it will tell why
        raise Rejected(Reason.MISSING, f"there is no file {image}")

    def _from_listing(self, file: Location) -> FileInfo | None:
        folder = file.parent
        if folder not in self._listed and not self._was_walked(folder):
            self._list(folder)
        with temporary_space():
            query = "SELECT size, stamp FROM files WHERE path = ?"
            found = self._database.execute(query, (file.path,)).fetchone()
        return FileInfo(*found) if found else None

    def _was_walked(self, folder: Location) -> bool:
        while folder not in self._walked and folder.parent != folder:
            folder = folder.parent
        return folder in self._walked

    def _list(self, folder: Location) -> None:
        above = folder
        while above.parent != above:
            above = above.parent
            self._listings_below[above] += 1
            if self._listings_below[above] > _MAX_SIBLING_LISTINGS:
                self._remember(above, above.walk())
                self._walked.add(above)
                return
        children = (child for child in folder.children() if not child.is_dir)
        self._remember(folder, ((c.name, c.info or (folder / c.name).info()) for c in children))
        self._listed.add(folder)

    def _remember(self, folder: Location, files: Iterable[tuple[str, FileInfo | None]]) -> None:
        rows = (((folder / name).path, info.size, info.stamp) for name, info in files if info)
        with temporary_space():
            self._database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", rows)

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
