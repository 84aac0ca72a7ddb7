import numpy as np
import pytest

import shardmill
from tests.report.conftest import SCRIPT


def filled(histogram):
    return {one["from"]: one["count"] for one in histogram if one["count"]}


def test_classes_and_sources(classified):
    statistics = classified.metadata.statistics
    assert statistics["classes"] == {"train": {"plain": 10, "rare": 1}, "test": {SCRIPT: 6}}
    assert (statistics["blank"], statistics["tiny"]) == (1, 1)
    sources = statistics["sources"]
    assert sources["formats"] == {"jpeg": 14, "png": 3}
    assert sources["width"] == {"min": 16, "median": 120, "max": 200}
    assert next(iter(sources["common_sizes"].items())) == ("120x90", 14)
    assert filled(sources["shorter_side"]) == {0: 1, 64: 16}
    assert filled(sources["aspect_ratio"]) == {0: 1, 0.97: 1, 1.2: 14, 2: 1}


def test_boxes_on_the_bounds_between_sizes(detected):
    statistics = detected.metadata.statistics
    assert statistics["classes"] == {"train": {"cat": 2, "dog": 1}}
    assert statistics["unlabelled"] == {"train": 1}
    assert statistics["boxes"]["by_class"] == {
        "cat": {"small": 1, "medium": 1, "large": 0},
        "dog": {"small": 0, "medium": 0, "large": 1},
    }
    assert filled(statistics["boxes"]["per_image"]) == {0: 1, 3: 1}


def test_a_regression_has_a_target_and_no_classes(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    shardmill.build((images, np.array([0.5, 1.0, 10.5])), tmp_path / "out")
    statistics = shardmill.open(tmp_path / "out").metadata.statistics
    assert "classes" not in statistics
    assert statistics["target"]["mean"] == pytest.approx(4)
    assert filled(statistics["target"]["histogram"]) == {0.5: 2, 9.5: 1}
