"""A dataset of each format version, as it was written then, opens whole and can be built upon."""

import shutil
from pathlib import Path

import pytest

import shardmill
from shardmill.versions.metadata import FORMAT_VERSION
from tests.support import build, draw

ROWS = {"cat/0.png": ("cat", 3), "cat/1.png": ("cat", 4), "dog/0.png": ("dog", 5)}
OPTIONS = {"size": 8, "encoding": "png", "split": "train=0.67,test=0.33", "stratify": True}


def write_source(folder, rows):
    for name in rows:
        draw(folder / name, name)
    cells = "".join(f"{name},{label},{age}\n" for name, (label, age) in rows.items())
    (folder / "list.csv").write_text("path,label,age\n" + cells)
    return folder / "list.csv"


@pytest.mark.parametrize("format_version", range(1, FORMAT_VERSION + 1))
def test_an_earlier_dataset_opens_whole(tmp_path, format_version):
    output = shutil.copytree(Path(__file__).parent / f"format-{format_version}", tmp_path / "out")
    assert shardmill.validate(output).records == 3
    dataset = shardmill.open(output)
    assert {r.id: (dataset.classes[r.label], r.columns["age"]) for r in dataset} == ROWS
    assert [e["image"].shape for e in shardmill.load_numpy(output, "train")] == [(8, 8, 3)] * 2

    source = write_source(tmp_path / "in", ROWS | {"ant/0.png": ("ant", 6)})
    result = build(source, output, **OPTIONS)
    assert shardmill.open(output).classes == ["cat", "dog", "ant"]
    assert (result.version, result.changes["added"], result.changes["moved"]) == ("v0002", 1, 0)
    assert result.changes["relabelled"] == 0
