"""Runs the manual's commands: `shardmill` in this process, which saves seconds on each."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import shardmill
from shardmill.cli.main import main


def words(command):
    """Returns the words that bash makes of a command, without running it."""
    printed = subprocess.check_output(["bash", "-ec", f"printf '%s\\0' {command}"], text=True)
    return printed.split("\0")[:-1]


def in_new_process(*command, folder=None):
    """Returns what it prints."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, command[-1] + done.stderr
    return done.stdout


def enter(command, exit_code=0):
    """Returns all that a `shardmill` command prints."""
    program, *arguments = words(command)
    assert program == "shardmill"
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        code = main(arguments)
    assert code == exit_code, f"{command}\n{printed.getvalue()}"
    return printed.getvalue()


def enter_all(block):
    return [enter(command) for command in block.commands()]


def build_each(commands):
    """Runs builds that are alternatives, each into a new OUTPUT. Returns the datasets."""
    built = []
    for command in commands:
        enter(command)
        output = Path(words(command)[3])
        built.append(shardmill.open(output.rename(f"built-{len(os.listdir())}")))
    return built
