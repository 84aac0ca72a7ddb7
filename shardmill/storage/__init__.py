"""Files on disks, in object stores and in archives, behind one small interface."""

from __future__ import annotations

import os
import re

from shardmill.model.errors import UsageError
from shardmill.model.text import shown
from shardmill.storage.archives.paths import MARK, split_inside
from shardmill.storage.local import LocalLocation
from shardmill.storage.location import Child, FileInfo, Lease, Location
from shardmill.storage.secrets import without_secrets

__all__ = [
    "Child",
    "FileInfo",
    "Lease",
    "Location",
    "is_plain_path",
    "locate",
    "locate_given",
    "real",
]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_IN_NO_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes
_SPELLINGS = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}


def is_plain_path(path: str) -> bool:
    """Whether it is local, absolute and tidy, as nearly all of a source's millions of paths are."""
    return path[:1] == "/" != path[-1] and not ("//" in path or "/." in path or MARK in path)


def locate(path: str | os.PathLike[str] | Location) -> Location:
    """Returns the location of a path or URL. A relative path starts at the working directory."""
    if isinstance(path, str) and is_plain_path(path):
        return LocalLocation(path)
    if isinstance(path, Location):
        return path
    text = os.fspath(path).removeprefix("file://")
    # A folder on a disk may happen to be named like the inside of an archive.
    if (within := split_inside(text)) and not os.path.isdir(within[0] + MARK):
        from shardmill.storage.archives.location import inside

        return inside(locate(within[0]), within[1])
    url = _URL.fullmatch(text)
    if url is None:
        if text.startswith(("s3:/", "gs:/")):
            raise UsageError(
                f"{without_secrets(text.replace(':/', '://', 1))} needs both of its slashes. "
                "In Python give a URL as a string, because pathlib drops one."
            )
        return LocalLocation(os.path.abspath(os.path.expanduser(text)))
    scheme = url[1].lower()
    if scheme in ("s3", "gs"):
        from shardmill.storage.objects import ObjectLocation

        return ObjectLocation.parse(scheme, url[2])
    remedy = (
        f"Write it as {_SPELLINGS[scheme]}://."
        if scheme in _SPELLINGS
        else "Mount it, or copy the files to one of those."
    )
    raise UsageError(
        f"Cannot use {without_secrets(text)}: it is no local path, s3:// or gs:// URL. {remedy}"
    )


def real(location: Location) -> Location:
    """Follows the links of a local path, such as `latest`, so that a folder has one spelling."""
    return locate(os.path.realpath(location.path)) if location.is_local else location


def locate_given(path: str | os.PathLike[str] | Location) -> Location:
    """Like `locate`, for an argument. A row's path that no file can have is just missing."""
    location = locate(path)
    if _IN_NO_PATH.search(location.path):
        raise UsageError(f"{shown(location.path)} has a character that no path can. Correct it.")
    return location
