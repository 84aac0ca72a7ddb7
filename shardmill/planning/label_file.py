"""The classes that `--labels` names."""

from __future__ import annotations

import codecs
import unicodedata
from collections import Counter

from shardmill.model.errors import UsageError
from shardmill.storage import locate

_MAX_BYTES = 64 << 20


def given_labels(labels: str | tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Returns the names in a file with one on each line, or the names as given."""
    if labels is None:
        return None
    place = f"--labels {labels}" if isinstance(labels, str) else "labels"
    lines = _read(labels, place).rstrip().splitlines() if isinstance(labels, str) else labels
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


def _read(path: str, place: str) -> str:
    try:
        data = locate(path).read_bytes(_MAX_BYTES)
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise UsageError(
            f"{place}: {error.strerror or error}. Give a text file with a class on each line."
        ) from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{place} is not UTF-8 ({error}). Save it as UTF-8.") from None
