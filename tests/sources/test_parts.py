"""However a source is cut, it gives what one reader gives."""

import gzip
import json
import os
import pickle
import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet
import pytest

from shardmill.model.errors import UsageError
from shardmill.model.rows import Row
from shardmill.options import SourceOptions
from shardmill.sources import open_source
from shardmill.sources.base import Remarks
from shardmill.sources.tables import lines, table
from tests.sources.reading import Distant, read_items


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that most rows of a small file lie beyond what opening looks at."""
    monkeypatch.setattr(table, "SAMPLE_ROWS", 4)


def outcome(path, workers, **options):
    source = open_source(path, SourceOptions(**options))
    items = read_items(source, workers)
    for item in items:
        if isinstance(item, Row):
            item.columns = {name: cell for name, cell in item.columns.items() if cell is not None}
    return items, replace(source, parts=None, finish=None)


def same_however_cut(path, **options):
    """Returns the items and the source."""
    alone = Distant(fewest_rows=10**9)
    whole = outcome(path, alone, **options)
    assert not alone.stages
    for count in (1, 3, 25):
        workers = Distant(count, fewest_rows=2)
        assert outcome(path, workers, **options) == whole
    assert sum(part.portable for part in workers.parts) > 1
    return whole


def labels_of(items):
    return [item.labels for item in items if isinstance(item, Row)]


CELLS = ["plain", "", '5" disk', '"a{d}b"', '"two{n}lines"', '"{n}{n}9.jpg{d}cat{d}x{n}"', '""']
CELLS += [
    '"say ""hi""{n}""again"""',
    '"stray"text',
    '"loose" ',
    "é",
    'a"{d}"b"',
    '"""{n}"""',
    ' "x',
]


@pytest.mark.parametrize("seed", range(40))
def test_delimited_text(write, seed):
    pick = random.Random(seed)
    mark, end = pick.choice([",", ";", "\t", ", ", "|"]), pick.choice(["\n", "\r\n", "\r"])
    cells = CELLS[:-1] if " " in mark else CELLS
    rows = [mark.join(("path", "label", "note")), *(f"{n}.jpg{mark}cat{mark}x" for n in range(5))]
    for number in range(60):
        row = mark.join((f"{number}.jpg", pick.choice(["cat", '"dog"']), pick.choice(cells)))
        rows += [row.format(d=mark, n=pick.choice([end, "\n"])), *[""] * (pick.random() < 0.2)]
    text = end.join(rows) + pick.choice(["", end, f'{end}z.jpg{mark}cat{mark}"open'])
    file = write("a.csv", text.encode(pick.choice(["utf-8", "utf-8-sig", "cp1252"])))
    items, _ = same_however_cut(file, delimiter=mark[0])
    assert len(items) == 65 + text.endswith("open")


def test_a_quoted_header_after_a_byte_order_mark(write):
    text = '\ufeff"my\nnote",path,label\n' + "".join(f'"a\nb",{n}.jpg,cat\n' for n in range(30))
    assert [row.row for row in same_however_cut(write("a.csv", text))[0]] == [*range(3, 63, 2)]


def test_a_quote_that_is_never_closed_names_its_line(write):
    rows = [f"{n}.jpg,cat\n" for n in range(1100)]
    file = write("a.csv", "".join(["path,label\n", *rows, 'a.jpg,"cat\n', *rows[:200]]))
    with pytest.raises(UsageError, match=r"line 1,102: a quote .* by line 1,302"):
        outcome(file, Distant(25, 2))


@pytest.mark.parametrize(
    ("first", "row"),
    [
        ("A list of my images\n# made today\n", "my {n}.jpg big cat\n{n}.png dog\nno image {n}\n"),
        ("My Vertex file\n", "TRAIN,gs://bucket/{n}.jpg,cat\n"),
        ("sep=;\npath;label\n", "{n}.jpg;cat\npath;label\n"),
        ("path,class,xmin,ymin,xmax,ymax\n", "{n}.jpg,cat,1,2,30,40\n{n}.jpg,cat,1,2,x,40\n"),
        ("", '{{"path": "{n}.jpg", "label": "cat"}}\n\nbroken\n'),
    ],
)
def test_other_text_formats(write, first, row):
    file = write("rows.txt", first + "".join(row.format(n=n) for n in range(30)))
    assert len(labels_of(same_however_cut(file)[0])) >= 30


@pytest.mark.parametrize(
    ("usual", "late", "options", "expected"),
    [
        ("1", ["NA", "2.5"], {}, [(), ("2.5",)]),
        ("1", ["NA", "cat"], {}, [("NA",), ("cat",)]),
        ("1", ["1.200", "2,5"], {}, [("1200",), ("2.5",)]),
        ("1.0", ["2.0", "3.0"], {}, [("2",), ("3",)]),
        ("a b", ["c", "d|e"], {"multi_label": True}, [("c",), ("d", "e")]),
        ("a", ["b", "a|b"], {"column_type": "label=bytes"}, [("b",), ("a|b",)]),
    ],
)
def test_late_labels_decide_how_all_are_read(write, usual, late, options, expected):
    labels = [usual] * 20 + late[:1] + [usual] * 20 + late[1:]
    file = write(
        "a.tsv", "path\tlabel\n" + "".join(f"{n}.jpg\t{v}\n" for n, v in enumerate(labels))
    )
    found = labels_of(same_however_cut(file, **options)[0])
    assert [found[20], found[-1]] == expected


@pytest.mark.parametrize("usual", ["cat", "3"])
@pytest.mark.parametrize(("other", "expected"), [("3,train", ()), ("-1,trian", ("-1",))])
def test_withheld_test_labels(write, usual, other, expected):
    rows = [f"{usual},train"] * 20 + [other] + [f"{usual},train"] * 20 + ["-1,test"] * 20
    file = write(
        "a.csv", "path,label,split\n" + "".join(f"{n}.jpg,{r}\n" for n, r in enumerate(rows))
    )
    assert labels_of(same_however_cut(file)[0])[-1] == expected


@pytest.mark.parametrize("seed", range(12))
def test_keys_that_come_late(write, seed):
    pick = random.Random(seed)
    keys = {"Label": "a", "label": "b", "class": "2.5", "split": "test", "Age": 3, "age ": 4}
    late = [dict(pick.sample([*keys.items()], pick.random() < 0.3)) for _ in range(50)]
    rows = (json.dumps({"path": f"{n}.jpg"} | more) for n, more in enumerate([{}] * 5 + late))
    assert len(same_however_cut(write("a.jsonl", "\n".join(rows)))[0]) == 55


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_encoding_that_shows_late(write, monkeypatch, encoding):
    monkeypatch.setattr(lines, "_FIRST_LINES", 1000)
    monkeypatch.setattr(lines, "_FIRST_BYTES", 0)
    text = "path,label\n" + f"{'a' * 60}.jpg,cat\n" * 2500 + "b.jpg,café\n"
    items, source = same_however_cut(write("a.csv", text.encode(encoding)))
    assert items[-1].labels == ("café",)
    assert ("text encoding" in source.detected) == (encoding == "cp1252")
    with pytest.raises(UsageError, match="NUL"):
        outcome(write("b.csv", text[:-6] + "\0" * 9), Distant(3, 2))


def test_a_file_that_changes_after_it_was_cut(write):
    text = "".join(f"{n}.jpg,cat\n" for n in range(30))
    parts = open_source(write("a.csv", text), SourceOptions()).parts(Distant(3, 2), None)
    write("a.csv", "first.jpg,dog\n" + text)
    with pytest.raises(UsageError, match="changed while it was read"):
        list(parts[1].rows(Remarks()))


def test_row_groups_and_equal_images(root):
    rows = {"image": [b"\x89PNG\0" + bytes([n % 7]) * 9999 for n in range(40)], "label": [1] * 40}
    pyarrow.parquet.write_table(pa.table(rows), root / "a.parquet", row_group_size=3)
    items, _ = same_however_cut(root / "a.parquet")
    assert [row.row for row in items] == [*range(1, 41)]
    assert items[14].id == items[14].filename == f"{items[0].id}-3"
    parts = open_source(root / "a.parquet", SourceOptions()).parts(Distant(3, 2), None)
    assert max(len(pickle.dumps(part)) for part in parts) < 9999


def test_row_numbers_go_on_from_file_to_file(write, root):
    rows = "".join(f"{n}.jpg,cat\n" for n in range(20))
    write("year=1/train.csv", f"path,label\n{rows}" + "\n" * 40)
    write("year=2/test.csv.gz", gzip.compress(f"Path,Label\n{rows}a,b,c\n".encode()))
    write("year=3/train.csv", f"path,label\n{rows}".encode("utf-16"))
    items, _ = same_however_cut(f"{root}/*/*.csv*")
    assert [item.row for item in items] == [*range(2, 22), *range(23, 44), *range(45, 65)]


@pytest.mark.parametrize("seed", range(10))
def test_a_tree_of_folders(tree, seed):
    pick = random.Random(seed)
    folders = ["", "a/", "a/b/", "a b/", "a-/c/d/e/f/", "é/"]
    names = ["{}.jpg", "{}.png", "{}_mask.png", "{}.txt", ".{}.jpg", os.fsdecode(b"\xe9{}.jpg")]
    root = tree(*(
        pick.choice(["train/", "test/"]) + pick.choice(folders) + pick.choice(names).format(n // 3)
        for n in range(80)
    ))  # fmt: skip
    (root / "train/loop").symlink_to(root)
    items, source = same_however_cut(root, group_by="folder", source_format="folders")
    assert [row.row for row in items] == [*range(1, len(items) + 1)]
    assert len(source.notes) == 2


def test_one_flat_folder(tree):
    assert len(same_however_cut(tree(*(f"{n}.jpg" for n in range(1100))))[0]) == 1100


def test_a_manifest_among_its_images(tree, write):
    root = tree(*(f"{split}/{n:02}.jpg" for split in ("train", "test") for n in range(30)))
    write("labels.csv", "path,label\n" + "".join(f"train/{n:02}.jpg,a\n" for n in range(25)))
    items, source = same_however_cut(root)
    assert [(row.row, row.split) for row in items[24:26]] == [(26, "train"), (27, "test")]
    assert len(items) == 55
    assert "Left out 5 images" in source.warnings[0] and "train/25.jpg" in source.warnings[0]
