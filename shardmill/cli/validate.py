"""`shardmill validate`."""

from __future__ import annotations

import argparse
import json
import sys

from shardmill import api
from shardmill.model.errors import DataError
from shardmill.model.text import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="+", metavar="PATH", help="a dataset, a version or TFRecord files"
    )
    parser.add_argument("--shape", metavar="H,W,C", help="of raw pixels, where records lack it")
    parser.add_argument("--quiet", action="store_true", help="print nothing but faults")


def run(args: argparse.Namespace) -> int:
    result = api.validate(args.path, shape=args.shape, quiet=args.quiet)
    for note in result.notes:
        print(printable(f"Warning: {note}"), file=sys.stderr)
    error = None
    if not result.ok:
        faults = "".join(f"\n  {finding}" for finding in result.findings)
        error = f"{result.path} is not valid:{faults}\nRestore these files, or build again."
        print(printable(f"Error: {error}"), file=sys.stderr)
    if args.json:
        print(
            json.dumps({"status": "failed" if error else "ok", "error": error, **result.to_json()})
        )
    elif result.ok and not args.quiet:
        held = f"{count(result.records, 'record')} in {count(result.shards, 'shard')}"
        print(printable(f"{result.path} is valid: {held}."))
    return 0 if result.ok else DataError.exit_code
