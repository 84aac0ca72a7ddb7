import os
import shutil

import numpy as np
import pytest
from PIL import Image

import shardmill
from tests.sources.annotations.exports import HEIGHT, WIDTH, voc, write

SCRIPT = "<script>alert(1)</script>"
QUOTED = "a\" onerror=\"alert('x')<b>.png"


def _picture(seed, size=(120, 90)):
    cells = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


@pytest.fixture(scope="session")
def classified(tmp_path_factory):
    """A second version, with a leak, a rare class, odd images, a rejection and awkward names."""
    folder = tmp_path_factory.mktemp("classified")
    rows = [(f"{n}.jpg", _picture(n), "plain", "train") for n in range(8)]
    rows += [(f"{n}.jpg", _picture(n), SCRIPT, "test") for n in range(8, 13)]
    rows += [
        (QUOTED, _picture(20, (200, 100)), "rare", "train"),
        ("copy.jpg", _picture(0), SCRIPT, "test"),
        ("blank.png", Image.new("RGB", (64, 64), "white"), "plain", "train"),
        ("tiny.png", _picture(21, (16, 40)), "plain", "train"),
        ("<i>broken.jpg", b"no image", "plain", "train"),
    ]
    write(folder, {name: content for name, content, _, _ in rows})
    for chosen in (rows[1:], rows):
        manifest = [{"path": name, "label": label, "split": s} for name, _, label, s in chosen]
        shardmill.build(manifest, folder / "it's out", size=64, image_root=folder)
    return shardmill.open(folder / "it's out")


@pytest.fixture(scope="session")
def detected(tmp_path_factory):
    """Boxes and masks in gzipped shards of raw pixels."""
    folder = tmp_path_factory.mktemp("detected")
    boxes = {
        "a": [("cat", 0, 0, 31, 32), ("cat", 10, 10, 42, 42), ("dog", 100, 2, 196, 98)],
        "b": [("cat", 5, 5, 5, 9)],
    }
    for seed, (name, objects) in enumerate(boxes.items()):
        files = {f"in/{name}.xml": voc(*objects), f"in/{name}.jpg": _picture(seed, (WIDTH, HEIGHT))}
        write(folder, files | {f"masks/{name}.png": Image.new("L", (WIDTH, HEIGHT), 2)})
    options = {"masks": folder / "masks", "compression": "gzip", "encoding": "raw"}
    shardmill.build(folder / "in", folder / "out", **options)
    return shardmill.open(folder / "out")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        arguments = [*quiet, "--disable-gpu", "--disable-quic", "--no-first-run"]
        started = playwright.chromium.launch(executable_path=chromium, args=arguments)
        yield started
        started.close()
