import sys
from collections import Counter

import pytest
from PIL import Image

from benchmarks.measure import CommandFailed, measure
from benchmarks.results import Run, read_runs, table, write_runs
from benchmarks.workloads import make_workload
from shardmill.imaging.profiles import srgb_conversion

HOLDS_MEMORY = "import time; held = b'x' * 60_000_000; time.sleep(1.5)"


def test_the_memory_of_all_processes_is_added_up():
    code = f"""
import os, subprocess, sys
children = [subprocess.Popen([sys.executable, "-c", {HOLDS_MEMORY!r}]) for _ in range(2)]
print(os.environ["WORD"], [child.wait() for child in children])
"""
    taken = measure([sys.executable, "-c", code], {"WORD": "done"})
    assert taken.stdout == "done [0, 0]\n"
    assert 120e6 < taken.peak_memory < 250e6


def test_a_failure_is_no_measurement():
    with pytest.raises(CommandFailed, match="exited with 1:\nno luck"):
        measure([sys.executable, "-c", "raise SystemExit('no luck')"])


@pytest.mark.parametrize(("kind", "size"), [("camera", (48, 64)), ("tiny", (32, 32))])
def test_even_copies_of_flat_pictures_have_distinct_bytes(tmp_path, kind, size):
    for name in ("cat", "dog"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (48, 64), "grey").save(tmp_path / "photos" / name / "a.jpg")
    folder = make_workload(tmp_path / "photos", 21, kind, work=tmp_path)
    files = list(folder.glob("*/*"))
    assert len({file.read_bytes() for file in files}) == len(files) == 21
    assert {(file.parent.name, Image.open(file).size) for file in files} == {
        ("cat", size),
        ("dog", size),
    }


def test_web_photos_have_the_profiles_and_sizes_of_imagenet(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (48, 64), "grey").save(tmp_path / "photos" / "a.jpg")
    kinds = Counter()
    for file in make_workload(tmp_path / "photos", 1000, work=tmp_path).glob("*/*"):
        with Image.open(file) as photo:
            profile = photo.info.get("icc_profile")
            kinds["profile"] += bool(profile)
            kinds["converted"] += bool(profile and srgb_conversion(profile, "RGB"))
            kinds["large"] += photo.width * photo.height > 1_000_000
    assert kinds["profile"] == pytest.approx(290, abs=30)
    assert kinds["converted"] == pytest.approx(90, abs=20)
    assert kinds["large"] == pytest.approx(10, abs=6)


def test_the_table_gives_ratios_of_medians(tmp_path):
    walls = {(10, "pillow"): (9, 30, 6), (10, "shardmill"): (4, 5, 3), (100, "shardmill"): (32,)}
    for (count, tool), times in walls.items():
        runs = [
            Run("photos", count, tool, "1", wall, 1, 10**9 + count * 10**6, "m") for wall in times
        ]
        write_runs(tmp_path / "runs.jsonl", runs, append=True)
    printed = table(read_runs(tmp_path / "runs.jsonl"))
    assert "|  | Pillow loop | 3 | 9.0 | 6.0 to 30.0 | 1.0 | 1.01 | 2.25 |" in printed
    assert "8.0 times as long, and its peak memory changes by +9%" in printed
