"""The tf.Transform stage, as the build sees it.

Importing tensorflow-transform turns `tf.keras` into Keras 2 for a whole process, so everything
that needs it runs in another process: `child`.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import os
import pickle
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import shardmill
from shardmill.model.errors import EnvironmentFailure, ShardmillError, UsageError
from shardmill.model.splits import TRAIN
from shardmill.model.text import printable
from shardmill.options import TransformOptions
from shardmill.pipelines.tf_transform.request import ANSWER, FITTED, REQUEST, Request, UserFunction
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

# Raised when the default function or the form of the saved graph changes, so that builds refit.
_RECIPE = 1

_CHILD = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from shardmill.pipelines.tf_transform.child import main; main(sys.argv[2])"
)


def fingerprint(options: TransformOptions) -> str:
    """Returns a digest that changes when the preprocessing does. Runs none of the user's code.

    Raises `UsageError` for a function that cannot be found, or a platform without the library.
    """
    function = _user_function(options)
    digest = hashlib.sha256(f"{_RECIPE} {_library_version()}".encode())
    if function:
        digest.update(function.digest())
    return digest.hexdigest()


def check_preprocessing(options: TransformOptions, metadata: Metadata) -> None:
    """Traces the user's function on the planned features. Raises `UsageError` with its line."""
    if function := _user_function(options):
        with tempfile.TemporaryDirectory(prefix="shardmill-transform-") as scratch:
            _ask_child(Request(function, metadata), Path(scratch))


def fit_preprocessing(options: TransformOptions, version: Version) -> dict[str, Any]:
    """Fits on the train split and saves the graph in the version. Returns `Metadata.transform`."""
    if not any(shard.records for shard in version.metadata.shards_of(TRAIN)):
        raise UsageError(
            "Preprocessing is fitted on the train split, and this dataset has none. "
            "Name a split `train`, or drop --transform and --preprocessing-fn."
        )
    made_from = fingerprint(options)
    with tempfile.TemporaryDirectory(prefix="shardmill-transform-") as scratch:
        request = Request(_user_function(options), version.metadata, version)
        described: dict[str, Any] = _ask_child(request, Path(scratch))
        fitted, target = Path(scratch, FITTED), version.folder / layout.TRANSFORM
        target.delete_tree()  # what an interrupted build left
        for file in sorted(fitted.rglob("*")):
            if file.is_file():
                (target / file.relative_to(fitted).as_posix()).write_bytes(file.read_bytes())
    return {**described, "fingerprint": made_from}


def _user_function(options: TransformOptions) -> UserFunction | None:
    return UserFunction.find(options.preprocessing_fn) if options.preprocessing_fn else None


def _library_version() -> str:
    try:
        return importlib.metadata.version("tensorflow-transform")
    except importlib.metadata.PackageNotFoundError:
        raise UsageError(
            "--transform and --preprocessing-fn need tensorflow-transform, which is not installed. "
            "It has wheels for Linux on x86-64 and macOS on Apple silicon only; this is "
            f"{platform.system()} on {platform.machine()}. Install it where it has one, or build "
            "without them and standardize pixels with shardmill.load(..., normalize='dataset')."
        ) from None


def _environment(request: Request, scratch: Path) -> dict[str, str]:
    environment = dict(
        os.environ,
        TMPDIR=str(scratch),
        TF_CPP_MIN_LOG_LEVEL="3",
        TF_USE_LEGACY_KERAS="1",
        CUDA_VISIBLE_DEVICES="-1",
    )
    if request.version is None or request.version.folder.is_local:
        # Only a cloud store has reason to ask the machine for credentials.
        environment.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
    return environment


def _ask_child(request: Request, scratch: Path) -> Any:
    """Returns the child's answer, or raises the error that it answered with."""
    (scratch / REQUEST).write_bytes(pickle.dumps(request))
    home = str(Path(shardmill.__file__).parents[1])
    with (
        open(scratch / "log", "w+", encoding="utf-8", errors="replace") as log,
        # Nothing is written to its input: the child ends when that pipe closes with this process.
        subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, home, str(scratch)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=_environment(request, scratch),
        ) as child,
    ):
        try:
            code = child.wait()
        except BaseException:
            child.kill()
            child.wait()
            raise
        log.seek(0)
        last_words = printable(log.read()[-4000:].strip())
    if code == 0 and (scratch / ANSWER).is_file():
        answer = pickle.loads((scratch / ANSWER).read_bytes())
        if isinstance(answer, ShardmillError):
            raise answer
        return answer
    if code < 0:
        raise EnvironmentFailure(
            f"The tf.Transform process was ended by signal {-code}, which usually means that "
            "memory ran out. Run the same command again to resume."
        )
    raise RuntimeError(f"The tf.Transform process exited with {code}:\n{last_words}")
