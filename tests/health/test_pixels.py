import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill.health.pixels import mean_and_std
from shardmill.versions.version import open_version
from tests.health.workers import Apart
from tests.support import build, metadata


def assert_as_decoded(result, tolerance):
    records = [record for record in shardmill.open(result.path) if record.split == "train"]
    pixels = np.concatenate([r.pixels.reshape(-1, r.pixels.shape[2]) for r in records])
    stored = metadata(result.path)
    assert stored["pixel_mean"] == pytest.approx(pixels.mean(0), abs=tolerance)
    assert stored["pixel_std"] == pytest.approx(pixels.std(0), abs=tolerance)


@pytest.mark.parametrize("options", [{}, {"size": 40, "fit": "pad"}, {"channels": 1}])
def test_they_are_those_of_the_decoded_images(tmp_path, options):
    (tmp_path / "in/cat").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "in/cat/a.jpg")
    Image.fromarray(noise[:90, :50]).save(tmp_path / "in/cat/b.png")
    assert_as_decoded(build(tmp_path / "in", tmp_path / "out", **options), 0.001)


def test_beyond_the_sample_they_are_near_whatever_the_shards(tmp_path):
    """Encoding lowers the deviation of such noise by several levels."""
    chance = np.random.default_rng(0)
    images = chance.integers(0, 128, (4000, 8, 8, 3)) + chance.integers(0, 128, (4000, 1, 1, 1))
    source = images.astype(np.uint8), np.zeros(4000, int)
    one = build(source, tmp_path / "one", encoding="jpeg")
    assert_as_decoded(one, 0.2)
    many = build(source, tmp_path / "many", encoding="jpeg", shards=9, compression="gzip")
    found = mean_and_std(open_version(many.path), Apart(count=3, fewest_rows=1))
    assert found == tuple(metadata(one.path)[key] for key in ("pixel_mean", "pixel_std"))
