"""How a path goes into an archive: as users write it, and as rows hold it."""

from __future__ import annotations

import re

TAR_SUFFIX = r"\.(?:tar|tgz|tbz2?|txz|tzst|tar\.(?:gz|bz2|xz|zst))"
_SUFFIX = rf"(?:\.zip|{TAR_SUFFIX})"
_NAME = re.compile(rf"(.+?){_SUFFIX}", re.IGNORECASE | re.DOTALL)
# `photos.zip!/cat/1.jpg`. With the mark, no storage is asked whether `photos.zip` is a folder.
MARK = "!"
_INSIDE = re.compile(rf"(.*[^/]{_SUFFIX}){MARK}(?:/(.*))?", re.IGNORECASE | re.DOTALL)


def archive_stem(name: str) -> str | None:
    """Returns `photos` for `photos.tar.gz`, and None for a name that is no archive's."""
    match = _NAME.fullmatch(name)
    return match[1] if match else None


def split_inside(path: str) -> tuple[str, str] | None:
    """Returns the innermost archive of a marked path, and the path within it."""
    match = _INSIDE.fullmatch(path) if MARK in path else None
    return (match[1], match[2] or "") if match else None
