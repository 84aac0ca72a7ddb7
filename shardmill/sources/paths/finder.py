"""From a path as a manifest spells it to the file, at the least cost for each row."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeAlias

from shardmill.model.rejections import Reason, Rejected
from shardmill.sources.paths.names import is_image_name, is_junk, row_id
from shardmill.storage import locate
from shardmill.storage.archives.paths import MARK

# A path, and its fingerprint where a listing gave one.
Found: TypeAlias = tuple[str, str | None]

_MOST_FINGERPRINTS = 2_000_000
_MOST_FOLDERS = 50_000


@dataclass
class _Names:
    """What is worth keeping of a folder's names. A local folder of ASCII names takes no memory."""

    suffixes: set[str] = field(default_factory=set)  # of images, with the dot
    has_bare_names: bool = False
    spellings: dict[str, str] = field(default_factory=dict)  # of other than ASCII names, by NFC
    fingerprints: dict[str, str] = field(default_factory=dict)
    has_all_fingerprints: bool = False


class Finder:
    """Finds files whose extension is left out, or whose name is in another Unicode form."""

    def __init__(self) -> None:
        self._listings: dict[str, _Names] = {}
        self._fingerprints = 0

    def __getstate__(self) -> dict[str, object]:
        """Leaves behind the listings that are large. A worker lists those again if it must."""
        small = ((f, n) for f, n in self._listings.items() if not (n.fingerprints or n.spellings))
        return {"_listings": dict(islice(small, 100)), "_fingerprints": 0}

    def guess(self, root: str, name: str) -> Found:
        """Returns where `root + name` is, or should be. A plain local name costs no system call."""
        path = root + name
        if name.isascii():
            if is_image_name(name):
                return path, self._fingerprint(path) if self._fingerprints else None
            listing = self._listing(path.rpartition("/")[0])
            if len(listing.suffixes) == 1 and not listing.has_bare_names and "." not in name:
                path += next(iter(listing.suffixes))
                return path, listing.fingerprints.get(path.rpartition("/")[2])
        elif path[0] != "/" and is_image_name(name):
            self._listing(path.rpartition("/")[0])
        return self.find(path) or (path, None)

    def find(self, path: str) -> Found | None:
        """Returns the file, if it exists. Raises `Rejected` if two extensions fit."""
        if found := self._existing(path):
            return found
        folder, _, name = path.rpartition("/")
        if not path.isascii():
            folder = self._respelled(folder)
        if is_image_name(name):
            return None if path.isascii() else self._existing(self._respelled(f"{folder}/{name}"))
        listing = self._listing(folder)
        names = (listing.spellings.get(row_id(name + s), name + s) for s in listing.suffixes)
        files = sorted(found for n in names if (found := self._existing(f"{folder}/{n}")))
        if len(files) > 1 and files[0][0].lower() != files[1][0].lower():
            both = " and ".join(row_id(file.rpartition("/")[2]) for file, _ in files)
            raise Rejected(Reason.BAD_ROW, f"both {both} exist; add the extension to the row")
        return files[0] if files else None

    def _respelled(self, path: str) -> str:
        folder, slash, name = path.rpartition("/")
        if path.isascii() or not slash or folder.endswith(":/"):
            return path
        folder = self._respelled(folder)
        if not name.isascii():
            name = self._listing(folder).spellings.get(row_id(name), name)
        return f"{folder}/{name}"

    def _existing(self, path: str) -> Found | None:
        if path[0] == "/" and MARK not in path:
            return (path, None) if os.path.isfile(path) else None
        folder, _, name = path.rpartition("/")
        listing = self._listings.get(folder)
        if listing and (name in listing.fingerprints or listing.has_all_fingerprints):
            return (path, listing.fingerprints[name]) if name in listing.fingerprints else None
        try:
            info = locate(path).info()
        except OSError:
            return None
        return (path, info.fingerprint) if info else None

    def _fingerprint(self, url: str) -> str | None:
        folder, _, name = url.rpartition("/")
        return self._listings[folder].fingerprints.get(name) if folder in self._listings else None

    def _listing(self, folder: str) -> _Names:
        listing = self._listings.get(folder)
        if listing is not None:
            return listing
        if len(self._listings) > _MOST_FOLDERS:
            self._listings.clear()
            self._fingerprints = 0
        listing = self._listings[folder] = _Names()
        try:
            for child in locate(folder or "/").children():
                name = child.name
                if not name.isascii():
                    listing.spellings[row_id(name)] = name
                if child.is_dir:
                    continue
                if "." not in name:
                    listing.has_bare_names = True
                elif is_image_name(name) and not is_junk(name):
                    listing.suffixes.add(name[name.rindex(".") :])
                if child.info and self._fingerprints < _MOST_FINGERPRINTS:
                    listing.fingerprints[name] = child.info.fingerprint
                    self._fingerprints += 1
            listing.has_all_fingerprints = self._fingerprints < _MOST_FINGERPRINTS
        except (OSError, ValueError):  # ValueError: a NUL in the path
            pass  # Files may be readable in a folder that cannot be listed.
        return listing
