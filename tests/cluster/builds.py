"""What the tests of whole builds share."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from shardmill.storage import locate

OPTIONS = {"size": 96, "shards": 8, "quiet": True}
FLAGS = ["--size=96", "--shards=8", "--json"]
BIN = Path(sys.executable).parent


def shard_hashes(version):
    folder = locate(version)
    return {
        child.name: hashlib.sha256((folder / child.name).read_bytes()).hexdigest()
        for child in folder.children()
        if ".tfrecord" in child.name
    }


def files_in(folder):
    return sorted(name for name, _ in locate(folder).walk())


def leftovers(output):
    """Returns what a finished build should not have left."""
    return [
        name
        for name in files_in(output)
        if name != ".shardmill/lock"
        and not name.startswith(".shardmill/history/")
        and (name.startswith(".") or name.endswith((".tmp", ".staged")))
    ]


def upload(folder, target, every=1):
    """Copies every Nth photo of a folder of classes, and returns their relative paths."""
    names = [file.relative_to(folder).as_posix() for file in sorted(folder.glob("*/*"))[::every]]
    for name in names:
        locate(folder / name).copy_to(target / name)
    return names


def start(*arguments, prefix=()):
    command = [*prefix, BIN / "shardmill", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, process_group=0, **pipes)


def finish(process):
    """Returns the exit code, the JSON object and the messages of a command."""
    try:
        stdout, stderr = process.communicate(timeout=200)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return process.returncode, json.loads(stdout), stderr
