"""Files on disks and in object stores, behind one small interface."""

from __future__ import annotations

import os

from shardmill.errors import UsageError
from shardmill.storage.local import LocalLocation
from shardmill.storage.location import Child, FileInfo, Lease, Location

__all__ = ["Child", "FileInfo", "Lease", "Location", "locate"]


def locate(path: str | os.PathLike[str] | Location) -> Location:
    """Returns the location of a path or URL. A relative path starts at the working directory."""
    if isinstance(path, Location):
        return path
    text = os.fspath(path).removeprefix("file://")
    if text.startswith("/") or "://" not in text:
        return LocalLocation(os.path.abspath(os.path.expanduser(text)))
    raise UsageError(f"Cannot read {text}: only local paths are supported.")
