"""Parsing the command line, and turning every ending into a message and an exit code."""

from __future__ import annotations

import argparse
import gc
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from shardmill.cli import build, diff, export, history, inspect, purge, rollback, validate
from shardmill.model.errors import ShardmillError, UsageError, explained_os_errors
from shardmill.model.release import VERSION
from shardmill.model.results import BuildResult
from shardmill.model.text import did_you_mean, printable
from shardmill.options.declare import flag
from shardmill.processes.own_process import claim_process

_COMMANDS = {
    "build": (build, "turn labelled images into a new version of a dataset"),
    "validate": (validate, "read every record of a dataset, or of any TFRecord files"),
    "inspect": (inspect, "show, draw or export what a dataset or TFRecord files hold"),
    "export": (export, "write a dataset as Parquet, WebDataset or ArrayRecord"),
    "diff": (diff, "show what changed between two versions"),
    "history": (history, "list a dataset's versions, and what changed in each"),
    "rollback": (rollback, "publish an earlier version's content as the next version"),
    "purge": (purge, "remove rows from every version, for good"),
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds like Ctrl-C."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="shardmill", description="Labelled images in, verified TFRecords out.")
    parser.add_argument("--version", action="version", version=f"shardmill {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (module, summary) in _COMMANDS.items():
        # No abbreviations: an option added later must not change what a script means.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    beam_options: list[str] = []
    if arguments[:1] in (["build"], ["export"], ["rollback"], ["purge"]) and "--" in arguments:
        cut = arguments.index("--")
        arguments, beam_options = arguments[:cut], arguments[cut + 1 :]
    args, unknown = parser.parse_known_args(arguments or ["--help"])
    if unknown:
        known = map(flag, [*vars(args), *(build.option_names() if args.command == "build" else ())])
        suggestion = did_you_mean(unknown[0].partition("=")[0], known)
        raise UsageError(
            f"`shardmill {args.command}` does not take {unknown[0]!r}.{suggestion} "
            f"See `shardmill {args.command} --help`."
        )
    args.beam_options = beam_options
    return args


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    result = None
    args = argparse.Namespace(json="--json" in arguments)
    try:
        args = _parse(arguments)
        with explained_os_errors():
            code: int = _COMMANDS[args.command][0].run(args)
            sys.stdout.flush()
        return code
    except BrokenPipeError:  # as from `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except ShardmillError as error:
        code, status, message, result = error.exit_code, "failed", str(error), error.result
    except KeyboardInterrupt as interrupt:
        code = 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
        status, message = "interrupted", "Interrupted."
        if arguments[:1] == ["build"]:
            message += " The same command resumes the build."
        elif arguments[:1] == ["purge"] and "--yes" in arguments:
            message += " The same command finishes the purge."
    except Exception as error:  # noqa: BLE001 - shown in full, with an exit code of its own
        print(printable(traceback.format_exc()), file=sys.stderr)
        code, status = ShardmillError.exit_code, "failed"
        message = f"This is a bug in Shardmill; please report it. {type(error).__name__}: {error}"
    print(printable(message if status == "interrupted" else f"Error: {message}"), file=sys.stderr)
    if args.json:
        counts = (result or BuildResult()).to_json() if arguments[0] == "build" else {}
        print(json.dumps(counts | {"status": status, "error": message}))
    return code


def run() -> NoReturn:
    """The entry point of the installed command."""

    def terminate(*_: object) -> NoReturn:
        raise _Terminated

    signal.signal(signal.SIGTERM, terminate)
    warnings = logging.StreamHandler()
    logging.getLogger("shardmill.storage").addHandler(warnings)
    claim_process()
    code = main()
    gc.freeze()  # or the exit spends half a second collecting Beam's modules
    sys.exit(code)
