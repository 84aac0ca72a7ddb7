"""The examples, on a real build of the drawn sample, made in this same process."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import shardmill
from shardmill.processes.tensorflow_import import import_tensorflow

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """The tutorial's layout, so that everything below also shows that --rename is honoured."""
    folder = tmp_path_factory.mktemp("examples")
    example("draw_sample")["draw_sample"](folder / "sample")
    shardmill.build(
        folder / "sample",
        folder / "out",
        size=32,
        split="train=0.8,validation=0.2",
        shards=3,
        encoding="raw",
        rename={"image/encoded": "image_raw", "image/class/label": "label"},
        preprocessing_fn=f"{EXAMPLES}/preprocessing.py:preprocess",
        quiet=True,
    )
    return folder / "out"


def whole(output, split, **options):
    (batch,) = shardmill.load_numpy(output, split, batch_size=400, shuffle=False, **options)
    return batch


def test_a_keras_3_model_passes_90_percent_on_held_out_images(output):
    assert example("train_classifier")["train"](output) > 0.9
    assert import_tensorflow().keras.version().startswith("3.")


def test_two_workers_see_every_record_once(output):
    seen = [
        (record["id"].decode(), record["label"])
        for part in (0, 1)
        for record in shardmill.load_numpy(output, part=part, parts=2)
    ]
    dataset = shardmill.open(output)
    held_out = {i.decode() for i in whole(output, "validation")["id"]}
    drawn = {f"{shape}/{n:03d}.jpg" for shape in dataset.classes for n in range(100)}
    assert sorted(name for name, _ in seen) == sorted(drawn - held_out)
    assert all(name.startswith(dataset.classes[label]) for name, label in seen)


def test_plain_tensorflow_reads_the_tutorial_layout_as_load_does(output):
    tf = import_tensorflow()
    files = sorted(map(str, (output / "latest").glob("validation-*")))
    spec = {
        "image_raw": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = tf.io.parse_example(list(tf.data.TFRecordDataset(files)), spec)
    images, labels = whole(output, "validation", as_supervised=True)
    assert_array_equal(
        tf.reshape(tf.io.decode_raw(parsed["image_raw"], "uint8"), images.shape), images
    )
    assert_array_equal(parsed["label"], labels)


def test_the_plot_titles_each_image_with_its_class(output, tmp_path):
    figure = example("plot_batch")["plot"](output, "validation")
    figure.savefig(tmp_path / "batch.png")
    classes = [name.decode().partition("/")[0] for name in whole(output, "validation")["id"][:12]]
    assert [axes.get_title() for axes in figure.axes] == classes
    assert np.ptp(Image.open(tmp_path / "batch.png")) > 200


def test_the_custom_function_is_fitted_on_the_train_split_alone(output):
    train = whole(output, "train")["image"]
    low, high = np.percentile(train.mean(axis=(1, 2, 3)), [0, 100])
    pixels = whole(output, "validation")["image"]
    found = whole(output, "validation", transformed=True)
    assert_allclose(found["image"], (pixels - train.mean()) / train.std(), atol=1e-3)
    brightness = (pixels.mean(axis=(1, 2, 3)) - low) / (high - low)
    assert_allclose(found["brightness"], brightness, atol=1e-4)
    with pytest.raises(shardmill.UsageError, match="as they are stored, 32x32"):
        whole(output, "validation", transformed=True, size=16)


def test_the_saved_graph_serves_in_a_fresh_process(output, tmp_path):
    Image.fromarray(whole(output, "validation")["image"][0]).save(tmp_path / "request.png")
    command = [EXAMPLES / "serve.py", output / "latest", "--image", tmp_path / "request.png"]
    served = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    brightness, image = served.stdout.splitlines()
    expected = whole(output, "validation", transformed=True)
    assert brightness.startswith("brightness (1,): [")
    assert float(brightness.partition("[")[2][:-1]) == pytest.approx(
        expected["brightness"][0], 1e-4
    )
    assert image.startswith("image (1, 32, 32, 3): mean")
    assert float(image.split()[-1]) == pytest.approx(expected["image"][0].mean(), abs=1e-3)
