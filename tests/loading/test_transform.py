"""What tf.Transform fits, how `load` applies it, and how faults in a user's function are told."""

import gc
import pickle
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shardmill
from shardmill import UsageError
from shardmill.pipelines.tf_transform.request import FitRequest
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as f
from shardmill.user_code.file import UserFunction
from tests.loading.handmade import encode, noise, with_transform, write_version

PRICE, TIME, NOTE, TAGS = "prix (€)/m²", "taken at", "Note", "note"
SCHEMA = f.make_schema(
    columns={
        PRICE: ("float", "optional"),
        TIME: ("int64", "optional"),
        NOTE: ("bytes", "optional"),
        TAGS: ("bytes", "list"),
    }
)
PRICES = [1.5, None, -2.0, 8.25, 0.0, None, 3.0]
TIMES = [1_700_000_000 + n * n for n in range(6)] + [None]
NOTES = ["two\nlines", None, "two\\nlines", "", "two\nlines", b"\xff\0", " \t\r"]
MEAN, STD = [100.0, 110.0, 120.0], [50.0, 40.0, 60.0]
TRAIN = [
    {f.ID: str(n), f.ENCODED: noise(n), f.LABEL: n % 2, TAGS: ["x", "y"][: n % 3]}
    | {PRICE: PRICES[n], TIME: TIMES[n], NOTE: NOTES[n]}
    for n in range(7)
]
UNSEEN = TRAIN[0] | {PRICE: 1e6, TIME: 0, NOTE: "new", TAGS: ["z", "x"]}
MIXED = [row | {f.ENCODED: noise(n, 5 + n)} for n, row in enumerate(TRAIN)]

FAULTS = {
    "key": ('return {"x": inputs["imag"]}', "line 5: KeyError.*Did you mean 'image'"),
    "type": ('x = inputs["image"]\nreturn {"x": x / 2.0 + x}', r"line 6: .*x / 2\.0 \+ x"),
    "exit": ("raise SystemExit", "line 5: SystemExit"),
    "none": ("pass", "line 4: fn must return a dict of tensors, and returned NoneType"),
    "number": ('return {"x": 3}', "returned int for 'x'"),
    "python": (
        "size = lambda x: tf.ensure_shape(tf.py_function(abs, [x], tf.int64), [])\n"
        'return {"x": tf.map_fn(size, inputs["label"])}',
        "a saved graph cannot hold",
    ),
    "scalar": ('return {"x": tft.mean(inputs["label"])}', "no row for each record"),
}


def function(folder, name, body, called="fn"):
    file = folder / f"{name}.py"
    head = "import tensorflow as tf\nimport tensorflow_transform as tft\n\ndef fn(inputs):\n"
    file.write_text(head + textwrap.indent(body, "    "))
    return UserFunction.find("--preprocessing-fn", f"{file}:{called}")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """For each case, the path of its dataset or else its error."""
    folder = tmp_path_factory.mktemp("transform")

    def request(name, train, test, body=None, schema=SCHEMA):
        splits = {"train": [train[:3], [], train[3:]], "test": [test]}
        version = write_version(
            folder / f"{name}-out", schema, splits, pixel_mean=MEAN, pixel_std=STD
        )
        return FitRequest(body and function(folder, name, body), version.metadata, version)

    custom = """
pixels = tf.cast(inputs["image"], tf.float32)
grey = tf.image.rgb_to_grayscale(inputs["image"])
return {**inputs, "image": tft.scale_to_z_score(pixels), "grey": grey}"""
    numbers = 'return {"n": tf.strings.to_number(inputs["Note"])}'
    requests = {
        "default": request("default", TRAIN, [UNSEEN]),
        "other_test": request("other_test", TRAIN, [UNSEEN, *[UNSEEN | {PRICE: -9.0}] * 20]),
        "bare": request("bare", MIXED, MIXED, schema=f.make_schema()),
        "custom": request("custom", MIXED, MIXED[:1], custom),
        "values": request("values", TRAIN, TRAIN, numbers),
    }
    planned = requests["default"].metadata
    requests |= {
        n: FitRequest(function(folder, n, body), planned) for n, (body, _) in FAULTS.items()
    }
    requests["absent"] = FitRequest(function(folder, "absent", "pass", called="fnn"), planned)
    (folder / "requests").write_bytes(pickle.dumps(requests))
    subprocess.run(
        [sys.executable, "-P", Path(__file__).parent / "fit_many.py", folder], check=True
    )
    answers = pickle.loads((folder / "answers").read_bytes())
    return {
        name: with_transform(requests[name].version, answer).folder.path
        if isinstance(answer, dict)
        else answer
        for name, answer in answers.items()
    }


def batch(path, split="train", **options):
    batches = shardmill.load_numpy(
        path, split, batch_size=50, shuffle=False, transformed=True, **options
    )
    gc.collect()  # the graph's tables must outlive every Python object that `load` made
    return next(batches)


def test_default_values_equal_numpys_on_the_train_split(fitted):
    found = batch(fitted["default"])
    for key, cells in ((PRICE, PRICES), (TIME, TIMES)):
        cells = np.array(cells, float)
        expected = np.nan_to_num((cells - np.nanmean(cells)) / np.nanstd(cells))
        assert_allclose(found[key], expected, atol=1e-6)
    assert_allclose(found["image"], [(r[f.ENCODED] - np.array(MEAN)) / STD for r in TRAIN], 1e-6)
    assert found["label"].tolist() == [0, 1, 0, 1, 0, 1, 0]


def test_odd_text_gets_ids_of_its_own_and_missing_text_the_last(fitted):
    ids = batch(fitted["default"])[NOTE]
    assert ids[0] == ids[4] == 0
    assert sorted(ids[[2, 5, 6]]) == [1, 2, 3]
    assert ids[1] == ids[3] == 4
    fit = shardmill.open(fitted["default"]).metadata.transform
    assert fit["vocabularies"][NOTE]["size"] == 4
    file = Path(fitted["default"], "transform", fit["vocabularies"][TAGS]["file"])
    assert file.read_text() == "x\ny\n"
    assert "image" not in fit["analyzed"]


def test_the_test_split_is_transformed_but_moves_nothing(fitted):
    for split in ("train", "test"):
        one, other = (batch(fitted[name], split) for name in ("default", "other_test"))
        for key in (PRICE, TIME, NOTE, TAGS, "image"):
            np.testing.assert_array_equal(one[key], other[key][: len(one[key])])
    prices = np.array(PRICES, float)
    assert_allclose(one[PRICE], [(1e6 - np.nanmean(prices)) / np.nanstd(prices)], 1e-6)
    assert (one[NOTE].tolist(), one[TAGS].tolist()) == ([4], [[2, 0]])


@pytest.mark.parametrize("name", ["default", "bare"])
def test_the_default_suits_any_size_with_or_without_columns(fitted, name):
    options = {"size": 4, "augment": True, "seed": 0, "batch_size": 50, "shuffle": False}
    pixels = next(shardmill.load_numpy(fitted[name], **options))["image"]
    batches = shardmill.load(fitted[name], transformed=True, as_supervised=True, **options)
    assert batches.element_spec[0].shape.as_list() == [None, 4, 4, 3]
    assert_allclose(next(iter(batches))[0], (pixels - np.array(MEAN)) / STD, 1e-6)


def test_a_function_analyzes_images_of_mixed_sizes(fitted):
    pixels = np.concatenate([row[f.ENCODED].ravel() for row in MIXED])
    records = shardmill.load_numpy(fitted["custom"], shuffle=False, transformed=True)
    for record, row in zip(records, MIXED, strict=True):
        assert_allclose(record["image"], (row[f.ENCODED] - pixels.mean()) / pixels.std(), atol=1e-5)
        assert record["grey"].dtype == np.uint8
        assert record["id"].decode() == row[f.ID]
    assert batch(fitted["custom"], size=4)["grey"].shape == (7, 4, 4, 1)
    assert list(shardmill.open(fitted["custom"]).metadata.transform["inputs"]) == ["image"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_told_with_its_line_without_any_record(fitted, name):
    assert isinstance(fitted[name], UsageError)
    assert f"{name}.py, line" in str(fitted[name])
    assert re.search(FAULTS[name][1], str(fitted[name]), re.DOTALL)


def test_a_misspelt_function(fitted):
    assert "has no function 'fnn'. Did you mean 'fn'?" in str(fitted["absent"])


def test_a_graph_that_cannot_run_on_the_data_is_refused(fitted):
    assert isinstance(fitted["values"], UsageError)
    assert "split: StringToNumberOp could not correctly convert" in str(fitted["values"])


def test_loading_leaves_keras_alone(fitted):
    batch(fitted["default"])
    assert "tensorflow_transform" not in sys.modules


def test_serving_takes_columns_and_missing_cells(fitted, tmp_path):
    serve = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "serve.py"))["serve"]
    (tmp_path / "a.png").write_bytes(encode(TRAIN[1][f.ENCODED], "png"))
    columns = [(TIME, str(TIMES[1])), (TAGS, "x")]
    served = serve(Path(fitted["default"]), tmp_path / "a.png", columns)
    expected = batch(fitted["default"], ragged=True)
    assert set(served) == {"image", PRICE, TIME, NOTE, TAGS}
    for key, value in served.items():
        assert_allclose(value[0], expected[key][1], atol=1e-6)


def test_serving_takes_files_of_another_size_only_where_the_graph_can(fitted, tmp_path):
    serve = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "serve.py"))["serve"]
    (file := tmp_path / "a.png").write_bytes(encode(pixels := noise(9, 3, 11), "png"))
    served = serve(Path(fitted["bare"]), file, [])
    assert_allclose(served["image"].to_tensor()[0], (pixels - np.array(MEAN)) / STD, 1e-6)
    with pytest.raises(Exception, match="takes images of 8x6"):
        serve(Path(fitted["default"]), file, [])


def test_the_signature_for_files_names_its_inputs(fitted):
    tf = import_tensorflow()
    graph = tf.saved_model.load(f"{fitted['default']}/transform/transform_fn")
    served = graph.signatures["transform_files"](
        image=tf.constant([encode(noise(0), "png")]),
        note=tf.constant([NOTES[0]]),
        note_values=tf.constant(["x", "y"]),
        note_row_splits_0=tf.constant([0, 2], tf.int64),
        prix_m=tf.constant([PRICES[0]]),
        taken_at_values=tf.constant(TIMES[:1], tf.int64),
        taken_at_row_splits_0=tf.constant([0, 1], tf.int64),
    )
    loaded = batch(fitted["default"])
    for key in ("image", PRICE, TIME, NOTE):
        assert_allclose(served[key][0], loaded[key][0], atol=1e-5)
