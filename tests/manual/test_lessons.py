"""The tutorial and the recipes, run block by block as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import shardmill
from tests.support import metadata

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def blocks(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


def follow(some, folder):
    """Returns all that they print."""
    (folder / "examples").symlink_to(ROOT / "examples")
    env, printed = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}, ""
    for language, code in some:
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr
        printed += done.stdout
    return printed


def test_the_tutorial(tmp_path):
    printed = follow(blocks("tutorial.md"), tmp_path)
    first, second = (metadata(tmp_path / "dataset" / name) for name in ("v0001", "v0002"))
    assert (first["rows"], first["written"]) == (402, 400)
    assert [second["changes"][kind] for kind in ("added", "removed", "moved")] == [1, 1, 0]
    assert int(re.search(r"Test accuracy: (\d+)%", printed)[1]) >= 75


def test_the_recipes(tmp_path):
    follow(blocks("tutorial.md")[:1] + blocks("recipes.md"), tmp_path)
    built = {path.parent.name: metadata(path) for path in tmp_path.glob("*/latest")}
    assert built["scans"]["written"] == built["small"]["written"] == 64
    assert built["named"]["classes"] == ["circle", "cross"]
    assert built["trial"]["classes"] == ["circle", "polygon"]
    assert built["merged"]["rejections"]["duplicate"] >= 6
    assert [version.written for version in shardmill.history(tmp_path / "nightly")] == [78] * 3
