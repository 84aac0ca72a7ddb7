"""`shardmill build`."""

from __future__ import annotations

import argparse
import json
from typing import Any

from shardmill import api
from shardmill.cli.job import read_job
from shardmill.cli.summary import summary
from shardmill.model.errors import UsageError
from shardmill.model.text import printable
from shardmill.options import BuildOptions
from shardmill.options.declare import flag, switch
from shardmill.options.several import Source

# A flag for one of these replaces whichever of them the job file gives.
_ALTERNATIVES = ({"size"}, {"width", "height"}), ({"shards"}, {"shard_mb"})


class _Sources(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        namespace.source = values[0] if len(values) == 1 else [Source(path) for path in values]


def option_names() -> list[str]:
    return list(BuildOptions.declarations())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s SOURCE [SOURCE ...] OUTPUT [options] [-- BEAM_OPTIONS]\n"
        "       %(prog)s --job FILE.toml"
    )
    # Not two optional positionals, which argparse cannot take on both sides of an option.
    text = "a folder, manifest or glob; several are merged"
    sources = parser.add_argument("source", nargs="+", metavar="SOURCE", help=text, action=_Sources)
    output = parser.add_argument("output", metavar="OUTPUT", help="the dataset's folder")
    sources.required = output.required = False
    parser.add_argument("--job", metavar="FILE.toml", help="read options from it; flags override")
    for group in BuildOptions.groups().values():
        section = parser.add_argument_group(group.title)
        for name, declared in group.declarations().items():
            how: dict[str, Any] = {"default": argparse.SUPPRESS, "dest": name}
            if declared.parse is switch:
                section.add_argument(flag(name), action="store_true", help=declared.help, **how)
                if not name.startswith("no_"):  # to turn off what a job file turns on
                    off = flag(f"no_{name}")
                    section.add_argument(off, action="store_false", help=argparse.SUPPRESS, **how)
            else:
                how |= {"metavar": declared.metavar, "help": declared.help.replace("%", "%%")}
                section.add_argument(
                    flag(name), action="append" if declared.repeatable else "store", **how
                )


def run(args: argparse.Namespace) -> int:
    flags = {name: value for name, value in vars(args).items() if name in option_names()}
    flags |= {
        name: getattr(args, name)
        for name in ("source", "output", "beam_options")
        if getattr(args, name)
    }
    values = read_job(args.job) if args.job else {}
    for one, other in _ALTERNATIVES:
        for given, replaced in ((one, other), (other, one)):
            if given & flags.keys():
                values = {name: value for name, value in values.items() if name not in replaced}
    values |= flags
    args.json = values.pop("json", False) or args.json
    if "source" not in values or "output" not in values:
        raise UsageError("Give SOURCE and OUTPUT, as in `shardmill build photos/ dataset/`.")
    result = api.build(**values)
    if args.json:
        print(json.dumps(result.to_json()))
    elif not values.get("quiet") or result.estimate:
        print(printable(summary(result, values["output"])))
    return 0
