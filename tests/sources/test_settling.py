"""Promise 6 on layouts of this file's own: what is read, what is refused, and what is kept."""

import numpy as np
import pytest
from PIL import Image

from shardmill.model.errors import UsageError
from shardmill.options import SourceOptions
from shardmill.sources import EarlierReading, open_source
from shardmill.sources.paths.walk import Walker
from tests.sources.annotations.exports import CAT, CAT_LINE, DOG_LINE, coco, voc, write
from tests.sources.planned import plan, refusal
from tests.sources.reading import Distant, read_items

NAMES = [f"{kind}/{kind}{n}.jpg" for kind in ("cat", "dog") for n in range(3)]
CLASSES = dict.fromkeys(NAMES)
MASK = Image.fromarray(np.repeat([[0] * 100 + [1] * 100], 100, 0).astype(np.uint8))


def each(name, content=None):
    return {name.format(n): content for n in range(3)}


def rows(header, cell):
    return header + "".join(f"\n{name},{cell(n, name)}" for n, name in enumerate(NAMES))


@pytest.fixture
def lay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda files: write(tmp_path / "data", files)


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "x", "LICENSE.txt": "x", "train.py": "x", "train_log.csv": "epoch\n1"},
        {"classes.txt": "cat\ndog", "label_map.json": {"cat": 0, "dog": 1}, "mean.npy": b"x"},
        {"labels.csv": rows("file,label", lambda n, name: name[:3])},
        {"labels.csv": rows("file,class_id", lambda n, name: n // 3)},
        {"credits.csv": rows("file,photographer", lambda n, name: f"person {n}")},
        {"train.txt": "\n".join(NAMES)},
        {f"{name}.json": {"taken": {"year": 2020}} for name in NAMES},
    ],
)
def test_files_that_add_nothing_are_no_cause(lay, files):
    lay(CLASSES | files)
    found = plan("data out")
    assert (found.splits, found.classes, found.warnings) == ((6, 0, 0), ["cat", "dog"], "")
    assert not any(row.columns for row in found.rows)


@pytest.mark.parametrize("classes", [("mask", "no_mask"), ("mask", "face"), ("0", "1")])
def test_classes_whose_images_have_the_same_names_stay_classes(lay, classes):
    lay({name: None for kind in classes for name in each(kind + "/{}.png")})
    assert plan("data out").classes == sorted(classes)


@pytest.mark.parametrize(
    "files",
    [
        {"meta/TrainImages.txt": "\n".join(NAMES[:4]), "meta/TestImages.txt": "\n".join(NAMES[4:])},
        {"trainval.txt": "cat0\ncat1\ncat2\ndog0", "test.txt": "dog1\ndog2"},
        {"split.json": {"train": NAMES[:4], "test": NAMES[4:]}},
        {"about.csv": rows("file,split", lambda n, name: "test" if n > 3 else "train")},
    ],
)
def test_the_official_split_is_joined_unasked(lay, files):
    lay(CLASSES | files)
    found = plan("data out")
    assert (found.splits, found.row("dog1.jpg").split) == ((4, 0, 2), "test")
    assert found.labels("dog1.jpg") == "dog"


@pytest.mark.parametrize(
    "files",
    [
        each("masks/a{}.png", MASK),
        each("annotations/a{}.xml", voc(CAT)),
        {"boxes.json": coco({f"a{n}.jpg": [CAT] for n in range(3)})},
    ],
)
def test_boxes_and_masks_take_their_splits_from_lists(lay, files):
    lay(each("images/a{}.jpg") | files | {"train.txt": "a0\na1", "val.txt": "a2"})
    assert plan("data out").row("a2.jpg").split == "validation"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("ISIC_Training_Input/ISIC_{}.jpg", "ISIC_Training_GroundTruth/ISIC_{}_segmentation.png"),
        ("train/{}_sat.jpg", "train/{}_mask.png"),
        ("frames/img_{}.png", "out/mask_{}.png"),
        ("Original/{}.png", "Ground Truth/{}.png"),
        ("case7/case7_{}.tif", "case7/case7_{}_mask.tif"),
        ("rgb/a{}_cam.jpg", "labels/a{}_L.png"),
    ],
)
def test_masks_are_found_whatever_marks_their_names(lay, image, mask):
    root = lay(each(image) | each(mask, MASK))
    found = plan("data out")
    assert sorted((row.id, row.mask) for row in found.rows) == [
        (image.format(n), str(root / mask.format(n))) for n in range(3)
    ]


FOLDS = {
    f"{s}{k}.txt": "\n".join(NAMES[n::2]) for n, s in enumerate(("train", "test")) for k in "12"
}


@pytest.mark.parametrize(
    ("files", "cause", "offer"),
    [
        (
            CLASSES | {"x.csv": rows("file,label", lambda n, _: n % 2)},
            "other labels",
            "--join data/x.csv",
        ),
        (
            CLASSES | {"x.csv": rows("file,dx", lambda n, _: "ab"[n % 2])},
            "x.csv",
            "--join data/x.csv",
        ),
        (CLASSES | {f"{name[:3]}/ann/{name[4:]}.json": {} for name in NAMES}, "cat0", "folders"),
        (CLASSES | {f"Annotation/{name[:-4]}": voc(CAT) for name in NAMES}, "cat0", "folders"),
        (CLASSES | {"cat/gt/gt.txt": "1,1,10,10,20,30\n" * 6}, "gt.txt", "folders"),
        (
            each("a/cat/{}.jpg")
            | each("a/dog/{}.jpg")
            | {"labels.csv": "a/cat/,0\na/dog/,1\n" * 3},
            "labels.csv",
            "folders",
        ),
        (CLASSES | {name[:-3] + "png": MASK for name in NAMES}, "a mask of", "--masks data"),
        (each("a/rgb_{}.jpg") | each("b/depth_{}.jpg"), "depth_0.jpg", "folders"),
        (
            {f"{s}{d}/0.jpg": None for s in ("train", "test") for d in "AB"},
            "testA, testB",
            "{folder}",
        ),
        (
            {
                k: v
                for s in ("TR", "TE")
                for k, v in (
                    each(f"D-{s}/images/{s}{{}}.jpg") | each(f"D-{s}/masks/{s}{{}}.png", MASK)
                ).items()
            },
            "look like splits",
            "masks",
        ),
        (
            each("{}.jpg")
            | {"m.csv": 'file,shape\n0.jpg,"{""x"":1,""y"":2,""width"":3}"\n1.jpg,\n2.jpg,'},
            "seems to have boxes",
            "none",
        ),
        (CLASSES | FOLDS, "several ways", "--join data/test2.txt --join data/train2.txt"),
        (CLASSES | {"train_list.mat": b"MATLAB"}, "looks like the splits", "folders"),
        (each("scans/{}.jpg") | each("veins/{}.png", MASK), "a mask of", "--masks data/veins"),
        (each("HR/{}.png") | each("LR/{}.png"), "HR, LR", "unlabelled"),
        ({f"{d}/{n}": None for d in ("art", "photo") for n in NAMES}, "same folders", "{label}"),
        ({f"pets/{n[4:7]}_{n[7:]}": None for n in NAMES}, "cat, dog", "'pets/{label}_{}.jpg'"),
        (
            each("images/{}.jpg") | each("labels/{}.txt", "0 9 9 40 30"),
            "0 9 9",
            "--box-format xywh",
        ),
        (each("images/a{}.jpg") | each("gt/gt_a{}.txt", "1,2,x"), "gt_a0.txt", "folders"),
        (each("a{}.jpg") | {"labels.yaml": "a0.jpg: x\na1.jpg: y"}, "labels.yaml", "folders"),
        (each("a{}.jpg") | {"a0.xml": voc(CAT)}, "2 images such as a1.jpg", "voc"),
        (
            each("train/a{}.jpg") | {"val/b.jpg": None, "train.csv": "id,label\na0,x\na1,y\na2,x"},
            "val/b.jpg",
            "csv",
        ),
        (
            each("images/a{}.jpg")
            | each("labels/a{}.txt", f"{CAT_LINE}\n{DOG_LINE}")
            | {"boxes.json": coco({f"a{n}.jpg": [CAT] for n in range(3)})},
            "other boxes",
            "yolo",
        ),
        (
            {"a.jpg": None, "m.jsonl": '{"file": "a.jpg", "gt": [{"fbox": [1, 2, 3, 4]}]}'},
            "'gt'",
            "--task classify",
        ),
    ],
)
def test_a_doubt_stops_the_build_and_every_offer_can_be_run(lay, files, cause, offer):
    lay(files)
    message, offered = refusal("data out --size 64 --split train=0.5,test=0.5")
    assert cause in message.partition("\n")[0]
    assert any(offer in command for command in offered), message
    for command in offered:
        assert "--size 64x64 --split train=0.5,test=0.5" in command
        assert plan(command).rows


def test_files_beyond_the_sample_are_accounted_for_too(lay):
    lay({f"c{kind:02}/a.jpg": None for kind in range(12)} | {"c11/a.xml": voc(CAT)})
    assert "c11/a.xml have boxes" in refusal("data out")[0]


def test_a_list_may_name_images_beyond_the_sample(lay):
    names = [f"c{kind:02}/a{kind}.jpg" for kind in range(30)]
    lay(
        dict.fromkeys(names)
        | {"train.txt": "\n".join(names[:15]), "test.txt": "\n".join(names[15:])}
    )
    assert plan("data out").splits == (15, 0, 15)


def test_an_empty_export_beside_unlabelled_images_is_a_doubt(lay):
    lay(each("a{}.jpg") | {"project-7.json": ""})
    assert "project-7.json may hold the labels" in refusal("data out")[0]


def test_a_flag_that_does_nothing_says_so(lay):
    lay(CLASSES | {"m.csv": rows("file,label", lambda n, name: name[:3])})
    assert "--delimiter changes nothing" in plan("data out --delimiter ';'").warnings
    assert "no columns of boxes" in refusal("data/m.csv out --box-format xyxy")[0]


@pytest.mark.parametrize(
    ("command", "is_idle"),
    [
        ("data/plain.csv out", True),
        ("data/parts.csv out", False),
        ("data out --pattern '{label}/{}'", True),
        ("data out --pattern '{split}/{}'", False),
    ],
)
def test_split_names_without_a_split_column_say_so(lay, command, is_idle):
    tables = {"plain.csv": "file,label", "parts.csv": "file,split"}
    lay(CLASSES | {file: rows(top, lambda n, name: name[:3]) for file, top in tables.items()})
    found = plan(f"{command} --split-names cat=train,dog=test")
    assert ("--split-names changes nothing" in found.warnings) == is_idle
    assert found.splits == ((6, 0, 0) if is_idle else (3, 0, 3))


@pytest.mark.parametrize(("first", "is_odd"), [("0", True), ("cat", False)])
def test_a_no_value_among_numbered_classes_gets_a_warning(lay, first, is_odd):
    lay(CLASSES | {"m.csv": rows("file,label", lambda n, name: (first, "1", "NaN")[n % 3])})
    assert ("--drop-labels=NaN" in plan("data/m.csv out").warnings) == is_odd
    found = plan("data/m.csv out --drop-labels=NaN")
    assert (found.classes, found.warnings) == (sorted([first, "1"]), "")


@pytest.mark.parametrize(
    ("files", "before", "placed", "warning"),
    [
        (each("img/{}.jpg") | each("gt/{}.png", MASK), "class-folders", (None, "gt"), "as masks"),
        (CLASSES | {"setid.mat": b"x"}, "class-folders", (None, "cat"), "setid.mat"),
        (
            CLASSES | {"a/split.json": {"test": NAMES[:3], "train": NAMES[3:]}},
            "class-folders",
            (None, "cat"),
            "--join",
        ),
        (
            each("up/{}.jpg") | each("used/{}.jpg") | each("test/{}.jpg"),
            "class-folders",
            (None, "test"),
            "split-folders",
        ),
        (each("a{}.jpg") | {"m.csv": "file,dx,sex\na0.jpg,a,f"}, "unlabelled", (None,), "dx"),
    ],
)
def test_an_output_keeps_its_reading_with_a_warning(lay, files, before, placed, warning):
    source = open_source(lay(files), SourceOptions(), earlier=EarlierReading("v0001", before))
    first = min(read_items(source), key=lambda row: row.id)
    assert (source.format, (first.split, *first.labels)) == (before, placed)
    assert "as it was for v0001" in source.warnings[0]
    assert warning in source.warnings[0]


def test_a_source_that_was_laid_out_anew_is_read_anew(lay):
    root = lay({f"{split}/{name}": None for split in ("train", "test") for name in NAMES})
    source = open_source(root, SourceOptions(), earlier=EarlierReading("v0001", "class-folders"))
    assert (source.format, source.warnings) == ("split-folders", [])


def test_a_new_colour_cannot_renumber_the_classes(lay):
    red = Image.new("RGB", (200, 100), "red")
    root, options = (
        lay(each("images/{}.jpg") | each("masks/{}.png", red)),
        SourceOptions(legend="auto"),
    )
    same, other = (
        EarlierReading("v0001", "masks", class_ids={c: 1}) for c in ("#ff0000", "#ffff00")
    )
    assert len(read_items(open_source(root, options, earlier=same))) == 3
    with pytest.raises(UsageError, match="'1 #ffff00'"):
        read_items(open_source(root, options, earlier=other))


def test_the_driver_sees_only_a_sample_of_a_large_tree(tree, write, monkeypatch):
    root = tree(*(f"class{kind}/{n}.jpg" for kind in range(40) for n in range(3)))
    write("classes.txt", "".join(f"class{kind}\n" for kind in range(40)))
    images, whole = Walker.images, []

    def spied(self, folder="", **options):
        whole.extend([folder] * (not folder))
        return images(self, folder, **options)

    monkeypatch.setattr(Walker, "images", spied)
    source = open_source(root, SourceOptions(pattern="{label}/{number}.jpg"))
    open_source(root, SourceOptions())
    assert not whole
    workers = Distant(3, fewest_rows=10)
    assert len(read_items(source, workers)) == 120
    assert len(workers.parts) > 1 and all(part.portable for part in workers.parts)
