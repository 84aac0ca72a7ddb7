"""These tests run where the frameworks are installed, and the rest of Shardmill's needs are not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

ROOT = Path(__file__).resolve().parents[2]
WHOLE_PYTHON = ROOT / ".venv" / "bin" / "python"

if "SHARDMILL_KERAS_HUB" not in os.environ:  # set by run.sh
    collect_ignore_glob = ["test_*.py"]

_BUILD = """
import shardmill
shardmill.build("photos.csv", "photos", size=32, shards=3, quiet=True)
shardmill.build("boxes.csv", "boxes", shards=2, compression="gzip", quiet=True)
shardmill.build("tags.csv", "tags", multi_label=True, encoding="raw", quiet=True)
for name in ("photos", "boxes", "tags"):
    for format in ("parquet", "webdataset", "arrayrecord"):
        shardmill.export(name, f"{name}-{format}", format, quiet=True)
"""


@pytest.fixture(scope="session")
def whole():
    """Runs the Python that has all of Shardmill. Returns what it printed."""

    def run(*arguments, cwd=None, **env):
        command = [WHOLE_PYTHON, *map(str, arguments)]
        return subprocess.check_output(command, cwd=cwd, env=os.environ | env, text=True)

    return run


def _draw(folder, n):
    """Saves a picture with up to two shapes, and its mask. Returns the shapes' boxes."""
    random = np.random.default_rng(n)
    picture = Image.fromarray(random.integers(0, 90, (6, 8, 3), np.uint8)).resize((96, 64))
    mask, boxes = Image.new("L", picture.size), []
    for shape in range(n % 3):
        x, y, side = (int(v) for v in random.integers((0, 0, 26), (10, 24, 38)))
        box = (x + 48 * shape, y, x + 48 * shape + side, y + side)
        ImageDraw.Draw(picture).rectangle(box, ("red", "white")[shape])
        ImageDraw.Draw(mask).rectangle(box, shape + 1)
        boxes.append(",".join(map(str, (("red", "white")[shape], *box))))
    picture.save(folder / f"{n}.v1.jpg")
    mask.save(folder / f"{n}.png")
    return boxes


@pytest.fixture(scope="session")
def built(tmp_path_factory, whole):
    """Holds the datasets `photos`, `boxes` and `tags`, and exports such as `tags-parquet`."""
    folder = tmp_path_factory.mktemp("built")
    tables = {
        "photos": ["path,label,split,age,site"],
        "boxes": ["path,mask,label,xmin,ymin,xmax,ymax"],
        "tags": ["path,label,notes"],
    }
    for n in range(61):
        boxes, label = _draw(folder, n), ("none", "one", "deux é")[n % 3]
        split = "train" if n < 53 else "validation" if n < 58 else "hard_cases"
        tables["photos"] += [f"{n}.v1.jpg,{label},{split},{n or ''},site {n % 2}"]
        tables["boxes"] += [f"{n}.v1.jpg,{n}.png,{box}" for box in boxes or [",,,,"]]
        tables["tags"] += [f'{n}.v1.jpg,"{["a", "b", "c"][n % 3 :]}","{["x", "y"][: n % 3]}"'] * (
            n < 6
        )
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines), encoding="utf-8")
    whole("-c", _BUILD, cwd=folder)
    yield folder
    assert not {"tensorflow", "apache_beam"} & set(sys.modules)
