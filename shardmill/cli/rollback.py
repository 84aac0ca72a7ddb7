"""`shardmill rollback`."""

from __future__ import annotations

import argparse
import json

from shardmill import history_api
from shardmill.cli.history import rows_changed
from shardmill.model.text import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OUTPUT VERSION [options] [-- BEAM_OPTIONS]"
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="a dataset")
    add("version", metavar="VERSION", help="the version to go back to, such as v0002")
    add("--workers", metavar="N", help="processes on this machine (default: one for each core)")
    add("--quiet", action="store_true", help="print nothing but warnings and errors")


def run(args: argparse.Namespace) -> int:
    result = history_api.rollback(
        args.output,
        args.version,
        workers=args.workers,
        quiet=args.quiet,
        beam_options=args.beam_options,
    )
    if args.json:
        print(json.dumps({"error": None, **result.to_json()}))
    elif not (args.quiet or result.published):
        print(f"The newest version, {result.version}, has that content. Nothing was published.")
    elif not args.quiet:
        held = f"the {count(result.written, 'record')} of {result.restored_from}"
        print(printable(f"Published {held} as {result.version}: {result.path}"))
        if changes := result.changes:
            print(f"Since {changes['since']}: {rows_changed(changes)}.")
        print("The next build goes by its source again, so correct that first.")
    return 0
