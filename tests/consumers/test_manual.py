"""The manual's snippets for PyTorch, Grain, `datasets`, `webdataset` and KerasHub."""

import os

import pytest
import torch

import shardmill
from tests.manual.blocks import ROOT, block


@pytest.fixture
def names(built, tmp_path, monkeypatch):
    """Those that a page has imported by then, in a folder with `out` and its exports."""
    monkeypatch.chdir(tmp_path)
    exports = {"hub": "-parquet", "tars": "-webdataset", "records": "-arrayrecord"}
    for name, suffix in {"out": "", **exports}.items():
        (tmp_path / name).symlink_to(built / f"photos{suffix}")
    return {"shardmill": shardmill}


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_pytorch(names):
    shapes = []
    names["step"] = lambda images, labels: shapes.append(images.shape)
    block("frameworks.md", "DataLoader(source").run(names)
    assert shapes == [(53, 3, 224, 224)] * 10

    names["seen"] = 40
    block("frameworks.md", "start=").run(names)
    assert [shape[0] for shape in shapes[10:]] == [13]

    names["augment"] = torch.fliplr
    block("frameworks.md", "def prepare").run(names)
    assert names["source"][0][0].shape == (3, 32, 32)

    block("frameworks.md", "WeightedRandomSampler").run(names)
    assert names["labels"].bincount(names["weights"]).tolist() == pytest.approx([0, 1, 1, 1])


def test_grain(names):
    names |= {"state": 0, "step": lambda state, images, labels: state + len(images)}
    assert block("frameworks.md", "grain.MapDataset").run(names)["state"] == 10 * 53


def test_exports(names, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    dataset = block("exporting.md", "load_dataset").run(names)["dataset"]
    assert dataset["train"][0]["image"].size == (32, 32)
    pairs = block("exporting.md", "WebDataset(").run(names)["pairs"]
    assert [image.shape for image, _ in pairs] == [(32, 32, 3)] * 53
    assert len(block("exporting.md", "ArrayRecordDataSource").run(names)["source"]) == 53


_BEFORE_THE_DETECTOR = """
import runpy, sys, shardmill
shardmill.build(sys.argv[1], "out", max_per_class=4, quiet=True)
backbone = runpy.run_path(sys.argv[2])["small_retinanet"](3, 128).backbone
"""


def test_keras_hub(built, whole, tmp_path):
    code = _BEFORE_THE_DETECTOR + block("frameworks.md", "keras_hub.models").code
    code += "print(detector.history.history['loss'][0])"
    env = {"PYTHONPATH": os.environ["SHARDMILL_KERAS_HUB"], "KERAS_HOME": str(tmp_path)}
    example = ROOT / "examples/train_detector.py"
    printed = whole("-c", code, built / "boxes", example, cwd=tmp_path, **env)
    assert float(printed.split()[-1]) > 0
