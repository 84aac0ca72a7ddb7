"""`shardmill export`."""

from __future__ import annotations

import argparse
import json

from shardmill import api
from shardmill.model.box_formats import BOX_FORMATS, STORED_FORMAT
from shardmill.model.exports import EXPORT_FORMATS
from shardmill.model.text import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH DIR --format FORMAT [options] [-- BEAM_OPTIONS]"
    add = parser.add_argument
    add("path", metavar="PATH", help="a dataset or a version")
    add("folder", metavar="DIR", help="a new or empty folder")
    add("--format", required=True, choices=EXPORT_FORMATS)
    add("--split", metavar="NAME,...", help="export these splits alone")
    add(
        "--box-format",
        default=STORED_FORMAT,
        metavar="NAME",
        help=f"{', '.join(BOX_FORMATS)} (default: {STORED_FORMAT})",
    )
    add("--workers", metavar="N", help="processes on this machine (default: one for each core)")
    add("--quiet", action="store_true", help="print nothing but faults")


def run(args: argparse.Namespace) -> int:
    result = api.export(
        args.path,
        args.folder,
        args.format,
        split=args.split,
        box_format=args.box_format,
        workers=args.workers,
        quiet=args.quiet,
        beam_options=args.beam_options,
    )
    if args.json:
        print(json.dumps({"status": "ok", "error": None, **result.to_json()}))
    elif not args.quiet:
        splits = ", ".join(f"{name} {records:,}" for name, records in result.splits.items())
        files = count(sum(map(len, result.files.values())), "file")
        done = f"Exported and read back {count(result.records, 'record')} ({splits}) in {files}"
        print(printable(f"{done}: {result.path}"))
    return 0
