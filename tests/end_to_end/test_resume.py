"""Real signals at each stage, a full disk, and a second build."""

import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

import shardmill
from shardmill.storage import locate
from shardmill.versions.output import Output
from tests.support import (
    build,
    class_folders,
    leftovers,
    run,
    shard_bytes,
    signal_at,
    with_startup_code,
)

FLAGS = ["--shards", "4", "--size", "32", "--json"]
OPTIONS = {"shards": 4, "size": 32}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Last night's dataset, tonight's source with 40 more images, and what it should become."""
    folder = tmp_path_factory.mktemp("nights")
    build(class_folders(folder / "source"), folder / "last", **OPTIONS)
    source = class_folders(folder / "source", each=20, classes=["eel", "fox"])
    return folder / "last", source, shard_bytes(build(source, folder / "clean", **OPTIONS).path)


def assert_recovers(nights, output):
    """Returns the result of running the same build again, with another worker count."""
    _, source, wanted = nights
    assert shardmill.validate(output / "v0001").ok
    result = build(source, output, **OPTIONS, workers=1)
    assert shard_bytes(output / "latest") == wanted
    assert (result.version, leftovers(output)) == ("v0002", [])
    return result


def processes_with(variable):
    return [
        p
        for p in psutil.process_iter(["environ"])
        if variable.items() <= (p.info["environ"] or {}).items()
    ]


@pytest.mark.parametrize(
    ("event", "pattern", "nth", "signal", "code", "decoded"),
    [
        pytest.param("os.rename", "/planned/", 1, "SIGKILL", -9, [40], id="plan"),
        pytest.param("os.rename", r"\.staged$", 3, "SIGKILL", -9, range(1, 40), id="write"),
        pytest.param("os.rename", r"summary\.json$", 1, "SIGKILL", -9, [0], id="validate"),
        pytest.param("os.rename", r"\.tfrecord$", 3, "SIGKILL", -9, [0], id="publish"),
        pytest.param("os.symlink", "latest", 1, "SIGKILL", -9, [0], id="after publish"),
        pytest.param("os.rename", r"\.staged$", 2, "SIGTERM", 143, range(40), id="SIGTERM"),
        pytest.param("os.rename", r"\.staged$", 2, "SIGINT", 130, range(40), id="Ctrl-C"),
    ],
)
def test_the_same_command_finishes_after_a_signal(
    nights, tmp_path, event, pattern, nth, signal, code, decoded
):
    output = shutil.copytree(nights[0], tmp_path / "out", symlinks=True)
    (tmp_path / "tmp").mkdir()
    environment = signal_at(tmp_path / "hook", event, pattern, nth, signal)
    ended = run(
        "build", nights[1], output, *FLAGS, env=environment | {"TMPDIR": str(tmp_path / "tmp")}
    )
    assert ended.returncode == code, ended.stderr
    assert "Traceback" not in ended.stderr
    if code > 0:
        assert json.loads(ended.stdout)["status"] == "interrupted"
    _, alive = psutil.wait_procs(processes_with(environment), timeout=20)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
    assert list((tmp_path / "tmp").iterdir()) == []
    assert (output / "v0002").exists() == (event == "os.symlink")
    assert assert_recovers(nights, output).decoded in decoded


def test_a_full_disk_is_exit_3_and_the_rerun_finishes(nights, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        output = shutil.copytree(nights[0], disk / "out", symlinks=True)
        # Room for the two shards that are written at once, but not for the whole version.
        size = shutil.disk_usage(disk).used + 230_000
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
        with pytest.raises(shardmill.EnvironmentFailure, match=r"No space left.*Free some space"):
            build(nights[1], output, **OPTIONS)
        assert not list(output.rglob("*.tmp"))
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        assert assert_recovers(nights, output).decoded < 40
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_second_build_is_exit_3_and_is_told_who_holds_the_lock(nights, tmp_path):
    with Output(locate(tmp_path)).locked():
        second = run("build", nights[1], tmp_path)
    assert second.returncode == 3
    assert f"process {os.getpid()} on " in second.stderr


def test_files_are_synced_before_the_version_appears(nights, tmp_path, monkeypatch):
    synced, real = [], os.fsync

    def fsync(descriptor):
        real(descriptor)
        if not (tmp_path / "v0001").exists():
            synced.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    version = Path(build(nights[1], tmp_path, **OPTIONS).path)
    assert [p for p in [version, *version.rglob("*")] if p.stat().st_ino not in synced] == []


@pytest.mark.parametrize("failures", [2, 1000])
def test_a_failing_mount_is_retried_and_is_never_a_rejection(
    nights, tmp_path, monkeypatch, failures
):
    code = f"""
        import sys
        left = [None] * {failures}
        def hook(event, arguments):
            if event == "open" and str(arguments[0]).endswith("eel/003.jpg") and left:
                left.pop()
                raise OSError({errno.ESTALE}, "Stale file handle")
        sys.addaudithook(hook)
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "hook", code).popitem())
    if failures == 2:
        assert shard_bytes(build(nights[1], tmp_path / "out", **OPTIONS).path) == nights[2]
    else:
        with pytest.raises(shardmill.EnvironmentFailure, match=r"keeps failing at .*eel/003.jpg"):
            build(nights[1], tmp_path / "out", **OPTIONS)
