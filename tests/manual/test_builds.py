"""The pages on what a build does with its rows, and on its versions."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import shardmill
from tests.manual.blocks import block
from tests.manual.shell import build_each, enter, enter_all
from tests.support import build, class_folders, draw, lines, payloads

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def types(line):
    return {key: type(value) for key, value in line.items()}


def test_building(photos, capsys):
    enter_all(block("building.md", "shardmill validate"))
    assert set(shardmill.open("dataset").counts) == {"train", "validation", "test"}
    assert block("building.md", "import shardmill").run({})["checked"]
    assert "v0002 40 {'train': 40}" in capsys.readouterr().out


def test_images(photos):
    (built,) = build_each(block("images.md", "--fit pad").commands())
    assert built[0].image.size == (224, 224)


def test_raising_the_limits(photos):
    (built,) = build_each(block("limits.md", "--max-pixels").commands())
    assert len(built) == 40


def test_choosing(photos):
    class_folders(photos, each=2, classes=["kitten", "Not sure"])
    mapped, adults, trial = build_each(block("choosing.md", "--map-labels").commands())
    assert (mapped.classes, len(mapped)) == (["cat", "dog"], 42)
    assert sorted(record.columns["age"] for record in adults) == list(range(18, 40, 2))
    assert 0 < len(trial) < 12


@pytest.fixture
def two_splits(data):
    """Real photos in `photos/`. Returns one of the test split's."""
    for n, path in enumerate(sorted(data.glob("clothing-folders/[hs][ak]*/*"))):
        folder = Path("photos", "train" if n % 4 else "test", path.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    return Image.open(min(Path("photos/test/hat").iterdir()))


def test_duplicates(two_splits):
    two_splits.save("photos/train/hat/copy.jpg", quality=60)
    dedupe, fail = block("duplicates.md", "--dedupe near").commands()
    (built,) = build_each([dedupe])
    (group,) = lines(built.path, "duplicates.jsonl")
    assert group["dropped"] == ["train/hat/copy.jpg"]
    assert types(group) == types(json.loads(block("duplicates.md", '"kind"').code))
    assert "train/hat/copy.jpg" in enter(fail, exit_code=1)


def test_similar_images(two_splits):
    ImageOps.mirror(two_splits).save("photos/train/hat/copy.jpg")
    dedupe, fail, within = block("similar.md", "--dedupe similar").commands()
    deduped, searched = build_each([dedupe, within])
    assert [rejection.id for rejection in deduped.rejects] == ["train/hat/copy.jpg"]
    group = lines(searched.path, "duplicates.jsonl")[-1]
    assert types(group) == types(json.loads(block("similar.md", '"kind"').code))
    assert "train/hat/copy.jpg" in enter(fail, exit_code=1)


def test_poor_images(two_splits):
    two_splits.point(lambda level: level // 10).save("photos/train/hat/dark.jpg")
    poor = lines(build("photos", "out", size=224).path, "quality.jsonl")
    assert types(poor[0]) == types(json.loads(block("quality.md", '"issue"').code))
    enter_all(block("quality.md", "--exclude"))
    assert "train/hat/dark.jpg" in [rejection.id for rejection in shardmill.open("out").rejects]


def test_a_week_of_nights_and_its_history():
    rows = ["path,label,person"]
    for n in range(13, 20):
        rows.append(f"{draw(f'photos/{n}.jpg', n).name},cat,A{n}")
        Path("photos/metadata.csv").write_text("\n".join(rows).replace("path", "file_name"))
        assert enter_all(block("scheduling.md", "--keep 7")) == [""]
    (difference,) = enter_all(block("scheduling.md", "shardmill diff"))
    assert re.search(r"\b1 added|added\W+1\b", difference), difference

    history, rollback, preview, purge = block("history.md", "shardmill history").commands()
    assert "v0007" in enter(history)
    enter(rollback)
    enter(preview)
    assert payloads("dataset/v0008") == payloads("dataset/v0006")
    assert "17.jpg" in shardmill.open("dataset")
    enter(purge)
    assert [version.written for version in shardmill.history("dataset")] == [1, 2, 3, 4, 4, 5, 6, 5]


def test_a_pipeline_of_ones_own(photos):
    block("beam.md", "beam.Pipeline").run({})
    built = build(photos, "out", size=224, split={"train": 0.9, "test": 0.1})
    assert payloads("shards") == payloads(built.path)
    assert shardmill.inspect("all-*").records == 40
