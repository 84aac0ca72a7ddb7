"""OUTPUT on a mount that answers as the documentation of gcsfuse and Mountpoint says."""

import errno
import fcntl
import os

import pytest

from shardmill import UsageError
from tests.support import build, class_folders


@pytest.mark.parametrize(
    ("module", "call", "refuses", "code", "lacks"),
    [
        (os, "rename", os.path.isdir, errno.EMFILE, "rename a folder"),
        (os, "rename", os.path.isdir, errno.ENOTSUP, "rename a folder"),
        (os, "rename", os.path.exists, errno.ENOSYS, "rename a file"),
        (fcntl, "flock", bool, errno.ENOLCK, "lock a file"),
    ],
)
def test_it_is_refused_before_any_work(tmp_path, monkeypatch, module, call, refuses, code, lacks):
    source, output, real = (
        class_folders(tmp_path / "in", 1),
        tmp_path / "out",
        getattr(module, call),
    )

    def as_mounted(first, second):
        if refuses(first):
            raise OSError(code, os.strerror(code))
        real(first, second)

    output.mkdir()
    monkeypatch.setattr(module, call, as_mounted)
    with pytest.raises(UsageError, match=f"cannot {lacks} .* gs://BUCKET/FOLDER or s3://"):
        build(source, output)
    assert {path.name for path in output.rglob("*")} <= {".shardmill", "lock"}
