"""The process in which tensorflow-transform is imported. `stage` starts it."""

from __future__ import annotations

import os
import pickle
import shutil
import threading
import traceback
from pathlib import Path
from typing import Any

from shardmill.model.errors import EnvironmentFailure, ShardmillError
from shardmill.pipelines.tf_transform.request import ANSWER, REQUEST


def main(folder: str) -> None:
    """Answers the request in `folder` with a result or a `ShardmillError`. A bug exits with 1."""
    scratch = Path(folder)
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()
    code = 0
    try:
        (scratch / ANSWER).write_bytes(pickle.dumps(_answer(scratch)))
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        code = 1
    # Unloading TensorFlow takes a second, and a thread of the user's could keep us for ever.
    os._exit(code)


def _answer(scratch: Path) -> Any:
    try:
        from shardmill.pipelines.tf_transform.fit import answer
    except ImportError as error:
        return EnvironmentFailure(
            f"tensorflow-transform is installed but cannot be imported ({error}). "
            "Install Shardmill again, in an environment of its own."
        )
    try:
        return answer(pickle.loads((scratch / REQUEST).read_bytes()), scratch)
    except ShardmillError as error:
        return error
    except OSError as error:
        return EnvironmentFailure(f"The tf.Transform stage failed: {error}.")


def _end_with_parent(scratch: Path) -> None:
    """Standard input closes when the parent ends, however it ends."""
    while os.read(0, 1):
        pass
    # Moved first, so that the other threads cannot go on writing into it.
    doomed = scratch.with_name(scratch.name + "-ended")
    try:
        scratch.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(1)
