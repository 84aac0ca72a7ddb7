"""The options that choose rows."""

import random
import re
import shlex
from collections import Counter

import pytest
from PIL import Image

from shardmill import UsageError
from shardmill.options import BuildOptions
from shardmill.planning.mapping_file import read_mapping
from tests.planning.planned_sources import Chosen, table
from tests.support import draw

LABELS = ["cat", "dog", "puppy", "Not sure", "cat"]
THREE = "train=0.8,validation=0.1,test=0.1"
BOXES = "path,label,xmin,ymin,xmax,ymax,score"


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    rows = [
        (f"{n}.jpg", LABELS[n % 5], n % 30 if n % 7 else "", "AB"[n % 2], f"p{n // 4}")
        for n in range(400)
    ]
    return table(tmp_path_factory.mktemp("pets") / "list.csv", "path,label,age,site,owner", rows)


@pytest.fixture
def boxes(tmp_path):
    rows = ["a.jpg,cat,1,1,9,9,0.9", "a.jpg,dog,2,2,9,9,0.2", "b.jpg,fox,1,1,9,9,0.9"]
    return table(tmp_path / "boxes.csv", BOXES, [*rows, "c.jpg,dog,1,1,9,9,0.1"])


def refused(source, **options):
    with pytest.raises(UsageError) as error:
        Chosen(source, **options)
    return str(error.value)


def test_mapping_comes_first_and_dropped_classes_get_no_id(pets):
    chosen = Chosen(pets, map_labels="puppy=dog", drop_labels="Not sure")
    assert (chosen.classes, chosen.totals) == ({"cat": 0, "dog": 1}, {"cat": 160, "dog": 160})
    assert chosen.excluded == {"drop_labels": 80}
    first = chosen.rejected[0]
    assert (first.id, first.row, first.reason) == ("3.jpg", 5, "excluded")
    assert first.detail == "--drop-labels leaves out its label 'Not sure'"
    kept = Chosen(pets, map_labels={"puppy": "dog"}, keep_labels=["dog"])
    assert (kept.totals, kept.excluded) == ({"dog": 160}, {"keep_labels": 240})
    swapped = Chosen(pets, map_labels=["cat=dog", "dog=cat"])
    assert (swapped.named["0.jpg"], swapped.named["1.jpg"]) == (["dog"], ["cat"])


def test_later_versions_keep_class_ids_and_splits(pets):
    one = Chosen(pets, split=THREE)
    two = Chosen(pets, one, split=THREE, map_labels="puppy=young", drop_labels="cat", sample="50%")
    assert two.classes == {**one.classes, "young": 4}
    assert two.splits.items() < one.splits.items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop_labels": "cat,not sure"}, "'not sure', which no row has. Did you mean 'Not sure'?"),
        ({"keep_labels": "dgo"}, "Did you mean 'dog'?"),
        ({"map_labels": "pupy=dog"}, "Did you mean 'puppy'?"),
        ({"map_labels": "puppy=dog", "drop_labels": "puppy"}, "Mapping comes first: it is 'dog'"),
        ({"drop_labels": "cat", "keep_labels": "cat,dog"}, "both name 'cat'"),
        ({"drop_labels": LABELS}, "leaves no class"),
        ({"map_labels": "absent.csv"}, "Give a file, or pairs as OLD=NEW"),
        ({"map_labels": "cat="}, "write each as NAME=VALUE"),
        ({"map_labels": "cat=a,cat=b"}, "only once"),
        ({"map_labels": {"cat": None}}, "with --drop-labels"),
        ({"keep_labels": []}, "at least one"),
        ({"drop_labels": ""}, "give names"),
        ({"where": "aeg > 3"}, "Did you mean 'age'?"),
        ({"where": "age > 3", "columns": "site"}, "only those of --columns"),
        ({"where": "label != 'dgo'"}, "Did you mean 'dog'?"),
        ({"where": "split == 'tset'", "split": THREE}, "Did you mean 'test'?"),
        ({"where": "site > 3"}, "a number is needed"),
        ({"where": "site = 'A'"}, "Compare with =="),
        ({"sample": "100"}, "such as 10%"),
        ({"sample": 0.0}, "above 0"),
        ({"sample": "101%"}, "up to 100%"),
        ({"max_per_class": 0}, "at least 1"),
        ({"max_per_class": 5, "label_column": "none"}, "needs labels"),
        ({"drop_labels": "cat", "label_column": "none"}, "needs labels"),
    ],
)
def test_what_names_nothing_is_refused(pets, options, message):
    assert message in refused(pets, **options)


def test_a_label_that_has_gone_does_not_stop_the_same_job(tmp_path):
    one = Chosen(table(tmp_path / "a.csv", "path,label", ["1.jpg,a", "2.jpg,b"]), drop_labels="b")
    two = Chosen(table(tmp_path / "a.csv", "path,label", ["1.jpg,a"]), one, drop_labels="b")
    assert two.warnings == "--drop-labels names 'b', which no row has."


def test_a_label_may_hold_a_comma(tmp_path):
    source = table(tmp_path / "a.csv", "path,label", ['1.jpg,"tench, Tinca"', "2.jpg,b", "3.jpg,c"])
    assert Chosen(source, drop_labels=["tench, Tinca", "b"]).named == {"3.jpg": ["c"]}
    assert Chosen(source, map_labels="b=c,tench, Tinca=fish").totals == {"fish": 1, "c": 2}


@pytest.mark.parametrize(
    "text",
    [
        "a, b=café\r\n\r\n1 = x\r\n",
        '\ufeffold,new\n"a, b",cafe\u0301\n1,x',
        "a, b\tcafé\n1\tx\n1\tx",
        "From;To\na, b;café\n1;x\n",
        'sep=,\nremark,new,old,\n,café,"a, b",\nsure,x,1,\n,,,\n',
        "a, b;café;\n1;x;\n;;",
        '{"a, b": "café", "1": "x"}',
    ],
)
def test_the_forms_of_a_mapping_file(tmp_path, text):
    (file := tmp_path / "day=1").write_bytes(text.encode())
    given = BuildOptions.from_flat({"map_labels": [str(file)]}).choice.map_labels
    assert read_mapping(given, None) == {"a, b": "café", "1": "x"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a=b\nc\n", "line 2 is not an old and a new name"),
        ("a=b\na=c\n", "line 2: 'a' is mapped to 'b' already"),
        ('{"a": null}', "key 'a' is not"),
        ('{"a": ', "not valid JSON"),
        ("\n", "maps no label"),
    ],
)
def test_a_bad_mapping_file(tmp_path, text, message):
    (tmp_path / "map").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_mapping(str(tmp_path / "map"), None)


def test_the_warning_of_lookalikes_gives_a_mapping_that_works(tmp_path):
    rows = ["1.jpg,Red fox", "2.jpg,red fox", "3.jpg,REDFOX"]
    warning = Chosen(source := table(tmp_path / "a.csv", "path,label", rows)).warnings
    _, mapping = shlex.split(re.search("--map-labels .*", warning)[0])
    mapped = Chosen(source, map_labels=mapping)
    assert (mapped.totals, mapped.warnings) == ({"red fox": 3}, "")


def test_rows_of_one_id_are_chosen_before_they_conflict(tmp_path):
    rows = ["1.jpg,cat,Ann", "1.jpg,unsure,Bo", "2.jpg,dog,Bo", "2.jpg,cat,Cy"]
    source = table(tmp_path / "a.csv", "path,label,by", rows)
    chosen = Chosen(source, where="by == 'Ann'")
    assert (chosen.named, [r.row for r in chosen.rejected]) == ({"1.jpg": ["cat"]}, [3, 4])
    assert Chosen(source, drop_labels="unsure").named == {"1.jpg": ["cat"]}


def test_keep_labels_leaves_an_unlabelled_split(tmp_path):
    rows = ["1.jpg,cat,train", "2.jpg,dog,train", "3.jpg,,train", "4.jpg,,test"]
    chosen = Chosen(table(tmp_path / "a.csv", "path,label,split", rows), keep_labels="cat")
    assert (chosen.named, chosen.excluded) == ({"1.jpg": ["cat"], "4.jpg": []}, {"keep_labels": 2})


def test_an_image_outlasts_its_labels(tmp_path):
    rows = ["1.jpg,cat|kitten|sofa", "2.jpg,sofa", "3.jpg,dog", "3.jpg,sofa"]
    source = table(tmp_path / "a.csv", "path,labels", rows)
    options = {"multi_label": True, "map_labels": "kitten=cat", "drop_labels": "sofa"}
    chosen = Chosen(source, **options)
    assert chosen.named == {"1.jpg": ["cat"], "2.jpg": [], "3.jpg": ["dog"]}
    assert (chosen.rejected, chosen.counts.labels, chosen.counts.emptied) == (
        [],
        {"drop_labels": 3},
        1,
    )
    assert sorted(Chosen(source, **options, where="len(label) > 0").rows) == ["1.jpg", "3.jpg"]


def test_boxes_are_mapped_and_dropped(boxes):
    chosen = Chosen(boxes, map_labels="dog=cat", drop_labels="fox")
    assert chosen.named == {"a.jpg": ["cat", "cat"], "b.jpg": [], "c.jpg": ["cat"]}
    assert (chosen.classes, chosen.rejected) == ({"cat": 1}, [])
    assert Chosen(boxes, where="label == 'cat'").named == {"a.jpg": ["cat", "dog"]}
    sure = Chosen(boxes, where="score > 0.5")
    assert (sure.named, sure.excluded) == ({"a.jpg": ["cat"], "b.jpg": ["fox"]}, {"where": 1})


def test_a_source_keeps_its_ids_unless_classes_go(data):
    coco = data / "tiny-coco"
    whole, renamed = Chosen(coco), Chosen(coco, map_labels="dog=hound")
    assert (renamed.classes["hound"], renamed.classes["toothbrush"]) == (18, 90)
    two = Chosen(coco, map_labels="bicycle=cycle,motorcycle=cycle", keep_labels="person,cycle,bear")
    assert two.classes == {"bear": 1, "cycle": 2, "person": 3}
    assert two.totals["person"] == whole.totals["person"]
    later = Chosen(coco, whole, keep_labels="person")
    assert (later.classes, later.warnings) == (whole.classes, "")


@pytest.mark.parametrize("dropped", ["0", "ant"])
@pytest.mark.parametrize("header", ["path,label", BOXES])
def test_numbers_keep_the_names_that_labels_gives_them(tmp_path, header, dropped):
    rest = ",1,1,9,9,1" * (header == BOXES)
    source = table(tmp_path / "a.csv", header, [f"{n}.jpg,{n}{rest}" for n in range(3)])
    options = {"labels": ["ant", "bee", "cow"], "where": "label in ('bee', 'cow')"}
    chosen = Chosen(source, drop_labels=dropped, **options)
    assert chosen.named == {"1.jpg": ["bee"], "2.jpg": ["cow"]}
    assert Chosen(source, map_labels="0=2", **options).totals == {"bee": 1, "cow": 2}


def test_a_regression_is_chosen_by_a_condition(tmp_path):
    rows = [*(f"{n}.jpg,{n}.5" for n in range(20)), "x.jpg,unknown"]
    source = table(tmp_path / "a.csv", "path,label", rows)
    chosen = Chosen(source, drop_labels="unknown", where="label < 10")
    assert (chosen.kind, chosen.excluded) == ("float", {"where": 10, "drop_labels": 1})
    for options in ({"drop_labels": "unknown,1.5"}, {"keep_labels": "1.5"}):
        assert "a regression target" in refused(source, **options)
    assert "a regression target" in refused(source, drop_labels="unknown", max_per_class=1)


def test_class_masks_are_not_relabelled(tmp_path):
    draw(tmp_path / "images/1.jpg", 1)
    (tmp_path / "masks").mkdir()
    Image.new("L", (48, 40), 1).save(tmp_path / "masks/1.png")
    (tmp_path / "legend.txt").write_text("1 road\n2 car\n")
    options = {"masks": tmp_path / "masks", "legend": tmp_path / "legend.txt"}
    assert "cannot change class masks" in refused(tmp_path / "images", drop_labels="car", **options)
    assert list(Chosen(tmp_path / "images", where="id != 'x'", **options).rows) == ["1.jpg"]


def test_where_sees_typed_columns_the_label_the_split_and_the_id(pets):
    chosen = Chosen(pets, where=["age >= 18 and site != 'B'", "label != 'cat' or id == '20.jpg'"])
    wanted = [n for n in range(0, 400, 2) if n % 7 and n % 30 >= 18 and (0 < n % 5 < 4 or n == 20)]
    assert set(chosen.rows) == {f"{n}.jpg" for n in wanted}
    assert len(chosen.classes) == 4
    for stratify in (False, True):
        whole = Chosen(pets, split=THREE, stratify=stratify).splits
        some = Chosen(pets, split=THREE, stratify=stratify, where="split != 'train'").splits
        assert some == {name: split for name, split in whole.items() if split != "train"}


def test_a_column_named_id_has_another_name(tmp_path):
    source = table(tmp_path / "a.csv", "path,label,id", ["a.jpg,x,1", "b.jpg,x,2"])
    assert list(Chosen(source, where="column_id == 2").rows) == ["b.jpg"]
    assert "The column id is column_id" in Chosen(source, where="id != 2").warnings


def test_a_sample_lies_within_a_larger_one_and_spans_the_splits(pets):
    small, large = (Chosen(pets, sample=s, split="train=0.5,test=0.5") for s in (0.1, "20%"))
    assert small.splits.items() < large.splits.items()
    assert (len(small.rows), len(large.rows)) == (pytest.approx(40, 0.3), pytest.approx(80, 0.3))
    assert set(small.splits.values()) == {"train", "test"}
    assert Chosen(pets, sample=0.1, seed=1).rows.keys() != small.rows.keys()
    assert len(Chosen(pets, sample=1.0).rows) == 400
    grouped = Chosen(pets, sample="30%", group_by="owner").rows.values()
    assert set(Counter(row.columns["owner"][0] for row in grouped).values()) == {4}


def test_max_per_class_counts_the_rows_that_are_left(pets, tmp_path):
    few, more = Chosen(pets, max_per_class=10), Chosen(pets, max_per_class=100)
    assert few.totals == dict.fromkeys(LABELS, 10)
    assert more.totals == dict.fromkeys(LABELS, 80) | {"cat": 100}
    assert few.rows.keys() < more.rows.keys()
    (tmp_path / "ids").write_text("\n".join(few.rows))
    options = {"exclude": tmp_path / "ids", "where": "site == 'A'", "map_labels": "puppy=dog"}
    other = Chosen(pets, max_per_class=20, split=THREE, stratify=True, **options)
    assert [other.shares(label) for label in ("cat", "dog", "Not sure")] == [[16, 2, 2]] * 3
    assert (other.excluded["exclude"], other.warnings) == (40, "")


def test_max_per_class_takes_whole_groups_while_any_fits(tmp_path):
    rows = [(f"{n}.jpg", "a", f"g{n // 4}") for n in range(40)]
    rows += [(f"b{n}.jpg", "b", "large") for n in range(30)]
    source = table(tmp_path / "a.csv", "path,label,group", rows)
    chosen = Chosen(source, max_per_class=10, group_by="group")
    assert sorted(Counter(r.columns["group"][0] for r in chosen.rows.values()).values()) == [
        4,
        4,
        10,
    ]


def test_max_per_class_serves_rare_classes_first_in_any_order(tmp_path):
    rows = [(f"{n}.jpg", "person|kite" if n < 5 else "person") for n in range(100)] + [
        ("x.jpg", "")
    ]
    results = [
        Chosen(table(tmp_path / "a.csv", "path,labels", own), multi_label=True, max_per_class=8)
        for own in (rows, random.Random(0).sample(rows, len(rows)))
    ]
    assert (results[0].totals, results[0].named["x.jpg"]) == ({"person": 8, "kite": 5}, [])
    assert results[0].named == results[1].named
