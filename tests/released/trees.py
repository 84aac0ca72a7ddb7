"""Taking the release from git, and building with one tree of code through its public interface."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

RELEASE = "95ae1f7"
WORKING_TREE = Path(__file__).resolve().parents[2]

_BUILD_ARRAYS = """
import json, sys, numpy, shardmill
arrays = numpy.load(sys.argv[1])
source = arrays["images"], arrays["labels"]
print(json.dumps(shardmill.build(source, sys.argv[2], **json.loads(sys.argv[3])).to_json()))
"""


class CannotCompare(Exception):
    """Something that the comparison needs is absent, or a build crashed."""


def released_tree(cache):
    """Returns a folder in `cache` with the code of the release."""
    tree = cache / RELEASE
    if tree.is_dir():
        return tree
    command = ["git", "archive", RELEASE, "shardmill", "pipelines", "transforms"]
    try:
        archive = subprocess.run(command, cwd=WORKING_TREE, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise CannotCompare(
            f"git cannot give the commit {RELEASE}. Run this in a clone with the whole history."
        ) from None
    cache.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=cache) as scratch,
        tarfile.open(fileobj=io.BytesIO(archive)) as tar,
    ):
        tar.extractall(Path(scratch, "tree"), filter="data")
        Path(scratch, "tree").rename(tree)
    compileall.compile_dir(tree, quiet=1)
    return tree


def build_with(tree, folder, source, options):
    """Builds `folder/dataset` in a new process, and returns the result, also of a refused build."""
    name = str(source.relative_to(folder) if source.is_relative_to(folder) else source)
    if source.suffix == ".npz":
        arguments = ["-c", _BUILD_ARRAYS, name, "dataset", json.dumps(options)]
    else:
        flags = [
            f"--{option.replace('_', '-')}" + ("" if value is True else f"={value}")
            for option, value in options.items()
        ]
        arguments = ["-m", "shardmill", "build", name, "dataset", "--json", *flags]
    offline = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | offline | {"PYTHONPATH": str(tree)},
        capture_output=True,
        text=True,
    )
    if "Traceback" in process.stderr or not process.stdout.startswith("{"):
        raise CannotCompare(f"The build with {tree} crashed:\n{process.stderr[-4000:]}")
    return json.loads(process.stdout) | {"exit_code": process.returncode}
