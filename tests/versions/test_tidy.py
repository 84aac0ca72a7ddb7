"""What follows a publish."""

import errno
import os

import pytest

from shardmill.model.progress import Reporter
from shardmill.records.features import make_schema
from shardmill.storage import locate
from shardmill.versions.output import Output
from shardmill.versions.tidy import tidy
from tests.loading.handmade import write_version


@pytest.mark.parametrize("code", [errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_disk_without_links_is_tidied_all_the_same(tmp_path, monkeypatch, code):
    def refuse(*paths):
        raise OSError(code, os.strerror(code))

    for name in ("v0001", "v0002"):
        write_version(tmp_path, make_schema(image=False), {"train": [[{}]]}, version=name)
    monkeypatch.setattr(os, "symlink", refuse)
    output = Output(locate(tmp_path))
    with output.locked() as lease:
        tidy(output, lease, 1, Reporter(quiet=True))
    assert sorted(os.listdir(tmp_path)) == [".shardmill", "v0002"]
