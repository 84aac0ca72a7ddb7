"""The package as pip installs it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from shardmill.imaging.native import IS_COMPILED
from tests.support import build, class_folders, shard_bytes

ROOT = Path(__file__).parents[2]


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the work tree as it is now, links and all."""
    clone = tmp_path_factory.mktemp("clone")
    for name in ("shardmill", "pipelines", "transforms"):
        ignore = shutil.ignore_patterns("__pycache__", "*.so")
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=ignore)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    call("git", "init", "-q", cwd=clone)
    call("git", "add", ".", cwd=clone)
    call(
        "git",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@example.org",
        "commit",
        "-qm",
        ".",
        cwd=clone,
    )
    return clone


@pytest.mark.parametrize("kind", ["wheel", "git", "plain"])
@pytest.mark.slow
def test_an_installed_copy_builds_the_same_data(repository, tmp_path, monkeypatch, kind):
    """A plain one is a wheel from a machine with no compiler."""
    if kind == "plain":
        monkeypatch.setenv("CC", "false")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    package = f"git+{repository.as_uri()}"
    if kind != "git":
        call(*uv, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", repository)
        (package,) = (tmp_path / "dist").glob("*.whl")
    python = tmp_path / "env" / "bin" / "python"
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    call(*uv, "pip", "install", "--python", python, "--no-deps", "--compile-bytecode", package)
    # The dependencies are borrowed. A folder named this way does not bring the editable install.
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert sorted(p.name for p in site.iterdir() if p.is_dir() and "-" not in p.name) == [
        "shardmill"
    ]

    work = tmp_path / "work"
    class_folders(work / "photos")
    for name in ("transforms", "pipelines"):
        (work / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    where = call(python, "-c", "import shardmill; print(shardmill.__file__)", cwd=work)
    assert where.startswith(str(site))
    compiled = "from shardmill.imaging.native import IS_COMPILED; print(IS_COMPILED)"
    assert call(python, "-c", compiled, cwd=work).strip() == str(IS_COMPILED and kind != "plain")
    command = [python, "-m", "shardmill"] if kind == "git" else [python.with_name("shardmill")]
    call(*command, "build", "photos", "out", "--size", "32", cwd=work)
    wanted = build(work / "photos", tmp_path / "wanted", size=32)
    assert shard_bytes(work / "out" / "v0001") == shard_bytes(wanted.path)
