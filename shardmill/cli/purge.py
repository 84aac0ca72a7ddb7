"""`shardmill purge`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from shardmill import history_api
from shardmill.model.errors import UsageError
from shardmill.model.history import PurgeResult
from shardmill.model.text import count, listing, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OUTPUT (--ids FILE | --where CONDITION) [options] [-- BEAM_OPTIONS]"
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="a dataset")
    add("--ids", metavar="FILE", action="append", help="the rows to remove: an id on each line")
    add("--where", metavar="CONDITION", action="append", help="or a condition: \"person == 'A'\"")
    add("--yes", action="store_true", help="remove them for good; without it, only show them")
    add("--workers", metavar="N", help="processes on this machine (default: one for each core)")
    add("--quiet", action="store_true", help="with --yes, print nothing but warnings and errors")


def run(args: argparse.Namespace) -> int:
    if len(args.ids or ()) > 1 or len(args.where or ()) > 1:
        raise UsageError("Give one --ids or one --where. Join the files, or the conditions.")
    result = history_api.purge(
        args.output,
        ids=args.ids and args.ids[0],
        where=args.where and args.where[0],
        yes=args.yes,
        workers=args.workers,
        quiet=args.quiet,
        beam_options=args.beam_options,
    )
    if args.json:
        print(json.dumps({"error": None, **result.to_json()}))
    elif not (args.quiet and args.yes):
        print(printable("\n".join(_lines(result))))
    return 0


def _lines(result: PurgeResult) -> Iterator[str]:
    if result.status == "unchanged":
        yield "There is nothing left to purge."
        return
    is_done, rows = result.status == "ok", count(result.rows, "row")
    if is_done:
        yield f"Purged {rows} from {result.path}"
    else:
        named = listing(map(repr, result.ids), 10, result.rows)
        yield f"This would purge {rows} from {result.path}" + (f": {named}" if named else "")
    yield from (f"  {name}: {count(n, 'record')}" for name, n in result.versions.items())
    yield from (
        f"  {folder}: all of it, as it is no published version" for folder in result.removed
    )
    if not is_done:
        yield "Nothing was changed. Pass --yes to purge, which cannot be undone."
