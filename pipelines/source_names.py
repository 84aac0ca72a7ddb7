"""Naming several sources, so that each keeps its name and its rows' ids from version to version."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.options.choice import label_name
from shardmill.options.several import Source
from shardmill.sources.settling import SETTLING
from shardmill.sources.several import Marks
from shardmill.storage.secrets import without_secrets
from shardmill.versions.metadata import Metadata

# Where these are as they were, the source is read as it was.
READING_OPTIONS = tuple(name for name in (*SETTLING, "task") if name != "source_format")
_NAME_THEM = "Give each once, or name each in its [[source]] table or its shardmill.Source."
_SUFFIX = re.compile(r"(?<=.)(\.[A-Za-z]\w{0,7}){1,2}$")


@dataclass(frozen=True)
class StoredSource:
    """What `dataset.json` has of a source. The only one of a dataset has no name."""

    path: str
    format: str
    name: str | None = None
    prefix: str = ""
    split: str | None = None
    joined: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def has_path_of(self, source: object) -> bool:
        return os.path.abspath(self.path) == os.path.abspath(path_of(source))


def path_of(source: object) -> str:
    """Returns the path to show and store, or the type of a source that is in memory."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    return without_secrets(name)


def stored_sources(metadata: Metadata | None) -> list[StoredSource]:
    if metadata is None:
        return []
    stored = metadata.source
    if "sources" in stored:
        known = StoredSource.__annotations__
        entries = json.loads(stored["sources"])
        return [StoredSource(**{k: v for k, v in e.items() if k in known}) for e in entries]
    path, format, joined = stored.get("path", ""), stored.get("format", ""), stored.get("joined")
    return [StoredSource(path, format, joined=json.loads(joined or "[]"), options=metadata.options)]


def name_sources(
    sources: list[Source], stored: list[StoredSource]
) -> list[tuple[Marks, StoredSource | None]]:
    """Returns each source's marks, and what the last version has of it.

    The first source keeps the ids that it has alone, so that adding a second changes none.
    """
    places, left = range(len(sources)), list(stored)
    before: dict[int, StoredSource] = {}

    def recognize(place: int, entries: list[StoredSource]) -> None:
        if entries and place not in before:
            before[place] = left.pop(left.index(entries[0]))

    for place, source in enumerate(sources):
        recognize(place, [entry for entry in left if source.name and entry.name == source.name])
    for place, source in enumerate(sources):
        recognize(place, [entry for entry in left if entry.has_path_of(source.path)])
    _check_distinct(sources)
    given = [s.name or (before[n].name if n in before else None) for n, s in enumerate(sources)]
    names = _names(sources, given)
    for place, name in enumerate(names):  # its folder has moved
        recognize(place, [e for e in left if name == (e.name or _endings(e.path)[0])])
    prefixes = [before[n].prefix if n in before else f"{names[n]}:" for n in places]
    if "" not in prefixes and 0 not in before:
        prefixes[0] = ""
    for prefix, times in Counter(prefixes).items():
        if times > 1:
            raise UsageError(
                f"The ids of a source that was once named {prefix[:-1]!r} still start with that. "
                "Give the new source of that name another."
            )
    taken = tuple(filter(None, prefixes))
    return [
        (
            Marks(names[n], prefixes[n], sources[n].split, () if prefixes[n] else taken),
            before.get(n),
        )
        for n in places
    ]


def _check_distinct(sources: list[Source]) -> None:
    unnamed = (s.path for s in sources if not s.name and isinstance(s.path, str | os.PathLike))
    for path, times in Counter(os.path.abspath(path_of(path)) for path in unnamed).items():
        if times > 1:
            raise UsageError(f"{os.path.basename(path)} is given twice as a source. {_NAME_THEM}")


def _names(sources: list[Source], given: list[str | None]) -> list[str]:
    """A source without a name gets the shortest ending of its path that no other has."""
    endings = {
        place: _endings(os.path.abspath(path_of(source.path)))
        if isinstance(source.path, str | os.PathLike)
        else [f"source{place + 1}"]
        for place, source in enumerate(sources)
        if given[place] is None
    }
    uses = Counter([*given, *(name for own in endings.values() for name in own)])
    names = [
        name or next((e for e in endings[place] if uses[e] == 1), endings[place][0])
        for place, name in enumerate(given)
    ]
    for name, times in Counter(names).items():
        if times > 1:
            raise UsageError(f"Two sources are named {name!r}. {_NAME_THEM}")
    return names


def _endings(path: str) -> list[str]:
    """For /a/list.csv: list, a/list, list.csv and a/list.csv."""
    text = label_name(path.encode(errors="backslashreplace").decode()).replace(":", "_")
    parts = [part for part in text.split("/") if part and not re.search(r"[*?]", part)] or ["root"]
    stem = parts if os.path.isdir(path) else [*parts[:-1], _SUFFIX.sub("", parts[-1])]
    endings = ("/".join(own[-n:]) for own in (stem, parts) for n in range(1, len(own) + 1))
    return list(dict.fromkeys(endings))
