"""The HEIC decoder's version counts only for HEIC images."""

import shutil

import pytest

from shardmill.imaging import recipe
from tests.support import build, class_folders


@pytest.fixture
def install(monkeypatch):
    """Makes this version of pi-heif seem installed, or with None no version."""
    others = tuple(item for item in recipe._installed() if item[0] != "pi-heif")

    def install(version):
        found = (*others, ("pi-heif", version)) if version else others
        monkeypatch.setattr(recipe, "_installed", lambda: found)

    return install


@pytest.mark.parametrize(("before", "after"), [(None, "1.4"), ("1.3", "1.4"), ("1.3", None)])
def test_other_images_are_not_decoded_again(tmp_path, install, before, after):
    source = class_folders(tmp_path / "in", 2)
    install(before)
    build(source, tmp_path / "out", size=16)
    install(after)
    assert build(source, tmp_path / "out", size=16).status == "unchanged"
    grown = build(class_folders(source, 1, ["emu"]), tmp_path / "out", size=16)
    assert (grown.decoded, grown.reused) == (1, 4)


def test_heic_images_are_decoded_again_by_another_decoder(tmp_path, install, data):
    source = class_folders(tmp_path / "in", 1)
    shutil.copy(data / "pillow-formats/avif/hopper.heif", source / "cat")
    assert build(source, tmp_path / "out", size=16).written == 3
    install("99")
    assert build(source, tmp_path / "out", size=16).decoded == 3
