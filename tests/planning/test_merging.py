"""Several sources in one dataset."""

import re
import tomllib

import numpy as np
import pytest
from PIL import Image

from shardmill import Source, UsageError
from shardmill.cli.job import read_job
from tests.planning.planned_sources import Chosen, table
from tests.support import class_folders, draw

HALVES = "train=0.5,test=0.5"


@pytest.fixture
def north(tmp_path):
    rows = [(f"{n}.jpg", ["cat", "dog"][n % 2], n) for n in range(30)]
    return table(tmp_path / "north/list.csv", "path,label,age", rows)


@pytest.fixture
def south(tmp_path):
    rows = [f"{n}.jpg;{['ant', 'dog'][n % 2]};{n},5;x" for n in range(20)]
    return table(tmp_path / "south/list.csv", "path;animal;age;source", rows)


@pytest.fixture
def both(north, south):
    return [Source(north), Source(south, label_column="animal")]


def refused(*arguments, **options):
    with pytest.raises(UsageError) as error:
        Chosen(*arguments, **options)
    return str(error.value)


def test_classes_and_columns_merge_by_name(both):
    merged = Chosen(both)
    assert (len(merged.rows), merged.classes) == (50, {"ant": 0, "cat": 1, "dog": 2})
    assert merged.rows["1.jpg"].columns == {"age": [1.0], "source": [b"north/list"]}
    assert merged.rows["south/list:1.jpg"].columns == {
        "age": [1.5],
        "original_source": [b"x"],
        "source": [b"south/list"],
    }
    assert merged.types == {
        "age": ("float", "scalar"),
        "original_source": ("bytes", "optional"),
        "source": ("bytes", "scalar"),
    }
    assert "'age' is int64 in north/list, float in south/list" in merged.warnings
    assert len(Chosen(both, where="source == 'south/list' and age > 10").rows) == 10
    assert "Did you mean 'south/list'" in refused(both, where="source == 'south'")


def test_no_row_moves_as_sources_come_go_and_change_places(north, both):
    alone = Chosen(north, split=HALVES)
    two = Chosen(both, alone, split=HALVES)
    assert alone.splits.items() < two.splits.items()
    assert two.classes == {"cat": 0, "dog": 1, "ant": 2}
    assert Chosen(both, split=HALVES).splits == two.splits
    assert Chosen(both[::-1], alone, split=HALVES).splits == two.splits
    assert Chosen(north, two, split=HALVES).splits == alone.splits
    last = Chosen(both[1].path, two, split=HALVES, label_column="animal")
    assert last.splits | alone.splits == two.splits
    assert Chosen(both[::-1], last, split=HALVES).splits.items() > last.splits.items()


def test_a_source_is_known_by_its_name_or_else_its_path(tmp_path, north):
    east = table(tmp_path / "east.csv", "path,label", ["1.jpg,cat"])
    one = Chosen([north, Source(east)])
    moved = table(tmp_path / "moved/east.csv", "path,label", ["1.jpg,cat"])
    assert Chosen([Source(moved), north], one).rows.keys() == one.rows.keys()
    renamed = Chosen([north, Source(east, name="far")], one)
    assert renamed.rows["east:1.jpg"].columns["source"] == [b"far"]
    clash = [north, Source(east, name="far"), Source(moved, name="east")]
    assert "was once named 'east'" in refused(clash, renamed)


def test_a_fixed_split_is_left_whole(north, south):
    for stratify in (False, True):
        sources = [north, Source(south, name="made", split="train", label_column="animal")]
        splits = Chosen(sources, split=HALVES, stratify=stratify).splits
        assert {split for name, split in splits.items() if name.startswith("made:")} == {"train"}
        assert set(splits.values()) == {"train", "test"}
    fixed = [Source(north, split="train"), Source(south, split="val", label_column="animal")]
    merged = Chosen(fixed, split=HALVES)
    assert (merged.shares("dog"), "divides no source" in merged.warnings) == ([15, 10, 0], True)


def test_a_source_has_its_own_mapping_before_the_shared_one(tmp_path, north):
    numbers = table(tmp_path / "numbers.csv", "path,label", ["1.jpg,0", "2.jpg,1"])
    assert "'numbers' are numbers (0, 1)" in Chosen([Source(north), numbers]).warnings
    sources = [north, Source(numbers, map_labels={0: "dog", 1: "fox"})]
    merged = Chosen(sources, map_labels="dog=canine,fox=canine")
    assert (merged.totals, merged.warnings) == ({"cat": 15, "canine": 17}, "")
    wrong = [north, Source(numbers, map_labels="cat=dog")]
    assert refused(wrong).startswith("In the source 'numbers': --map-labels names 'cat'")


def test_folders_arrays_and_several_labels(tmp_path):
    folders = class_folders(tmp_path / "photos", each=2)
    tags = table(tmp_path / "tags.csv", "path,labels", ["1.jpg,cat|Dog"])
    arrays = np.zeros((2, 8, 8, 3), np.uint8), ["cat", "cat"]
    merged = Chosen([folders, Source(tags, multi_label=True), Source(arrays)])
    assert (merged.kind, merged.totals) == ("multi", {"cat": 5, "dog": 2, "Dog": 1})
    assert sum(name.startswith("source3:") for name in merged.rows) == 2
    assert merged.warnings.endswith("pass --map-labels Dog=dog")


def test_rows_without_labels_do_not_join_a_labelled_split(tmp_path):
    labelled = table(tmp_path / "a.csv", "path,label,split", ["1.jpg,cat,train"])
    bare = table(tmp_path / "b.csv", "path", ["1.jpg", "2.jpg"])
    assert {(r.id, r.reason) for r in Chosen([labelled, Source(bare)]).rejected} == {
        ("b:1.jpg", "no_label"),
        ("b:2.jpg", "no_label"),
    }
    assert not Chosen([labelled, Source(bare, split="test")]).rejected


def test_sources_that_agree_keep_their_own_class_ids(data):
    coco = data / "tiny-coco"
    merged = Chosen([Source(coco), Source(coco, name="again", split="test")])
    assert merged.classes == Chosen(coco).classes
    numbers = [row.source_id for row in merged.rows.values() if row.source_id is not None]
    assert (len(merged.rows), len(numbers), len(set(numbers))) == (32, 16, 16)


def test_masks_merge_only_where_their_ids_agree(tmp_path):
    def masked(name, legend):
        draw(tmp_path / name / "images/1.jpg", name)
        (tmp_path / name / "masks").mkdir(exist_ok=True)
        Image.new("L", (48, 40), 1).save(tmp_path / name / "masks/1.png")
        (file := tmp_path / f"{name}.txt").write_text(legend)
        return Source(tmp_path / name, legend=file)

    first = masked("a", "1 road\n2 car\n")
    merged = Chosen([first, masked("b", "1 road\n3 bus\n")])
    assert merged.classes == {"road": 1, "car": 2, "bus": 3}
    assert "do not number their classes alike" in refused([first, masked("c", "1 car\n2 road\n")])


def test_what_cannot_be_merged(tmp_path, north, south):
    boxes = table(tmp_path / "boxes.csv", "path,label,xmin,ymin,xmax,ymax", ["1.jpg,a,1,1,5,5"])
    targets = table(tmp_path / "targets.csv", "path,label", ["1.jpg,0.5"])
    odd = table(tmp_path / "odd.csv", "path,label", ["targets:1.jpg,0.5"])
    for sources, message in (
        ([north, boxes], "'list' has neither boxes nor masks, 'boxes' has boxes"),
        ([north, targets], "those of 'targets' are a regression target"),
        ([north, north], "list.csv is given twice"),
        ([odd, targets], "could be one of the source 'targets'"),
        ([north, tmp_path / "absent"], "In the source 'absent': "),
    ):
        assert message in refused(list(map(Source, sources)))
    assert "named 'x'" in refused([Source(north, name="x"), Source(south, name="x")])
    assert "mixes sources" in refused([Source(north), {"path": "1.jpg"}])


def test_a_doubt_offers_the_table_that_settles_it(north, south):
    offered = re.search(r"\[\[source]].*(\n    .*)+", refused([Source(north), south]))[0]
    (own,) = tomllib.loads(offered)["source"]
    assert own == {"path": str(south), "label_column": "animal"}


def test_the_tables_of_a_job_file(tmp_path, north, south):
    (tmp_path / "names.txt").write_text("ant=bug\n")
    (job := tmp_path / "job.toml").write_text(
        'drop-labels = ["cat"]\n[[source]]\npath = "north/list.csv"\n[[source]]\n'
        'path = "south/list.csv"\nname = "s"\nsplit = "test"\nlabel-column = "animal"\n'
        'map_labels = "names.txt"\n'
    )
    merged = Chosen(**read_job(str(job)))
    assert (merged.shares("dog"), merged.shares("bug")) == ([15, 0, 10], [0, 0, 10])
    job.write_text('source = ["north/list.csv", "south/list.csv"]')
    assert [own.path for own in read_job(str(job))["source"]] == [str(north), str(south)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "a"', "source 1 has no path"),
        ('path = "a"\nsize = 224', "above the first [[source]]"),
        ('path = "a"\nlabel_colum = "x"', "Did you mean 'label_column'?"),
        ('path = "a"\nsplit = "train=0.8,test=0.2"', "Give one name"),
        ('path = "a"\nname = "a:b"', "without a colon"),
        ('path = "a"\nheader = 3', "--header cannot be 3"),
    ],
)
def test_a_bad_table(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(f"[[source]]\n{text}")
    with pytest.raises(UsageError, match=re.escape(message)):
        read_job(str(tmp_path / "job.toml"))
