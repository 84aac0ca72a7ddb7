"""The tutorial and the recipes, run block by block as a reader would."""

import re
import sys

import pytest

import shardmill
from tests.manual.blocks import ROOT, blocks
from tests.manual.shell import in_new_process
from tests.support import metadata

pytestmark = pytest.mark.slow


def follow(some, folder):
    """Returns all that they print."""
    (folder / "examples").symlink_to(ROOT / "examples")
    programs = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    return "".join(in_new_process(*programs[one.language], one.code, folder=folder) for one in some)


def test_the_tutorial(tmp_path):
    printed = follow(blocks("tutorial.md"), tmp_path)
    first, second = (metadata(tmp_path / "dataset" / name) for name in ("v0001", "v0002"))
    assert (first["rows"], first["written"]) == (402, 400)
    assert [second["changes"][kind] for kind in ("added", "removed", "moved")] == [1, 1, 0]
    assert int(re.search(r"Test accuracy: (\d+)%", printed)[1]) >= 75


def test_the_recipes(tmp_path):
    *recipes, sample_data = blocks("recipes.md")
    follow([blocks("tutorial.md")[0], sample_data, *recipes], tmp_path)
    built = {path.parent.name: metadata(path) for path in tmp_path.glob("*/latest")}
    assert built["scans"]["written"] == built["small"]["written"] == 80
    assert built["named"]["classes"] == ["circle", "cross"]
    assert built["trial"]["classes"] == ["circle", "polygon"]
    assert built["merged"]["rejections"]["duplicate"] >= 80
    assert built["boxes"]["classes"] == ["__background__", "circle", "cross"]
    assert built["segments"]["task"] == "segment"
    dropped = {rejection.id for rejection in shardmill.open(tmp_path / "audited").rejects}
    assert dropped >= {"train/circle/circle.10.jpg", "train/cross/cross.10.jpg"}
    assert (tmp_path / "theirs.png").exists()
    assert [version.written for version in shardmill.history(tmp_path / "nightly")] == [78] * 3
