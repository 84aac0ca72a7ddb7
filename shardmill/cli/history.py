"""`shardmill history`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from shardmill import history_api
from shardmill.model.history import VersionSummary
from shardmill.model.text import byte_size, count, listing, printable
from shardmill.options.declare import flag

_TITLES = ("version", "created (UTC)", "records", "rejected", "size", "changes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT", help="a dataset")
    parser.add_argument(
        "--no-lock",
        action="store_true",
        help="list them while a build runs, or on a read-only disk",
    )


def run(args: argparse.Namespace) -> int:
    history = history_api.history(args.output, lock=not args.no_lock)
    if args.json:
        print(json.dumps({"status": "ok", "error": None, **history.to_json()}))
    elif not history.versions:
        print(printable(f"{history.path} has no version."))
    else:
        rows = [_TITLES, *map(_cells, history.versions)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (f"{c:{side}{n}}" for c, side, n in zip(row, "<<>>><", widths, strict=True))
            print(printable("  ".join(cells).rstrip()))
    return 0


def _cells(version: VersionSummary) -> tuple[str, ...]:
    if version.error:
        return version.version, "", "", "", "", "damaged"
    counts = f"{version.written:,}", f"{version.rejected:,}", byte_size(version.bytes)
    changes = "; ".join(_changes(version)).replace("\n", "\\n")
    return version.version, version.created[:16].replace("T", " "), *counts, changes


def rows_changed(changes: dict[str, object]) -> str:
    counts = ((kind, n) for kind, n in changes.items() if isinstance(n, int) and n)
    return ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in counts) or "the same rows"


def _changes(version: VersionSummary) -> Iterator[str]:
    if version.restored_from:
        yield f"rollback to {version.restored_from}"
    if version.changes:
        yield rows_changed(version.changes)
        if classes := version.changes.get("classes_added"):
            yield f"new classes: {listing(classes, 4)}"
    for name, values in version.options_changed.items():
        old, new = (_shown(values[side]) for side in ("old", "new"))
        yield f"{'SOURCE' if name == 'source' else flag(name)} {old} -> {new}"
    if version.purged:
        yield f"purged of {count(version.purged['rows'], 'row')}"


def _shown(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        value = ",".join(map(str, value)) or None
    if isinstance(value, bool):
        return "on" if value else "off"
    text = "none" if value is None else str(value)
    return text if len(text) <= 60 else f"{text[:28]}...{text[-29:]}"
