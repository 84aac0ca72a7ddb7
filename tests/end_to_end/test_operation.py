"""Gates, diff, dry runs and --keep."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shardmill
from shardmill.cli.main import main
from tests.support import build, class_folders, draw, leftovers, shard_bytes


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "source", each=20)


@pytest.fixture
def output(source, tmp_path):
    build(source, tmp_path / "out", shards=4)
    return tmp_path / "out"


def lose_half_the_cats(source):
    for path in sorted(source.glob("cat/*"))[:10]:
        path.unlink()


def break_two(source):
    for name in ("cat/000.jpg", "dog/000.jpg", "dog/never-good.jpg"):
        (source / name).write_text("gone bad")


@pytest.mark.parametrize(
    ("change", "gate", "accept"),
    [
        (lose_half_the_cats, [], "--max-shrink 25%"),
        (break_two, ["--max-new-rejects", "1"], "--max-new-rejects 2"),
        (lose_half_the_cats, ["--max-shrink", "10", "--max-drift", "0.1"], "--max-drift 17%"),
    ],
)
def test_a_gate_refuses_and_says_how_to_accept(source, output, capsys, change, gate, accept):
    change(source)
    command = ["build", str(source), str(output), *gate]
    assert main(command) == 1
    assert re.findall(r"To accept the change, pass (.*)\.", capsys.readouterr().err) == [accept]
    assert not (output / "v0002").exists()
    assert main([*command, *accept.split()]) == 0
    assert (output / "latest").resolve().name == "v0002"


def test_fail_on_leak(tmp_path):
    class_folders(tmp_path / "in" / "train")
    draw(tmp_path / "in/test/cat/same.jpg", "cat0")
    assert build(tmp_path / "in", tmp_path / "out").duplicates["leaks"] == 1
    with pytest.raises(shardmill.DataError, match="1 image with a copy in another split"):
        build(tmp_path / "in", tmp_path / "out", fail_on_leak=True)
    cleaned = build(tmp_path / "in", tmp_path / "out", fail_on_leak=True, dedupe="near")
    assert (cleaned.splits, cleaned.decoded) == ({"train": 19, "test": 1}, 0)


def test_an_empty_split_and_a_class_missing_from_train_are_reported(tmp_path):
    class_folders(tmp_path / "in" / "train", each=1, classes=["cat"])
    class_folders(tmp_path / "in" / "test", each=1, classes=["cat", "yak"])
    result = build(tmp_path / "in", tmp_path / "out", split="train=0.999,validation=0.001")
    assert "No record is in validation" in result.warnings[0]
    assert "no example of yak" in result.warnings[1]


def test_diff(source, tmp_path, capsys):
    rows = {f"cat/{n:03d}.jpg": "cat" for n in range(10)}

    def publish():
        (source / "list.csv").write_text(
            "path,label\n" + "".join(f"{p},{c}\n" for p, c in rows.items())
        )
        return build(source / "list.csv", tmp_path / "out").path

    old = publish()
    del rows["cat/000.jpg"]
    rows |= {"dog/000.jpg": "dog", "cat/001.jpg": "dog"}
    draw(source / "cat/002.jpg", "edited")
    (source / "cat/003.jpg").touch()
    new = publish()
    assert main(["diff", old, new, "--json"]) == 0
    diff = json.loads(capsys.readouterr().out)
    assert diff["ids"] == {
        "added": ["dog/000.jpg"],
        "removed": ["cat/000.jpg"],
        "edited": ["cat/002.jpg"],
        "relabelled": ["cat/001.jpg"],
        "moved": [],
    }
    assert (diff["added"], diff["classes_added"], diff["drift"]) == (1, ["dog"], 0.2)
    assert diff["pixel_mean"]["old"] != diff["pixel_mean"]["new"]
    assert main(["diff", old, str(tmp_path / "out")]) == 0
    assert "  cat: 10 -> 8\n" in capsys.readouterr().out


def test_a_dry_run_writes_nothing_and_comes_close(source, output, tmp_path):
    def dry_run(folder):
        before = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
        result = build(source, folder, shards=4, dry_run=True)
        assert {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")} == before
        return result.estimate

    old = shard_bytes(output / "v0001")
    assert dry_run(tmp_path / "new")["bytes"] == sum(map(len, old.values()))
    assert dry_run(output)["bytes_to_rewrite"] == 0
    draw(source / "cat" / "new.jpg", "new")
    (source / "cat" / "bad.jpg").touch()
    estimate = dry_run(output)
    assert (estimate["to_decode"], estimate["rejections"]) == (2, {"empty": 1})
    new = shard_bytes(build(source, output, shards=4).path)
    rewritten = sum(len(data) for name, data in new.items() if data != old[name])
    assert rewritten * 0.9 < estimate["bytes_to_rewrite"] < sum(map(len, new.values())) * 0.75


def test_keep_removes_old_versions_but_nobody_elses_files(source, output):
    (output / "notes.txt").write_text("mine")
    (output / "v0001" / "model.keras").write_text("mine")
    shutil.copytree(source / "cat", output / "v0002")
    for night in range(3):
        draw(source / "cat" / f"night{night}.jpg", night)
        result = build(source, output, keep=2)
    names = sorted(path.name for path in output.glob("[vn]*"))
    assert names == ["notes.txt", "v0001", "v0002", "v0004", "v0005"]
    assert "model.keras" in result.warnings[0]
    assert shardmill.validate(output / "v0001").ok
    assert not [name for name in leftovers(output) if name.startswith(".shardmill")]


def test_load_pins_its_version_while_the_next_is_built(source, output):
    examples = shardmill.load(output / "latest", "train")
    draw(source / "cat" / "new.jpg", "new")
    assert Path(build(source, output, shards=2).path).name == "v0002"
    assert sum(1 for _ in examples) == 40


def test_the_cron_example_is_silent_on_a_good_night_and_loud_on_a_bad_one(tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    photos = class_folders(tmp_path / "photos", each=40)
    command = [examples / "nightly.sh", shutil.copy(examples / "nightly.toml", tmp_path)]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    assert main(["build", "--job", command[1]]) == 0
    good = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (good.returncode, good.stdout, good.stderr) == (0, "", "")
    lose_half_the_cats(photos)
    bad = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert bad.returncode == 1
    assert "The last version is still in place" in bad.stderr
