"""A version's lists and its metadata, without the purged rows."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

from shardmill.model.rejections import Reason
from shardmill.model.summaries import Summary
from shardmill.processes.workers import with_progress
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.ledger import as_line
from shardmill.versions.metadata import Metadata
from shardmill.versions.purged_ids import PurgedIds

Line = dict[str, Any]

_NO_ROW = 0  # a record does not know its place in the source


def hidden_in_metadata(metadata: Metadata, purged: PurgedIds) -> Metadata:
    """Hides the ids wherever `dataset.json` holds free text."""

    def hidden(values: dict[str, Any], key: str) -> dict[str, Any]:
        text = values.get(key)
        return values | {key: purged.hidden_in(text)} if isinstance(text, str) else values

    # In a condition that is not about ids, the 18 of `age >= 18` is not the row of that id.
    is_about_ids = re.search(r"\bid\b|['\"]", str(metadata.options.get("where")))

    return replace(
        metadata,
        warnings=list(map(purged.hidden_in, metadata.warnings)),
        options=hidden(metadata.options, "where") if is_about_ids else metadata.options,
        source=hidden(metadata.source, "reading"),
    )


def sound_lines(file: Location, *keys: str) -> Iterator[Line]:
    """Streams the lines that have these keys. A damaged one could hold any id, and is left out."""
    with suppress(FileNotFoundError), file.open() as stream:
        for text in with_progress(stream):
            try:
                line = json.loads(text)
            except ValueError:
                continue
            if isinstance(line, dict) and line.keys() >= set(keys):
                yield line


@dataclass
class Recount(Summary):
    """What to add to each of these counts of `dataset.json`."""

    rejections: Counter[str] = field(default_factory=Counter)
    annotation_problems: Counter[str] = field(default_factory=Counter)
    duplicates: Counter[str] = field(default_factory=Counter)
    quality: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Lists:
    """The lists of the version in `folder`, which has lost the records with the ids `removed`."""

    folder: Location
    target: Location
    purged: PurgedIds
    removed: list[str]
    dedupe: str


def purge_lists(lists: Lists) -> Recount:
    """Writes each list again."""
    recount = Recount()
    writers: dict[str, Callable[[Lists, Recount], Iterable[Line]]] = {
        layout.REJECTS: _rejects,
        layout.PROBLEMS: _problems,
        layout.DUPLICATES: _duplicates,
        layout.QUALITY: _quality,
    }
    for name, lines in writers.items():
        if name == layout.REJECTS or (lists.folder / name).is_file():
            with (lists.target / name).writing() as path, open(path, "w", encoding="ascii") as text:
                text.writelines(json.dumps(line) + "\n" for line in lines(lists, recount))
    return recount


def _rejects(lists: Lists, recount: Recount) -> Iterator[Line]:
    """Every row stays accounted for, under a name that does not tell which it was."""
    purged = lists.purged
    for row_id in sorted(lists.removed):
        recount.rejections[Reason.EXCLUDED] += 1
        yield as_line(purged.rejection(row_id, _NO_ROW))
    for line in sound_lines(lists.folder / layout.REJECTS, "id", "row", "reason", "detail"):
        if line["id"] in purged:
            recount.rejections[line["reason"]] -= 1
            recount.rejections[Reason.EXCLUDED] += 1
            yield as_line(purged.rejection(line["id"], line["row"]))
        else:
            yield line | {"detail": purged.hidden_in(line["detail"])}


def _problems(lists: Lists, recount: Recount) -> Iterator[Line]:
    for line in sound_lines(lists.folder / layout.PROBLEMS, "id", "problem", "detail"):
        if line["id"] in lists.purged:
            recount.annotation_problems[line["problem"]] -= 1
        else:
            yield line | {"detail": lists.purged.hidden_in(line["detail"])}


def _quality(lists: Lists, recount: Recount) -> Iterator[Line]:
    images = set()
    for line in sound_lines(lists.folder / layout.QUALITY, "id", "issue", "score"):
        if line["id"] in lists.purged:
            images.add(line["id"])
            recount.quality[line["issue"]] -= 1
        else:
            yield line
    recount.quality["images"] -= len(images)


def _duplicates(lists: Lists, recount: Recount) -> Iterator[Line]:
    touched: list[tuple[Line, Line | None]] = []
    identical: set[str] = set()  # a near group follows the exact groups within it
    keys = "kind", "ids", "splits", "labels", "dropped", "label_conflict"
    for line in sound_lines(lists.folder / layout.DUPLICATES, *keys):
        left: Line | None = line
        if not all(stays := [row_id not in lists.purged for row_id in line["ids"]]):
            left = _smaller_group(line, stays)
            if left and left["kind"] == "near" and set(left["ids"]) <= identical:
                left = None
            touched.append((line, left))
        if left:
            identical = set(left["ids"]) if left["kind"] == "exact" else set()
            yield left
    in_near = set(chain(*(line["ids"] for line, _ in touched if line["kind"] == "near")))
    for line, left in touched:
        is_inner = line["kind"] == "exact" and line["ids"][0] in in_near
        has_leaks = not is_inner and lists.dedupe not in ("near", "similar")
        recount.duplicates.subtract(_counts(line, has_leaks=has_leaks))
        recount.duplicates.update(_counts(left, has_leaks=has_leaks) if left else {})


def _smaller_group(line: Line, stays: list[bool]) -> Line | None:
    """The others of a similar group are like its first, and not like each other."""
    if sum(stays) < 2 or (line["kind"] == "similar" and not stays[0]):
        return None
    columns = (key for key in ("ids", "splits", "labels", "scores") if key in line)
    left = line | {key: list(compress(line[key], stays)) for key in columns}
    ids = set(left["ids"])
    left["dropped"] = [row_id for row_id in line["dropped"] if row_id in ids]
    left["crosses_splits"] = len(set(left["splits"])) > 1
    left["label_conflict"] = len(set(map(tuple, left["labels"])) - {()}) > 1
    return left | {"score": left["scores"][1]} if "scores" in left else left


def _counts(line: Line, *, has_leaks: bool) -> dict[str, int]:
    counts = {"groups": 1, line["kind"]: 1, "label_conflicts": int(line["label_conflict"])}
    dropped = set(line["dropped"])
    splits = list(compress(line["splits"], (row_id not in dropped for row_id in line["ids"])))
    if line["kind"] == "similar":
        counts["similar_leaks"] = int(line["ids"][0] not in dropped and len(set(splits)) > 1)
    elif has_leaks and splits:
        counts["leaks"] = len(splits) - splits.count(splits[-1])
    return counts
