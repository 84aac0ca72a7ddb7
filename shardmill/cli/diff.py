"""`shardmill diff`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shardmill import api
from shardmill.model.text import printable

if TYPE_CHECKING:
    from shardmill.versions.diff import Diff

_MOST_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a version, such as dataset/v0001")
    parser.add_argument("new", metavar="NEW", help="another, or a dataset for its newest")


def run(args: argparse.Namespace) -> int:
    diff = api.diff(args.old, args.new)
    if args.json:
        print(json.dumps({"status": "ok", "error": None, **diff.to_json()}))
    else:
        print(printable("\n".join(_lines(diff))))
    return 0


def _lines(diff: Diff) -> Iterator[str]:
    yield f"{diff.old} -> {diff.new}"
    for kind, ids in diff.ids.items():
        total = getattr(diff, kind)
        yield f"{kind:<11}{total:,}"
        yield from _some(ids, total)
    if renamed := diff.renamed_and_relabelled:
        yield f"renamed    {renamed:,} with other labels than the same image had before"
    yield f"classes    {len(diff.class_counts):,} changed; the balance shifted by {diff.drift:.1%}"
    largest_first = sorted(diff.class_counts.items(), key=lambda c: -abs(c[1]["new"] - c[1]["old"]))
    counts = [f"{name}: {n['old']:,} -> {n['new']:,}" for name, n in largest_first]
    yield from _some(counts, len(counts))
    for title, values in (("pixel mean", diff.pixel_mean), ("pixel std", diff.pixel_std)):
        old, new = (" ".join(f"{v:.1f}" for v in values[side] or ()) or "none" for side in values)
        yield f"{title:<11}{old} -> {new}"


def _some(lines: list[str], total: int) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
    if total > _MOST_SHOWN:
        yield f"  and {total - _MOST_SHOWN:,} more"
