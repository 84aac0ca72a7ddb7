"""The lines of a build's summary on copies and poor images."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from shardmill.model.text import count
from shardmill.versions import layout

if TYPE_CHECKING:
    from shardmill.versions.metadata import Metadata


def health_facts(metadata: Metadata, folder: str) -> Iterator[tuple[str, str]]:
    """Yields a title and its text for each kind that was found."""
    copies, where = metadata.duplicates, f"see {folder}/{layout.DUPLICATES}"
    similar = copies.get("similar", 0)
    if groups := copies.get("groups", 0) - similar:
        leaks = count(copies["leaks"], "image leaks", "images leak")
        yield "duplicates", f"{count(groups, 'group')}, {leaks} between splits: {where}"
    if similar:
        leaks = count(copies["similar_leaks"], "image leaks", "images leak")
        yield "similar", f"{count(similar, 'group')}, {leaks} between splits: {where}"
    if metadata.quality.get("images"):
        issues = (f"{n:,} {name}" for name, n in metadata.quality.items() if n and name != "images")
        yield "quality", f"{', '.join(issues)}: see {folder}/{layout.QUALITY}"
