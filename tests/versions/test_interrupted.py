"""A purge or a rollback that ends at any change to a file leaves every version whole."""

import hashlib
import os
import shutil
from itertools import count

import pytest

import shardmill
from tests.support import build, class_folders, leftovers, metadata, run, shard_bytes, signal_at
from tests.versions.traces import traces

GONE = ["cat/001.jpg"]
COMMANDS = {
    "purge": lambda output: shardmill.purge(output, ids=GONE, yes=True, quiet=True),
    "rollback": lambda output: shardmill.rollback(output, 1, quiet=True),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("interrupted")
    build(class_folders(root / "in", each=3), root / "out")
    build(class_folders(root / "in", each=4), root / "out")
    return root


def versions(output):
    """Returns the shards of each version that can be seen, which must be those that it lists."""
    found = {file.parent.name: shard_bytes(file.parent) for file in output.glob("v*/dataset.json")}
    for name, shards in found.items():
        listed = {shard["name"]: shard["sha256"] for shard in metadata(output / name)["shards"]}
        assert {file: hashlib.sha256(data).hexdigest() for file, data in shards.items()} == listed
    return found


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_command_finishes_from_any_point(built, tmp_path, monkeypatch, command):
    """A copy of the OUTPUT before each rename or removal is what a kill there would leave."""
    output = shutil.copytree(built / "out", tmp_path / "out", symlinks=True)
    numbers = count()

    def after_a_copy(change):
        def changed(path, *more, **options):
            if "dir_fd" not in options and str(output) in str(path) and os.path.lexists(path):
                copy = tmp_path / f"left-{next(numbers)}"
                shutil.copytree(output, copy, symlinks=True, ignore=shutil.ignore_patterns("lock"))
            return change(path, *more, **options)

        return changed

    with monkeypatch.context() as patch:
        patch.setattr("shardmill.versions.purging.replacing._COPIES_AT_ONCE", 1)
        patch.setattr("shardmill.versions.publish._COPIES_AT_ONCE", 1)
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        COMMANDS[command](output)
    wanted, left = versions(output), list(tmp_path.glob("left-*"))
    assert len(left) > 15
    for copy in left:
        versions(copy)
        COMMANDS[command](copy)
        assert (versions(copy), leftovers(copy)) == (wanted, [])
        if command == "purge":
            assert traces(copy, GONE) == []
            assert [metadata(copy / name)["purged"]["rows"] for name in wanted] == [1, 1]


@pytest.mark.slow
def test_a_build_finishes_a_purge_that_was_killed(built, tmp_path):
    output = shutil.copytree(built / "out", tmp_path / "out", symlinks=True)
    hook = signal_at(tmp_path / "hook", "os.rename", "v0001/rejects")
    killed = run("purge", output, "--where", f"id == {GONE[0]!r}", "--yes", env=hook)
    assert (killed.returncode, list(versions(output))) == (-9, ["v0002"])
    assert "has not finished" in shardmill.history(output).warnings[0]
    assert build(built / "in", output).written == 7
    assert (len(versions(output)), traces(output, GONE), leftovers(output)) == (3, [], [])
