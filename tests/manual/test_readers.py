"""The pages on reading what was built. PyTorch, Grain and their like are in tests/consumers."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from tests.manual.blocks import block
from tests.manual.shell import enter, enter_all, in_new_process
from tests.support import build, draw, serialize_example

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


@pytest.fixture(scope="module")
def clothes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clothes")
    splits = ["train"] * 272 + ["validation"] * 35 + ["test"] * 34
    rows = ["path,label,split"]
    for n, split in enumerate(splits):
        name = ("cap", "hat")[n % 2]
        draw(folder / f"{name}/{n}.jpg", n)
        rows.append(f"{name}/{n}.jpg,{name},{split}")
    (folder / "list.csv").write_text("\n".join(rows))
    build(folder / "list.csv", folder / "out", size=16, shards=4, dali_index=True)
    return folder / "out"


@pytest.fixture
def out(clothes):
    """`out`, and its shards alone as `records`."""
    Path("out").symlink_to(clothes)
    Path("records").mkdir()
    for shard in clothes.glob("v0001/*.tfrecord"):
        shutil.copy(shard, "records")


def test_loading(out, model):
    steps = []
    names = {"model": model, "strategy": tf.distribute.get_strategy()}
    names["step"] = lambda images, labels: steps.append(len(labels))
    block("loading.md", "model.fit").run(names)
    assert len(model.history.history["val_loss"]) == 10
    block("loading.md", "all_but_fold").run(names)
    assert sum(len(y) for part in ("train", "held_out") for _, y in names[part]) == 272
    block("loading.md", "for_worker").run(names)
    assert [len(batch["id"]) for batch in names["batches"]] == [256]
    block("loading.md", "load_numpy").run(names)
    assert sum(steps) == 10 * 272

    with tf.io.TFRecordWriter("mnist.tfrecords") as writer:
        writer.write(serialize_example([("image_raw", "bytes", [bytes(784)])]))
    block("loading.md", "mnist.tfrecords").run(names)
    shapes = [next(iter(names[name]))["image"].shape for name in ("photos", "digits")]
    assert shapes == [(32, 224, 224, 3), (1, 28, 28, 1)]


def test_looking_at_records(out):
    block("inspecting.md", "shardmill.open").run({})
    summary, shown, *_ = enter_all(block("inspecting.md", "--sheet"))
    assert "hat" in summary and len(re.findall(r"image/id\b.*\d\.jpg", shown)) == 3
    assert Path("17.png").exists() and Path("sheet.png").exists()
    assert len(list(Path("files").rglob("*.jpg"))) == 272


def test_plain_tensorflow(photos):
    enter_all(block("inspecting.md", "--encoding raw"))
    names = block("inspecting.md", "TFRecordDataset").run({})
    assert np.array_equal(names["image"], shardmill.open("out")[39].pixels)


def test_tensorflow_datasets(out):
    names = block("inspecting.md", "builder_from_directory").run({})
    assert names["image"].shape == (16, 16, 3)


def test_the_tfrecord_package(out):
    code = block("inspecting.md", "tfrecord_loader").code + "print(len(list(records)))"
    records = shardmill.open("out").metadata.shards_of("train")[0].records
    assert int(in_new_process(sys.executable, "-c", code)) == records // 2


def test_exporting(out):
    enter_all(block("exporting.md", "shardmill export"))
    assert len(list(Path("hub").glob("train-*.parquet"))) == 4


@pytest.fixture
def people(photos):
    """`photos.csv`, with an age and a city for each."""
    table = Path("list.csv").read_text().replace("site", "city").replace(",A", ",Oslo")
    Path("photos.csv").write_text(table)


def test_fitting_and_serving(people, photos):
    enter_all(block("transform.md", "--transform"))
    batches = block("transform.md", "transformed=True").run({})["batches"]
    assert next(iter(batches))["age"].dtype == tf.float32
    names = {"uploaded_bytes": (photos / "cat/000.jpg").read_bytes(), "model": dict}
    scores = block("transform.md", "saved_model.load").run(names)["scores"]
    assert (scores["image"].shape, scores["city"].dtype) == ((1, 224, 224, 3), tf.int64)


def test_a_preprocessing_function_and_a_fault_in_one(people, here):
    command = "shardmill build photos.csv out --size 16 --preprocessing-fn pre.py:preprocess"
    function = block("transform.md", "def preprocess").code
    Path("pre.py").write_text(function)
    enter(command)
    groups = {int(element["age_group"]) for element in shardmill.load("out", transformed=True)}
    assert groups == {0, 1, 2, 3}

    message = block("transform.md", "KeyError").with_ours("/data", here).code
    Path("pre.py").write_text("\n".join([*function.splitlines()[:4], message.splitlines()[1]]))
    assert message in enter(command, exit_code=2)
