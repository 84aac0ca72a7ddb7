"""Exports in Hugging Face `datasets` and in `webdataset`."""

import shutil

import datasets
import numpy as np
import pytest
import webdataset
from numpy.testing import assert_allclose, assert_array_equal

import shardmill


@pytest.fixture
def load_dataset(built, tmp_path):
    return lambda name, **options: datasets.load_dataset(
        str(built / f"{name}-parquet"), cache_dir=tmp_path, **options
    )


def test_datasets_finds_the_splits_images_classes_and_columns(built, load_dataset):
    found, stored = load_dataset("photos"), shardmill.open(built / "photos")
    assert found.num_rows == {"train": 53, "validation": 5, "hard_cases": 3}
    for split, rows in found.items():
        assert rows.features["image"] == datasets.Image()
        assert rows.features["label"] == datasets.ClassLabel(names=stored.classes)
        for row, record in zip(rows, stored.split(split), strict=True):
            assert (row["id"], row["label"]) == (record.id, record.label)
            assert {"age": row["age"], "site": row["site"]} == record.columns
            assert_array_equal(row["image"], record.pixels)
    streamed = load_dataset("photos", split="validation", streaming=True)
    assert [row["image"].size for row in streamed] == [(32, 32)] * 5


def test_datasets_has_boxes_and_masks(built, load_dataset):
    rows, source = load_dataset("boxes", split="train"), shardmill.data_source(built / "boxes")
    assert rows.features["box_labels"].feature.names == source.classes
    for row, element in zip(rows, source, strict=True):
        assert_array_equal(np.reshape(row["boxes"], (-1, 4)), element["boxes"])
        assert_array_equal(row["box_labels"], element["box_labels"])
        assert_array_equal(row["mask"], element["mask"][..., 0])


def test_datasets_has_several_labels_and_raw_pixels(built, load_dataset):
    rows = load_dataset("tags", split="train")
    for row, record in zip(rows, shardmill.open(built / "tags"), strict=True):
        assert rows.features["label"].feature.int2str(row["label"]) == record.labels
        assert row["notes"] == record.columns["notes"]
        assert_array_equal(row["image"], record.pixels)


def samples(folder):
    files = sorted(map(str, folder.glob("train-*.tar")))
    return webdataset.WebDataset(files, shardshuffle=False)


def test_webdataset_decodes_images_classes_and_columns(built):
    found = samples(built / "photos-webdataset").decode("rgb8").to_tuple("jpg", "cls", "json")
    stored = shardmill.open(built / "photos").split("train")
    for (image, label, cells), record in zip(found, stored, strict=True):
        assert_array_equal(image, record.pixels)
        assert (label, cells["id"], cells["age"]) == (
            record.label,
            record.id,
            record.columns["age"],
        )


def test_webdataset_has_boxes_and_masks(built):
    masks = webdataset.imagehandler("l8", extensions={"png"})
    found = samples(built / "boxes-webdataset").decode(masks, "rgb8")
    for sample, element in zip(found, shardmill.data_source(built / "boxes"), strict=True):
        assert_allclose(np.reshape(sample["json"]["boxes"], (-1, 4)), element["boxes"], atol=1e-7)
        assert_array_equal(sample["mask.png"], element["mask"][..., 0])
        assert_array_equal(sample["jpg"], element["image"])


def test_datasets_does_not_answer_with_an_earlier_export_of_the_same_name(built, tmp_path):
    for name in ("boxes", "tags"):
        hub = shutil.copytree(built / f"{name}-parquet", tmp_path / name / "hub")
        rows = datasets.load_dataset(str(hub), split="train", cache_dir=tmp_path / "cache")
        assert ("boxes" in rows.features) == (name == "boxes")
