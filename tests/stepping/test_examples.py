"""The two steps in examples/, and reading what they built."""

import json
from pathlib import Path

import numpy as np
import pytest

import shardmill
from tests.support import build, lines, metadata, records, run

EXAMPLES = Path(__file__).parents[2] / "examples"
RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def tiles(scenes, tmp_path_factory):
    step, split = f"{EXAMPLES}/tile.py:tile", {"train": 0.75, "test": 0.25}
    output = tmp_path_factory.mktemp("tiles")
    return build(scenes, output, step=step, encoding="png", split=split, stratify=True)


def test_each_tile_has_the_boxes_that_lie_in_it(tiles):
    assert (tiles.rows, tiles.written, tiles.decoded, tiles.reused) == (16, 16, 16, 0)
    found = {}
    for split in tiles.splits:
        source = shardmill.data_source(tiles.path, split, box_format="xyxy")
        for element in (source[n] for n in range(len(source))):
            image, boxes = element["image"], np.rint(element["boxes"]).astype(int)
            assert image.shape == (320, 320, 3)
            for (left, top, right, bottom), label in zip(boxes, element["box_labels"], strict=True):
                assert (image[top:bottom, left:right] == {3: RED, 5: BLUE}[label]).all()
            found[element["id"].decode()] = boxes.tolist()
    assert sorted(found) == [f"{name}.png#{n}" for name in "abcd" for n in (1, 2, 3, 4)]
    assert found["a.png#1"] == [[20, 30, 80, 70], [280, 100, 320, 160]]
    assert found["a.png#2"] == [[100, 100, 180, 160]]
    assert found["b.png#4"] == [[220, 240, 300, 300]]
    assert found["c.png#1"] == []
    assert records(tiles.path)["a.png#1"]["image/object/truncated"] == [0, 1]
    assert shardmill.validate(tiles.path)


def test_the_tiles_of_an_image_share_its_split_and_its_fold(tiles):
    assert tiles.splits == {"train": 12, "test": 4}
    assert len({record["made_from"][0] for record in records(tiles.path, "test").values()}) == 1
    assert (Path(tiles.path) / "assignments.parquet").is_file()
    fold = shardmill.data_source(tiles.path, "train+test", fold=(1, 3))
    ids = [fold[n]["id"].decode() for n in range(len(fold))]
    assert sorted(ids) == [f"{name}.png#{n}" for name in "ad" for n in (1, 2, 3, 4)]


def test_boxes_cut_out_are_a_classification_set(scenes, tmp_path):
    step = f"{EXAMPLES}/cut_out.py:cut_out"
    result = build(scenes, tmp_path, step=step, size=16, fit="stretch", encoding="png")
    assert (result.rows, result.written, result.rejections) == (5, 4, {"excluded": 1})
    assert [(line["id"], line["detail"]) for line in lines(result.path)] == [
        ("c.png", "--step returned no example for it")
    ]
    described = metadata(result.path)
    assert (described["task"], described["classes"]) == ("classify", ["blue", "red"])
    assert [record.id for record in shardmill.open(tmp_path)] == list(records(result.path))
    (batch,) = shardmill.load_numpy(tmp_path, "train", batch_size=4, shuffle=False)
    assert sorted(batch["label"]) == [0, 0, 1, 1]
    for image, label in zip(batch["image"], batch["label"], strict=True):
        assert (image == [BLUE, RED][label]).all()
    assert "a.png#1" in (Path(result.path) / "report.html").read_text()


def test_a_dry_run_from_a_job_file_counts_the_tiles(scenes, tmp_path):
    (tmp_path / "steps.py").write_text((EXAMPLES / "tile.py").read_text())
    job = tmp_path / "job.toml"
    job.write_text(f'source = "{scenes}"\noutput = "out"\nstep = "steps.py:tile"\n')
    result = json.loads(run("build", "--job", job, "--dry-run", "--json").stdout)
    assert (result["rows"], result["splits"]) == (16, {"train": 16})
    assert (result["estimate"]["to_decode"], result["estimate"]["to_reuse"]) == (16, 0)
    assert not (tmp_path / "out").exists()
