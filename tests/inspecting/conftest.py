import csv
import io
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill.cli.main import main


def _picture(number, width=24, height=16):
    """A smooth picture that is like no other, and like none of its own reflections."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 5, y * 7, np.full_like(x, number * 19 % 256)]).astype(np.uint8)


@pytest.fixture(scope="session")
def picture():
    return _picture


@pytest.fixture(scope="session")
def encoded():
    def encode(pixels, format="PNG", **options):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, format, **options)
        return file.getvalue()

    return encode


@pytest.fixture(scope="session")
def write_records():
    """Writes records as the tutorials do, with TensorFlow. Returns the offset of each."""
    import tensorflow as tf

    def feature(value):
        values = value if isinstance(value, list) else [value]
        if values and isinstance(values[0], bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
        if values and isinstance(values[0], float):
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    def write(path, records, compression=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        offsets = [0]
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for record in records:
                features = tf.train.Features(feature={k: feature(v) for k, v in record.items()})
                serialized = tf.train.Example(features=features).SerializeToString()
                writer.write(serialized)
                offsets.append(offsets[-1] + len(serialized) + 16)
        return offsets[:-1]

    return write


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its exit code and what it printed."""

    def run(*words):
        capsys.readouterr()
        code = main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def rebuilt(cli, tmp_path):
    """Runs the command that an export gives, and opens the result."""

    def build(export, *options):
        output = tmp_path / "rebuilt"
        words = [output if word == "OUTPUT" else word for word in shlex.split(export.command)[1:]]
        result = cli(*words, *options)
        assert result.code == 0, result.err
        return shardmill.open(output)

    return build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the version's folder of each kind of dataset, which is built once."""
    root = tmp_path_factory.mktemp("inspecting")
    for number in range(12):
        Image.fromarray(_picture(number)).save(root / f"{number}.png")
        Image.fromarray(_picture(number, 10 + number, 30 - number)).save(root / f"m{number}.png")
        mask = np.zeros((16, 24), np.uint8)
        mask[4:12, 6 : 8 + number] = 1 + number % 2
        Image.fromarray(mask).save(root / f"mask{number}.png")

    def pet(n):
        return {
            "path": f"{n}.png",
            "label": "" if n >= 9 else ("cat", "dog", "émeu")[n % 3],
            "split": "test" if n >= 9 else "train",
            "weight": "" if n % 4 == 0 else n + 0.1,
            "code": f"00{n}",
            "sizes": str([n] * (n % 3)),
        }

    def box(n, label="", *corners):
        cells = dict(zip(("xmin", "ymin", "xmax", "ymax"), corners or [""] * 4, strict=True))
        return {"path": f"{n}.png", "label": label, **cells, "mask": f"mask{n}.png"}

    pets = [pet(n) for n in range(12)]
    boxes = [box(n, ("cat", "dog")[n % 2], 6, 4, 8 + n, 12) for n in range(5)]
    tags = [{"path": f"m{n}.png", "label": str(["a", "b", "c"][n % 3 :])} for n in range(6)]
    tutorial = {"image/encoded": "image_raw", "image/class/label": "label"}
    kinds = {
        "png": ([*pets, pet(0) | {"path": "gone.png"}], {"encoding": "png", "shards": 4}),
        "gzip": (pets, {"encoding": "png", "compression": "gzip", "shards": 2}),
        "raw": (pets, {"encoding": "raw", "rename": tutorial, "dali_index": True, "shards": 2}),
        "multi": (tags, {"encoding": "raw", "multi_label": True}),
        "regression": (
            [{"path": f"m{n}.png", "label": n / 4 + 0.125} for n in range(6)],
            {"rename": {"image/encoded": "image"}, "channels": 1},
        ),
        "boxes": ([*boxes, box(0, "dog", 1, 1, 5, 3), box(5)], {"encoding": "png"}),
        "table": (
            [{"id": f"row{n}", "label": "ab"[n % 2], "size": n} for n in range(4)],
            {"no_image": True, "id_column": "id"},
        ),
    }
    versions = {}

    def build(kind):
        if kind not in versions:
            rows, options = kinds[kind]
            with open(root / f"{kind}.csv", "w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(rows)
            output = tmp_path_factory.mktemp(kind) / "out"
            shardmill.build(root / f"{kind}.csv", output, workers=1, quiet=True, **options)
            versions[kind] = output / "v0001"
        return versions[kind]

    return build
