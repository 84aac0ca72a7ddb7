"""The layouts of ../shared/data: each is read rightly, or refused with a command that does so."""

import re

import pytest

from tests.sources.planned import plan, refusal

CAT, DOG = ("cat", 10, 10, 30, 40), ("dog", 10, 10, 30, 40)
CAR, ROTATED = ("Car", 10, 10, 30, 40), ("pen", 45, 5, 55, 45)
OPEN_CAT = ("/m/01yrx", 10, 10, 30, 40)

# What is looked at, and its right value.
BUILT = {
    "archives": (lambda p: (p.splits, p.classes), ((4, 0, 0), ["cat", "dog"])),
    "camvid-colour-masks": (
        lambda p: (p.task, p.splits, p.classes, p.values("train/train1.png")),
        ("segment", (2, 2, 0), ["Road", "Car"], {1, 2}),
    ),
    "caption-sidecars": (
        lambda p: (p.splits, p.column("1.png", "caption")),
        ((2, 0, 0), ["a drawing of 1 boxes"]),
    ),
    "chexpert-uncertain": (
        lambda p: [
            (p.labels(n := f"{i}/study1/view1_frontal.jpg"), p.column(n, "uncertain_labels"))
            for i in (1, 2, 3)
        ],
        [("Cardiomegaly", ["Edema"]), ("Edema Fracture", []), ("Edema", ["Cardiomegaly"])],
    ),
    "cityscapes": (
        lambda p: (p.task, p.splits, p.classes, p.values("lindau_000000_000019_leftImg8bit.png")),
        ("segment", (2, 1, 0), [], {7, 26}),
    ),
    "class-images-masks": (
        lambda p: (p.splits, p.classes, p.labels("Normal-2.png")),
        ((4, 0, 0), ["COVID", "Normal"], "Normal"),
    ),
    "coco-captions": (
        lambda p: (p.splits, p.column("2.jpg", "caption")),
        ((0, 2, 0), [f"A drawing of {n} boxes on a wall." for n in (2, 3)]),
    ),
    "coco-image-labels": (
        lambda p: (p.task, p.labels("x1.jpg"), p.labels("x2.jpg")),
        ("classify", "deer", "fox"),
    ),
    "coco-one-stale-path": (lambda p: (p.splits, p.boxes("12.jpg")), ((3, 0, 0), [CAT])),
    "coco-panoptic": (
        lambda p: (p.splits, p.boxes("1.jpg")),
        ((0, 1, 0), [("cat", 50, 0, 100, 50)]),
    ),
    "createml": (lambda p: p.boxes("0a1b0.jpg") + p.boxes("0a1b1.jpg"), [CAT, DOG]),
    "cvat-rotated-coco": (lambda p: p.boxes("a.jpg"), [ROTATED]),
    "cvat-xml": (lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"), [CAT, CAT]),
    "dota-labeltxt": (lambda p: (p.splits, p.boxes("train0.jpg")), ((2, 2, 0), [CAT])),
    "fiftyone-labels-json": (lambda p: (p.labels("/a.jpg"), p.labels("/b.jpg")), ("cat", "dog")),
    "flickr8k-captions": (lambda p: [len(row.columns["caption"]) for row in p.rows], [3, 3]),
    "food101-split": (
        lambda p: (p.splits, p.row("12.jpg").split, p.labels("22.jpg")),
        ((2, 0, 2), "test", "waffles"),
    ),
    "img2dataset-files": (
        lambda p: (p.splits, p.classes, p.column("10001.jpg", "caption")),
        ((4, 0, 0), [], ["a drawing of thing 000010001"]),
    ),
    "jpeg-binary-masks": (
        lambda p: (p.splits, p.values("c1.jpg"), p.mask("c1.jpg").sum()),
        ((2, 0, 0), {0, 1}, 2500),
    ),
    "kaggle-rle-masks": (
        lambda p: (
            p.splits,
            p.values("a1.jpg"),
            p.mask("a2.jpg").sum(),
            p.mask("a2.jpg")[10:15, 10:13].sum(),
        ),
        ((3, 0, 0), {0}, 15, 15),
    ),
    "kitti": (lambda p: (p.splits, p.boxes("000001.png")), ((2, 0, 0), [CAR])),
    "kitti-images-labels": (lambda p: (p.splits, p.boxes("000001.png")), ((2, 0, 0), [CAR])),
    "labelme-json": (lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"), [CAT, DOG]),
    "labelstudio-json": (lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"), [CAT, DOG]),
    "labelstudio-json-min": (lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"), [CAT, DOG]),
    "labelstudio-yolo-export": (
        lambda p: (p.format, p.splits, p.boxes("a.jpg")),
        ("yolo", (2, 0, 0), [CAT]),
    ),
    "list-first-row-lost": (lambda p: (p.splits, p.row("11.jpg").id), ((6, 0, 0), "apple_pie/11")),
    "mask-gif-grey-ids": (lambda p: (p.values("a.jpg"), p.values("b.jpg")), ({0, 1, 2}, {0, 2})),
    "mask-names-in-yaml": (
        lambda p: (p.splits, p.classes),
        ((2, 1, 0), ["background", "pointer", "scale"]),
    ),
    "masks-img-gt": (
        lambda p: (p.task, p.splits, p.values("test1.jpg")),
        ("segment", (2, 0, 2), {0, 1, 2}),
    ),
    "mnist-csv": (lambda p: (p.splits, _digits(p)), ((4, 0, 2), ["0", "1", "0", "1", "", ""])),
    "mnist-idx": (lambda p: (p.splits, _digits(p)), ((4, 0, 4), ["0", "1", "2", "1"] * 2)),
    "nih-bbox-csv": (lambda p: p.boxes("1_000.png"), [("Cardiomegaly", 10.5, 10, 30.5, 40)]),
    "openimages-fiftyone-folder": (
        lambda p: (p.splits, p.boxes("83f9.jpg")),
        ((0, 3, 0), [OPEN_CAT]),
    ),
    "openimages-v6-folder": (lambda p: (p.splits, p.boxes("a1.jpg")), ((2, 0, 0), [OPEN_CAT])),
    "retinanet-csv": (lambda p: (p.splits, p.boxes("tr0_jpg.rf.0a1b0.jpg")), ((2, 2, 2), [CAT])),
    "roboflow-keras-txt": (
        lambda p: (p.splits, p.boxes("tr1_jpg.rf.0a1b1.jpg")),
        ((2, 2, 2), [("dog", 50, 10, 70, 40), CAT]),
    ),
    "roboflow-masks": (
        lambda p: (p.task, p.splits, p.classes),
        ("segment", (2, 2, 2), ["background", "cat"]),
    ),
    "test-folder-as-class": (
        lambda p: (p.splits, p.classes, p.labels("c.jpg")),
        ((4, 0, 2), ["bad", "ok"], ""),
    ),
    "tiny-imagenet": (
        lambda p: (p.splits, p.labels("val_0.JPEG"), p.labels("val_1.JPEG")),
        ((4, 2, 1), "n01629819", "n01443537"),
    ),
    "yolo-box-then-polygon": (lambda p: p.boxes("a.jpg"), [("cat", 60, 30, 80, 40)]),
    "yolo-class-names-in-lines": (lambda p: (p.splits, p.boxes("a.jpg")), ((2, 1, 0), [CAT])),
    "yolo-classes-gbk": (lambda p: p.classes, ["\u732b", "\u72d7"]),
    "yolo-double-extension": (lambda p: p.boxes("a.webp.jpg"), [CAT]),
    "yolo-folder-named-mask": (
        lambda p: [p.boxes(f"/{n}/1.jpg")[0][0] for n in p.classes],
        ["mask", "no_mask"],
    ),
    "yolo-pose-no-yaml": (
        lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"),
        [("0", 10, 10, 30, 40), ("0", 50, 10, 70, 40)],
    ),
    "yolo-stale-annotations": (lambda p: p.row("1.jpg").objects.boxes[0].xmin, 0.4),
    "yolo-two-train-folders": (
        lambda p: [p.row(f"{n}/0001.jpg").named for n in (2023, 2024)],
        [["cat"], ["dog"]],
    ),
}

# What the refusal names, the flags of the command that is right, and then the same two.
REFUSED = {
    "camvid-kaggle": (
        "train1_L.png",
        "--legend auto",
        lambda p: (p.splits, p.values("train1.png")),
        ((2, 2, 0), {1, 2}),
    ),
    "celeba-official": (
        "list_attr_celeba.txt",
        "partition.txt --multi-label --split-names",
        lambda p: (p.splits, p.labels("1.jpg")),
        ((2, 1, 1), "Bald Young"),
    ),
    "coco-rotated-five-values": (
        "five values",
        "xywhr",
        lambda p: p.boxes("a.jpg") + p.boxes("b.jpg"),
        [ROTATED, ("pen", 30, 20, 70, 30)],
    ),
    "csv-for-each-image": (
        "shape, colour",
        "--label-column shape",
        lambda p: (p.splits, p.labels("0.png")),
        ((3, 0, 0), "round"),
    ),
    "cub200-split": (
        "train_test_split.txt",
        "0=test,1=train",
        lambda p: (p.splits, p.classes, p.row("Auklet_0002_1.jpg").split),
        ((2, 0, 2), ["001.Albatross", "002.Auklet"], "train"),
    ),
    "dogs-vs-cats": (
        "cat, dog",
        "--pattern",
        lambda p: (p.classes, p.labels("dog.1.jpg")),
        (["cat", "dog"], "dog"),
    ),
    "flowers102-mat": ("imagelabels.mat", "--source-format folders", lambda p: p.splits, (3, 0, 0)),
    "gtsrb": (
        "Meta",
        "--join",
        lambda p: (p.splits, p.labels("Test/00000.png"), p.labels("Test/00001.png")),
        ((2, 0, 2), "1", "0"),
    ),
    "ham10000-folder": (
        "HAM10000_metadata.csv",
        "--label-column dx",
        lambda p: (p.classes, p.labels("301.jpg")),
        (["mel", "nv"], "mel"),
    ),
    "hf-two-image-columns": (
        "padded_images",
        "--source-format jsonl",
        lambda p: (p.splits, p.classes, len(p.column("1.png", "caption"))),
        ((2, 0, 0), [], 1),
    ),
    "imagenet-kaggle": (
        "validation",
        "LOC_val_solution.csv",
        lambda p: (p.splits, p.labels("val_00000001.JPEG"), p.labels("val_00000002.JPEG")),
        ((4, 2, 1), "n01443537", "n01629819"),
    ),
    "mask-config-yaml": (
        "not YOLO's",
        "--masks",
        lambda p: (p.task, p.splits),
        ("segment", (2, 0, 0)),
    ),
    "masks-ade20k-full": (
        "t1_seg.png",
        "--legend auto",
        lambda p: (p.splits, p.values("t1.jpg")),
        ((1, 1, 0), {0, 1}),
    ),
    "mvtec": (
        "000_mask.png",
        "--task classify",
        lambda p: (p.splits, p.classes),
        ((2, 0, 2), ["crack", "good"]),
    ),
    "nested-copy": (
        "chest_xray",
        "--pattern",
        lambda p: (p.splits, p.classes),
        ((2, 2, 2), ["ILL", "NORMAL"]),
    ),
    "oid-toolkit": (
        "Label/",
        "--task detect",
        lambda p: (p.splits, p.boxes("vH.jpg")),
        ((2, 2, 0), [("Human face", 10, 10, 30, 40)]),
    ),
    "openimages-confidence-zero": (
        "Confidence",
        "--multi-label",
        lambda p: (p.labels("a1.jpg"), p.labels("a2.jpg"), p.column("a2.jpg", "absent_labels")),
        ("/m/01yrx", "", ["/m/01yrx"]),
    ),
    "oxford-pets": (
        "trainval.txt",
        "--pattern",
        lambda p: (p.splits, p.classes, p.row("beagle_2.jpg").split),
        ((2, 0, 2), ["Abyssinian", "beagle"], "test"),
    ),
    "tags-with-spaces": (
        "looks like several",
        "--multi-label",
        lambda p: " ".join(p.classes),
        "agriculture clear cloudy haze primary road water",
    ),
    "yolo-in-batch-folders": (
        "batch10.txt",
        "--task detect",
        lambda p: (p.splits, p.boxes("batch10.jpg") + p.boxes("batch20.jpg")),
        ((4, 0, 0), [CAT, DOG]),
    ),
}


def _digits(planned):
    assert all(row.image.shape == (28, 28) for row in planned.rows)
    rows = sorted(planned.rows, key=lambda row: (row.split != "train", row.row))
    return ["".join(row.labels) for row in rows]


@pytest.fixture
def command(data, name, monkeypatch):
    folder = data / "layouts" / name
    monkeypatch.chdir(folder)
    return re.match(r"Command: (.*)", (folder / "EXPECTED.txt").read_text())[1]


def test_every_layout_is_held_to_a_result(data):
    assert {f.parent.name for f in data.glob("layouts/*/EXPECTED.txt")} == {*BUILT, *REFUSED}


@pytest.mark.parametrize("name", BUILT)
def test_it_is_read_rightly(command, name):
    planned, (seen, right) = plan(command), BUILT[name]
    assert (seen(planned), planned.rejected) == (right, [])


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_a_command_that_is_right(command, name):
    named, flags, seen, right = REFUSED[name]
    message, offered = refusal(command)
    assert named in message.partition("\n")[0]
    planned = plan(next((line for line in offered if flags in line), None) or pytest.fail(message))
    assert (seen(planned), planned.rejected) == (right, [])
