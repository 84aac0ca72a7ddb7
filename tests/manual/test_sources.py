"""The pages on what a build reads: sources, downloads, archives and annotations."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shardmill
from tests.manual.blocks import block
from tests.manual.shell import build_each, enter, enter_all
from tests.support import build, class_folders, draw

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def labels_by_id(source, **options):
    built = shardmill.open(build(source, f"{source}-built", **options).path)
    return {record.id: (record.split, *record.labels) for record in built}


def write_coco(path, names=("cat", "dog"), points=("left_eye", "right_eye", "nose", "tail")):
    """Writes an image for each class, with one object that has an outline and points."""
    outline = {"bbox": [4, 4, 20, 20], "segmentation": [[4, 4, 24, 4, 24, 24, 4, 24]]}
    outline["keypoints"] = [8, 8, 2, 16, 8, 2, 8, 16, 2, 16, 16, 2]
    coco = {"images": [], "annotations": [], "categories": []}
    for n, name in enumerate(names, 1):
        draw(Path(path).with_name(f"{name}.jpg"), name)
        coco["images"].append({"id": n, "file_name": f"{name}.jpg", "width": 48, "height": 40})
        coco["annotations"].append({"id": n, "image_id": n, "category_id": n, **outline})
        coco["categories"].append({"id": n, "name": name, "keypoints": points})
    Path(path).write_text(json.dumps(coco))


def test_a_folder_a_table_and_parquet(photos):
    folder, table = build_each(block("sources.md", "build list.csv").commands())
    assert len(folder) == len(table) == 40
    Path("beans/data").mkdir(parents=True)
    for split, name in ("train", "cat"), ("test", "dog"):
        images = [{"bytes": p.read_bytes(), "path": p.name} for p in photos.glob(f"{name}/*")]
        pd.DataFrame({"image": images, "label": name}).to_parquet(f"beans/data/{split}-0.parquet")
    (beans,) = build_each(block("sources.md", "beans/").commands())
    assert beans.counts == {"train": 20, "test": 20}


def test_the_three_trees():
    found = []
    for n, (start, end) in enumerate([(0, 26), (26, 56), (56, None)]):
        for line in block("sources.md", "pets/cat/1.jpg").code.splitlines():
            if path := line[start:end].strip():
                draw(f"{n}/{path}", path)
        found.append(sorted(labels_by_id(f"{n}/pets").values()))
    assert found == [
        [("train", "cat"), ("train", "dog")],
        [("test",), ("train", "cat"), ("validation", "cat")],
        [("train",), ("train",)],
    ]


@pytest.mark.parametrize(
    ("manifest", "name", "expected"),
    [
        (block("sources.md", "file_name,"), "metadata.csv", {"0001.png": ("train", "cat")}),
        (
            block("sources.md", "split,image_uri"),
            "a.csv",
            {"images/1.jpg": ("train", "cat"), "images/2.jpg": ("validation", "dog")},
        ),
        (
            block("sources.md", "TRAINING,").with_ours("gs://bucket/", ""),
            "vertex.csv",
            {
                "1.jpg": ("train", "cat"),
                "2.jpg": ("train", "dog"),
                "3.jpg": ("train", "cat", "dog"),
            },
        ),
        (
            block("sources.md", "my photo"),
            "a.txt",
            {"n01440764/my photo.JPEG": ("train", "0"), "n01443537/2.JPEG": ("train", "1")},
        ),
        (block("sources.md", '{"path"'), "a.jsonl", {"1.jpg": ("train", "cat")}),
    ],
    ids=["hugging-face", "csv", "vertex", "list", "jsonl"],
)
def test_manifests(manifest, name, expected):
    for path in expected:
        draw(path, path)
    Path(name).write_text(manifest.code)
    assert labels_by_id(name, multi_label=name == "vertex.csv") == expected


def test_sources_in_python(photos):
    paths = sorted(photos.glob("*/*"))
    images, labels = np.stack([Image.open(path) for path in paths]), np.arange(40) % 2
    arrays = {"x_train": images[:30], "y_train": labels[:30]}
    arrays |= {"x_test": images[30:], "y_test": labels[30:]}
    # Keras would download it.
    mnist = SimpleNamespace(
        load_data=lambda: ((images[:30], labels[:30]), (images[30:], labels[30:]))
    )
    names = {"frame": pd.read_csv("list.csv"), "images": images, "labels": labels, "paths": paths}
    names["keras"] = SimpleNamespace(datasets=SimpleNamespace(fashion_mnist=mnist))
    block("sources.md", "shardmill.build(frame").run(names)
    whole, divided = {"train": 40}, {"train": 30, "test": 10}
    counts = [shardmill.open(f"out/v000{n}").counts for n in range(1, 5)]
    assert counts == [whole, whole, divided, whole]
    block("sources.md", "numpy.savez").run(arrays)
    assert build("digits.npz", "digits").splits == divided


def test_a_download_in_doubt(data):
    shutil.copytree(data / "layouts/dogs-vs-cats/data/train", "dogs-vs-cats/train")
    session = block("downloads.md", "$ shardmill")
    (command,) = session.commands()
    assert f"$ {command}\n{enter(command, exit_code=2)}" == session.code
    by_names, by_folders = build_each(re.findall(r"^ +(shardmill .*)", session.code, re.M))
    assert (by_names.classes, by_folders.classes) == (["cat", "dog"], [])


def test_patterns():
    for n, (split, name) in enumerate([("train", "great_dane"), ("test", "pug")]):
        draw(f"pets/images/{name}_12.jpg", n)
        draw(f"scans/{split}/p{n}/ill_{n}.png", n)
        draw(f"faces/3{n}_a.jpg", n)
    pets, scans, faces = build_each(block("downloads.md", "build pets").commands())
    assert pets.classes == ["great_dane", "pug"]
    assert {r.split: r.columns["patient"] for r in scans} == {"train": "p0", "test": "p1"}
    assert sorted(record.label for record in faces) == [30.0, 31.0]


def test_joins(data):
    shutil.copytree(data / "layouts/cub200-split/data/CUB_200_2011", "CUB_200_2011")
    for n in range(3):
        draw(f"images/{n}.jpg", n)
    Path("labels.csv").write_text("image,label\n0.jpg,cat\n1.jpg,dog\n2.jpg,cat\n")
    Path("test.txt").write_text("2.jpg\n")
    joined, birds = build_each(block("downloads.md", "--join labels.csv").commands())
    assert (joined.classes, joined.counts) == (["cat", "dog"], {"train": 2, "test": 1})
    assert birds.counts == {"train": 2, "test": 2}


def test_archives_and_records(photos):
    shutil.make_archive("download", "zip", photos)
    class_folders(Path("vendor-a"), each=20, classes=["cat", "fox"])
    shutil.make_archive("vendor-b", "gztar", photos)
    enter_all(block("merging.md", "download.zip"))
    out, smaller, merged = map(shardmill.open, ("out", "smaller", "merged"))
    assert 0 < len(smaller) < len(out) == 40
    assert (len(merged), merged.classes) == (80, ["cat", "dog", "fox"])


def test_sources_with_their_own_options():
    write_coco("vendor-a/instances.json", ["car", "bus"])
    write_coco("packed/instances.json", ["Automobile"])
    shutil.make_archive("vendor-b", "zip", "packed")
    Path("job.toml").write_text(block("merging.md", "[[source]]").code)
    enter("shardmill build --job job.toml")
    (record,) = shardmill.open("dataset").split("test")
    assert (record.id, record.boxes[0].label) == ("b:Automobile.jpg", "car")

    class_folders(Path("b"), each=1)
    Path("a.csv").write_text(f"path,kind,site\n{draw('1.jpg', 1)},cat,A\n")
    block("merging.md", "Source(").run({})
    assert shardmill.open("out").counts == {"train": 1, "test": 2}


def test_boxes_and_masks():
    write_coco("path/to/coco/instances.json")
    voc = Path("VOCdevkit/VOC2012")
    for image, mask in (voc / "JPEGImages", voc / "SegmentationClass"), ("photos", "masks"):
        draw(f"{image}/1.jpg", 1)
        Path(mask).mkdir()
        Image.new("L", (48, 40), 1).save(f"{mask}/1.png")
    (voc / "ImageSets/Segmentation").mkdir(parents=True)
    (voc / "ImageSets/Segmentation/train.txt").write_text("1\n")
    (voc / "Annotations").mkdir()
    (voc / "Annotations/1.xml").write_text("<annotation><filename>1.jpg</filename></annotation>")
    coco, segmented, masked = build_each(block("detection.md", "VOCdevkit").commands())
    assert [len(record.boxes) for record in coco] == [1, 1]
    assert (segmented.classes[1], segmented[0].mask.shape) == ("aeroplane", (40, 48))
    assert masked[0].mask.shape == (512, 512)


def test_a_table_of_boxes():
    for name in ("a.jpg", "b.jpg"):
        draw(name, name, (200, 100))
    Path("boxes.csv").write_text(block("detection.md", "path,label,xmin").code)
    built = shardmill.open(build("boxes.csv", "out").path)
    boxes = {record.id: [box.label for box in record.boxes] for record in built}
    assert boxes == {"a.jpg": ["cat", "dog"], "b.jpg": []}


def test_instance_masks_and_keypoints():
    write_coco("path/to/coco/instances.json")
    enter_all(block("objects.md", "--task instances"))
    assert shardmill.open("out/v0001")[0].instance_masks.shape == (1, 640, 640)
    assert shardmill.open("out/v0002")[0].keypoints.shape == (1, 4, 3)
    assert Path("look.png").exists()
    shutil.rmtree("out")
    write_coco("birds/instances.json", points=list("1234"))
    (birds,) = build_each(block("objects.md", "--swap-points").commands())
    assert list(birds.metadata.keypoints.mirrored) == [1, 0, 3, 2]


def test_a_step():
    write_coco("annotations.json", ["face", "cat"])
    Path("steps.py").write_text(block("steps.md", "def blur_faces").code)
    (built,) = build_each(block("steps.md", "--step").commands())
    kept = {record.id: record.image_file == Path(record.id).read_bytes() for record in built}
    assert kept == {"face.jpg": False, "cat.jpg": True}
