"""The tf.Transform stage, as the build sees it.

Importing tensorflow-transform turns `tf.keras` into Keras 2 for a whole process, so everything
that needs it runs in a process of its own.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import platform
from contextlib import closing
from pathlib import Path
from typing import Any

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.model.splits import TRAIN
from shardmill.options import TransformOptions
from shardmill.pipelines.tf_transform.request import FITTED, FitRequest
from shardmill.processes.pool import Pool, ProcessDied
from shardmill.storage import locate
from shardmill.storage.scratch import scratch_folder
from shardmill.user_code.file import UserFunction
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

# Raised when the default function or the form of the saved graph changes, so that builds refit.
_RECIPE = 2
# For a call of the user's that holds the interpreter's lock, and so keeps the process silent.
_PATIENCE_SECONDS = 3600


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
        with scratch_folder() as scratch:
            _ask_process(FitRequest(function, metadata), scratch)


def fit_preprocessing(options: TransformOptions, version: Version) -> dict[str, Any]:
    """Fits on the train split and saves the graph in the version. Returns `Metadata.transform`."""
    if not any(shard.records for shard in version.metadata.shards_of(TRAIN)):
        raise UsageError(
            "Preprocessing is fitted on the train split, and this dataset has none. "
            "Name a split `train`, or drop --transform and --preprocessing-fn."
        )
    made_from = fingerprint(options)
    with scratch_folder() as scratch:
        request = FitRequest(_user_function(options), version.metadata, version)
        described: dict[str, Any] = _ask_process(request, scratch)
        fitted, target = locate(scratch) / FITTED, version.folder / layout.TRANSFORM
        target.delete_tree()  # what an interrupted build left
        for name, _ in fitted.walk():
            (fitted / name).copy_to(target / name)
    return {**described, "fingerprint": made_from}


def _user_function(options: TransformOptions) -> UserFunction | None:
    given = options.preprocessing_fn
    return UserFunction.find("--preprocessing-fn", given) if given else None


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


def _ask_process(request: FitRequest, scratch: str) -> Any:
    environment = {
        "TMPDIR": scratch,
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_USE_LEGACY_KERAS": "1",
        "CUDA_VISIBLE_DEVICES": "-1",
    }
    if request.version is None or request.version.folder.is_local:
        # Only an object store has reason to ask the machine for credentials.
        environment.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
    try:
        with closing(Pool(1, __name__, environment)) as pool:
            return pool.submit(_answer, request, scratch, patience=_PATIENCE_SECONDS).result()
    except ProcessDied as died:
        if died.status >= 0:
            raise RuntimeError(f"The tf.Transform process ended with {died}") from None
        raise EnvironmentFailure(
            f"The tf.Transform process was ended by signal {-died.status}, which usually means "
            "that memory ran out. Run the same command again to resume."
        ) from None
    except OSError as error:
        raise EnvironmentFailure(f"The tf.Transform stage failed: {error}.") from None


def _answer(request: FitRequest, scratch: str) -> Any:
    try:
        from shardmill.pipelines.tf_transform.fit import answer
    except ImportError as error:
        raise EnvironmentFailure(
            f"tensorflow-transform is installed but cannot be imported ({error}). "
            "Install Shardmill again, in an environment of its own."
        ) from None
    return answer(request, Path(scratch))
