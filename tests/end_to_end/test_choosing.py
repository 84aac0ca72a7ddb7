"""Merging sources and choosing rows, as a user does it."""

import json
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

import pytest

import shardmill
from shardmill.cli.main import main
from tests.support import build, class_folders, lines, metadata, records, shard_bytes


def test_voc_and_coco_become_one_dataset_with_every_box_rightly_named(data, tmp_path, capsys):
    voc, coco = data / "bccd-voc", data / "tiny-coco"
    assert main(["build", str(voc), str(coco), str(tmp_path), "--size", "32", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    wanted = {}
    for file in voc.glob("Annotations/*.xml"):
        corners = ("xmin", "xmax", "ymin", "ymax")
        boxes = [
            (own.findtext("name"), *(own.findtext(f"bndbox/{c}") for c in corners))
            for own in ET.parse(file).iterfind("object")
        ]
        names = [name for name, x1, x2, y1, y2 in boxes if x1 != x2 and y1 != y2]
        wanted["bccd-voc", f"{file.stem}.jpg"] = Counter(names)
    listed = json.loads((coco / "instances_train2017_small.json").read_text())
    categories = {category["id"]: category["name"] for category in listed["categories"]}
    for image in listed["images"]:
        own = (a["category_id"] for a in listed["annotations"] if a["image_id"] == image["id"])
        wanted["tiny-coco", image["file_name"]] = Counter(map(categories.get, own))
    classes, stored = metadata(result["path"])["classes"], {}
    for record in records(result["path"]).values():
        names = [name.decode() for name in record["image/object/class/text"]]
        assert [classes[number] for number in record["image/object/class/label"]] == names
        file = Path(record["image/filename"][0].decode())
        stored[record["source"][0].decode(), file.name] = Counter(names)
    assert (stored, result["written"], len(classes)) == (wanted, 380, 84)


def test_a_second_source_decodes_only_its_own_images(tmp_path):
    one, two = (class_folders(tmp_path / name, classes=("cat", name)) for name in ("dog", "fox"))
    options = {"split": "train=0.5,test=0.5", "stratify": True, "size": 16, "similar": "off"}
    build(one, tmp_path / "out", **options)
    both = [shardmill.Source(one), shardmill.Source(two, split="test")]
    result = build(both, tmp_path / "out", **options)
    changes = [result.changes[kind] for kind in ("added", "removed", "moved")]
    assert (result.decoded, changes, result.splits) == (20, [20, 0, 0], {"train": 10, "test": 30})
    assert shard_bytes(result.path) == shard_bytes(build(both, tmp_path / "new", **options).path)
    assert not build(both[::-1], tmp_path / "out", **options).published


def test_excluded_rows_are_counted_by_cause_and_by_no_gate(tmp_path, capsys):
    source = class_folders(tmp_path / "source", each=12, classes=("cat", "dog", "odd"))
    (source / "odd/broken.jpg").write_text("never read")
    (tmp_path / "ids").write_text("cat/000.jpg\n")
    command = ["build", str(source), str(tmp_path / "out"), "--size=16", "--max-rejects=0"]
    command += ["--drop-labels=odd", "--where=id < 'dog/009'", f"--exclude={tmp_path / 'ids'}"]
    command += ["--max-per-class=9"]
    causes = "13 by --drop-labels, 3 by --where, 2 by --max-per-class, 1 by --exclude"
    for more in (["--dry-run"], []):
        assert main(command + more) == 0
        assert f"  excluded   {causes}\n" in capsys.readouterr().out
    version = tmp_path / "out/v0001"
    assert causes in (version / "report.html").read_text()
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    counts = {"drop_labels": 13, "where": 3, "max_per_class": 2, "exclude": 1}
    assert (result["status"], result["rows"], result["written"]) == ("unchanged", 37, 18)
    assert result["excluded"] == metadata(version)["excluded"] == counts
    assert Counter(line["reason"] for line in lines(version)) == {"excluded": 19}


def test_the_share_of_max_rejects_is_of_the_chosen_rows(tmp_path):
    source = class_folders(tmp_path / "source", each=2)
    for name in ("cat/bad.jpg", *(f"dog/{n}.jpg" for n in range(50))):
        (source / name).write_text("junk")
    with pytest.raises(shardmill.DataError, match="allows 0"):
        build(source, tmp_path / "out", keep_labels="cat", max_rejects="10%")


def test_a_class_that_too_few_groups_have_gets_a_warning(tmp_path):
    rows = [{"id": str(n), "label": "rare" if n < 4 else "usual", "g": n // 4} for n in range(40)]
    options = {"no_image": True, "id_column": "id", "split": "train=0.7,test=0.3"}
    source = shardmill.Source(rows, group_by="g")
    result = build(source, tmp_path, stratify=True, **options)
    assert any(w.startswith("The test split has no example of rare: ") for w in result.warnings)
    for fold in range(2):
        examples = shardmill.data_source(tmp_path, "train", fold=(fold, 2))
        assert set(Counter(int(examples[n]["g"]) for n in range(len(examples))).values()) == {4}
