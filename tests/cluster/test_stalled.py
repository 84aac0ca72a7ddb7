"""A build that stalls at any step of publishing, and wakes after others have taken over."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardmill
from shardmill.model.errors import EnvironmentFailure
from shardmill.processes.pools import validator
from shardmill.storage import locate
from shardmill.storage.objects import ObjectLocation
from shardmill.versions.output import Output
from shardmill.versions.version import published_versions
from tests.cluster.builds import shard_hashes, upload

pytestmark = pytest.mark.cluster

# The call before which it stalls, and whether its version then appears.
STEPS = [
    ("create", "claims/v0002", False),
    ("copy_to", ".tfrecord", False),
    ("create", "v0002.outcome", False),
    ("create", "v0002/dataset.json", True),
]


# Not GCS, whose emulator has no conditional writes of its own to put to the test.
@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_stalled_build_changes_nothing_that_is_published(store, photos, tmp_path, monkeypatch):
    upload(photos, locate(tmp_path), every=60)
    with validator():
        for number, step in enumerate(STEPS):
            with monkeypatch.context() as patch:
                stall_and_wake(tmp_path, store.root / str(number), patch, *step)


def stall_and_wake(source, output, patch, method, ending, appears):
    def build(size):
        return shardmill.build(source, str(output), size=size, shards=1, quiet=True)

    def published():
        return {folder.name: dict(folder.walk()) for folder in published_versions(output)}

    stalled, wake, real = threading.Event(), threading.Event(), getattr(ObjectLocation, method)

    def stalling(file, argument, **keywords):
        target = file if method == "create" else argument
        if stalled.is_set() or not target.path.endswith(ending):
            return real(file, argument, **keywords)
        # The worst case for a copy: its bytes are on their way, so they land whatever happens.
        data = argument if method == "create" else file.read_bytes()
        stalled.set()
        assert wake.wait(120)
        return target.create(data) if method == "create" else target.write_bytes(data)

    build(16)
    patch.setattr(ObjectLocation, method, stalling)
    with ThreadPoolExecutor(1) as thread:
        sleeper = thread.submit(build, 24)
        try:
            assert stalled.wait(120)
            lock = Output(output).private / "lock"
            while lock.is_file():  # This stands for the lease's expiry, which test_lease.py covers.
                lock.delete()
            build(16)  # unchanged or not, it clears up; its number must not be given out again
            newest = build(32)
            before = published()
        finally:
            wake.set()
        with pytest.raises(EnvironmentFailure, match=r"lost the lock|took over"):
            sleeper.result()
    assert published() == before
    widths = [shardmill.open(str(v)).metadata.image.width for v in published_versions(output)]
    assert widths == ([16, 24, 16, 32] if appears else [16, 32])
    assert all(shardmill.validate(str(version)) for version in published_versions(output))

    assert build(32).path == newest.path
    folders = {name.partition("/")[0] for name, _ in output.walk()} - {".shardmill"}
    assert folders == before.keys()
    assert len(shard_hashes(newest.path)) == 1
