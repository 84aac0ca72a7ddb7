import pytest

from shardmill.model.errors import UsageError
from shardmill.sources.pattern import PathPattern
from tests.sources.annotations.exports import CAT, CAT_LINE, DOG, write
from tests.sources.planned import plan, refusal


@pytest.fixture
def lay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *images, **files: write(tmp_path, dict.fromkeys(images) | {
        name.replace("_", "."): text for name, text in files.items()
    })  # fmt: skip


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("{split}/{label}.{}.jpg", "val/cat.1.JPG", {"split": "val", "label": "cat"}),
        ("{label}_{}.jpg", "great_dane_12.jpg", {"label": "great_dane"}),
        ("{label}_{}.jpg", "cat_12_jpg.rf.a1.jpg", {"label": "cat"}),
        ("{age}_{sex}_{}", "20_1_0_2017.jpg", {"age": "20", "sex": "1"}),
        ("**/{label}/{}", "a/b/cat/1.png", {"label": "cat"}),
        ("{case}/{case}_{}.png", "p1/p1_2.png", {"case": "p1"}),
        ("{{a}} (1)+/{label}.png", "{a} (1)+/cat.png", {"label": "cat"}),
        ("{case}/{case}_{}.png", "p1/p2_2.png", None),
        ("{label}.jpg", "a/cat.jpg", None),
    ],
)
def test_fields(pattern, path, fields):
    assert (PathPattern(pattern).match(path) or [None])[0] == fields


def test_a_pattern_gives_labels_splits_and_typed_columns_and_counts_the_rest(lay):
    lay("d/train/cat_3_p1.jpg", "d/Valid/dog_12_p2.jpg", "d/cover.jpg", "d/train/x.png")
    found = plan("d out --pattern '{split}/{label}_{age}_{who}.jpg' --group-by who")
    assert (found.splits, found.labels("p2.jpg")) == ((1, 1, 0), "dog")
    assert found.row("p2.jpg").columns == {"age": [12], "who": [b"p2"]}
    assert "Left out 2 images that do not match --pattern, such as cover.jpg" in found.warnings


def test_a_field_may_be_a_regression_target(lay):
    lay("d/31_a.jpg", "d/7_b.jpg")
    found = plan("d out --pattern '{age}_{}' --label-column age --column-type age=float")
    assert (found.classes, found.labels("a.jpg")) == ([], "31")


def test_a_pattern_adds_to_boxes_and_to_a_manifest(lay):
    lay("d/images/x_val.jpg", m_csv="file,label\nd/images/x_val.jpg,cat")
    write(lay(), {"d/labels/x_val.txt": CAT_LINE})
    assert plan("d out --pattern 'images/{}_{split}.jpg'").splits == (0, 1, 0)
    found = plan("m.csv out --pattern '**/{site}_{}.jpg'")
    assert (found.labels(".jpg"), found.column(".jpg", "site")) == ("cat", ["x"])


@pytest.mark.parametrize(
    ("pattern", "message"), [("{label}/{}.jpg", "such as 'a.jpg'"), ("{a b}.jpg", "is no field")]
)
def test_a_bad_pattern(lay, pattern, message):
    lay("d/a.jpg")
    assert message in refusal(f"d out --pattern '{pattern}'")[0]


def test_tables_give_labels_splits_and_columns(lay):
    lay("d/x/a.jpg", "d/y/b.png", l_csv="id,breed\na,pug\nb,dingo\ngone,pug", test_txt="y/b.png")
    lay(more_jsonl='{"file": "C:\\\\old\\\\a.jpg", "kg": 2.5}')
    found = plan("d out --join l.csv --join test.txt --join more.jsonl")
    assert [(found.labels(n), found.row(n).split) for n in ("a.jpg", "b.png")] == [
        ("pug", "train"),
        ("dingo", "test"),
    ]
    assert (found.classes, found.column("a.jpg", "kg")) == (["dingo", "pug"], [2.5])
    assert "l.csv has 1 row for no image" in found.warnings


def test_a_table_joins_a_manifest_by_its_ids(lay):
    lay("a.jpg", "b.jpg", m_csv="file,key,label\na.jpg,k1,cat\nb.jpg,k2,dog")
    lay(s_csv="key,split,patient\nk1,val,p\nk2,train,q")
    found = plan("m.csv out --id-column key --join s.csv --group-by patient")
    assert (found.row("a.jpg").split, found.labels("a.jpg")) == ("validation", "cat")


def test_a_table_of_boxes_and_a_row_for_each_label(lay):
    lay(
        "d/a.jpg",
        b_csv="file,class,xmin,ymin,xmax,ymax\na.jpg,cat,20,10,60,50\na.jpg,dog,100,20,180,90",
    )
    assert plan("d out --join b.csv").boxes("a.jpg") == [CAT, DOG]
    assert plan("d out --join b.csv --task classify --multi-label").labels("a.jpg") == "cat dog"


def test_the_first_row_of_a_list_is_no_header(lay):
    lay("d/x/one.jpg", "d/x/two.jpg", "d/y/six.jpg", test_txt="one\ntwo")
    assert plan("d out --join test.txt").splits == (1, 0, 2)


def test_an_image_in_two_lists_is_kept_for_evaluation_and_one_in_none_is_left_out(lay):
    lay(*(f"d/x/{n}a.jpg" for n in range(4)), train_txt="0a.jpg\n1a.jpg\n2a.jpg", val_txt="2a.jpg")
    found = plan("d out --join val.txt --join train.txt")
    assert (found.splits, "Left out 1 image" in found.warnings) == ((2, 1, 0), True)


def test_labels_that_disagree_reject_the_image(lay):
    lay("d/a.jpg", "d/b.jpg", p_csv="file,label\na.jpg,x\nb.jpg,y", q_csv="file,label\na.jpg,y")
    assert set(plan("d out --join p.csv --join q.csv").rejected) == {("a.jpg", "label_conflict")}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,label\na.jpg,x", r"t.csv line 2: 'a.jpg' could be p/a.jpg or q/a.jpg"),
        ("file,label\nz.jpg,x", "no column of it names the images"),
        ("file,split\np/a.jpg,0\nq/a.jpg,1", "--split-names 0=test,1=train"),
    ],
)
def test_a_join_that_is_not_clear(lay, table, message):
    lay("d/p/a.jpg", "d/q/a.jpg", t_csv=table)
    with pytest.raises(UsageError, match=message):
        plan("d out --join t.csv")
