"""Finding out, before any work, that a mount lacks what OUTPUT needs, as a bucket's mount does."""

from __future__ import annotations

import errno
import os
import shutil
from pathlib import Path

from shardmill.model.errors import UsageError

UNSUPPORTED = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK}
# gcsfuse answers EMFILE for a folder with more files than it will move.
_NO_RENAME = UNSUPPORTED | {errno.EPERM, errno.EXDEV, errno.EMFILE}


def unfit_mount(folder: str, action: str, error: OSError) -> UsageError:
    return UsageError(
        f"The file system of {folder} cannot {action} ({error.strerror}), which OUTPUT needs. If "
        "it is a mounted bucket, give OUTPUT as gs://BUCKET/FOLDER or s3://BUCKET/FOLDER. "
        "Otherwise give a folder on another disk."
    )


def rename(old: str, new: str, output: str) -> None:
    try:
        os.rename(old, new)
    except OSError as error:
        if error.errno not in _NO_RENAME:
            raise
        what = "folder" if os.path.isdir(old) else "file"
        raise unfit_mount(output, f"rename a {what}", error) from None


def require_renames(trial: str) -> None:
    """Does what publishing will do, in the new folder `trial`, which it removes again."""
    folder = Path(trial, "folder")
    try:
        folder.mkdir(parents=True)
        (folder / "file").touch()
        for old in (folder / "file", folder):
            rename(str(old), f"{old}-renamed", os.path.dirname(trial))
    except FileNotFoundError:
        return  # The holder of the lock took it for what a killed build had left.
    finally:
        shutil.rmtree(trial, ignore_errors=True)
