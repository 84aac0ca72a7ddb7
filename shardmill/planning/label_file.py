"""The classes that `--labels` names."""

from __future__ import annotations

import unicodedata
from collections import Counter

from shardmill.model.errors import UsageError
from shardmill.sources.encoding import decode
from shardmill.storage import locate

_MAX_BYTES = 64 << 20


def given_labels(
    labels: str | tuple[str, ...] | None, encoding: str | None = None
) -> tuple[str, ...] | None:
    """Returns the names in a file with one on each line, or the names as given."""
    if labels is None:
        return None
    place = f"--labels {labels}" if isinstance(labels, str) else "labels"
    lines = (
        _read(labels, place, encoding).rstrip().splitlines() if isinstance(labels, str) else labels
    )
    names = tuple(unicodedata.normalize("NFC", line.strip()) for line in lines)
    if not names:
        raise UsageError(f"{place} names no class. Write one on each line.")
    if "" in names:
        raise UsageError(
            f"{place}, line {names.index('') + 1}: the line is empty, and a class's line decides "
            "its id. Remove the line, or name the class."
        )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UsageError(f"{place} names {name!r} {times} times. Give each class one line.")
    return names


def _read(path: str, place: str, encoding: str | None) -> str:
    try:
        return decode(locate(path).read_bytes(_MAX_BYTES), place, encoding)
    except OSError as error:
        raise UsageError(
            f"{place}: {error.strerror or error}. Give a text file with a class on each line."
        ) from None
