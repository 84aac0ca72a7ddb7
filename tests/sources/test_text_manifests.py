import codecs
import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.model.errors import UsageError
from shardmill.sources.tables.lines import MAX_LINE

HEADER = "path,label,split,weight\n"
BODY = "in/a b.jpg,café,train,1.5\nin/007.jpg,NA,val,2\nin/c.jpg,None,VALIDATE,\n"
CLEAN = HEADER + BODY
PLACED = {
    "in/a b.jpg": ("train", "café"),
    "in/007.jpg": ("validation", "NA"),
    "in/c.jpg": ("validation", "None"),
}
VALUES = [{"weight": [1.5]}, {"weight": [2.0]}, {}]
OBJECTS = [
    {"path": "in/a b.jpg", "label": "café", "split": "train", "weight": 1.5},
    {"path": "in/007.jpg", "label": "NA", "split": "val", "weight": 2},
    {"path": "in/c.jpg", "label": "None", "split": "VALIDATE", "weight": None},
]
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in OBJECTS)

AS_SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf16be.csv": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "german.csv": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "quoted-comma.csv": CLEAN.replace("1.5", '"1,5"'),
    "excel-hint.csv": "sep=|\n" + CLEAN.replace(",", "|"),
    "title.csv": "My pets, 2024\n\n" + CLEAN,
    "padded-title.csv": "My pets,,,\nExported by,me,,\n,,,\n" + CLEAN,
    "empty-rows.csv": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "padded.csv": CLEAN.replace("\n", ",,\n"),
    "spaced.csv": CLEAN.replace(",", ", "),
    "names.csv": " Image Path ,LABEL, Split,weight \n" + BODY,
    "loose-quotes.csv": CLEAN.replace("café,", '"café" ,'),
    "pandas.csv": "," + HEADER + "".join(f"{n},{x}\n" for n, x in enumerate(BODY.splitlines())),
    "joined.csv": HEADER + BODY.replace("1.5\n", "1.5\n" + HEADER),
    "dots.csv": CLEAN.replace("in/", "./in/"),
    "short-row.csv": CLEAN.replace("VALIDATE,", "VALIDATE"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "no-extension": CLEAN,
    "clean.jsonl": LINES,
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "bom.jsonl.gz": gzip.compress(codecs.BOM_UTF8 + LINES.encode()),
    "keys.jsonl": LINES.replace('"label"', '" Label "').replace('"weight"', '"weight "'),
    "array.json": json.dumps(OBJECTS),
    "indented.jsonl": "\n".join(json.dumps(item, indent=2) for item in OBJECTS),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_manifest_as_saved_gives_the_clean_result(read, tree, write, name):
    root = tree(*PLACED)
    found = read(write(name, AS_SAVED[name]))
    assert (found.placed, found.values, found.rejections) == (PLACED, VALUES, [])
    assert found.images == [f"{root}/{path}" for path in PLACED]
    assert found.warnings == ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "a b.jpg,big cat\nc.jpg,dog\n"),
        ("a.csv", "big cat;a b.jpg\ndog;c.jpg\n"),
        ("a.csv", "Pets\na b.jpg,big cat\nc.jpg,dog\n"),
        ("a.txt", "a b.jpg big cat\nc.jpg   dog\n"),
        ("a.txt", "a b.jpg\tbig cat\nc.jpg dog\n"),
        ("a.txt", '# made by hand\n"a b.jpg" big cat\n\nc.jpg dog'),
        ("a.lst", "path label\na b.jpg big cat\nc.jpg dog\n"),
        ("a.csv", "a b.jpg big cat\nc.jpg dog\n"),
    ],
)
def test_paths_and_labels_without_a_csv_header(read, write, name, content):
    assert read(write(name, content)).labels == {"a b.jpg": ("big cat",), "c.jpg": ("dog",)}


@pytest.mark.parametrize("content", ["a,b.jpg\nc.jpg\nd.jpg\n", "path\na,b.jpg\nc.jpg\nd.jpg\n"])
def test_a_list_of_paths_alone(read, write, content):
    assert read(write("a.txt", content)).labels == {"a,b.jpg": (), "c.jpg": (), "d.jpg": ()}


def test_headerless_columns_are_named_by_number(read, write):
    file = write("a.csv", "a.jpg,cat,1\nb.jpg,dog\nc.jpg,dog,3\n")
    with pytest.raises(UsageError, match="among 2, 3 with --label-column"):
        read(file)
    found = read(file, label_column="2")
    assert found.values == [{"column_3": [1]}, {}, {"column_3": [3]}]


def test_a_first_row_of_data_is_not_lost_as_a_header(read, tree, write):
    tree("x.jpg", "y.jpg")
    file = write("a.csv", "x,cat\ny,dog\n")
    with pytest.raises(UsageError, match="--header no"):
        read(file)
    assert read(file, header="no").labels == {"x": ("cat",), "y": ("dog",)}


def test_vertex_rows_may_leave_out_the_split_and_the_label(read, write):
    rows = "TRAINING,a.jpg,cat\nb.jpg,dog\nUNASSIGNED,c.jpg,cat\ntest,d.jpg\nVALIDATE,e.jpg,x,y\n"
    found = read(write("a.csv", rows), multi_label=True)
    assert list(found.placed.values()) == [
        ("train", "cat"), (None, "dog"), (None, "cat"), ("test",), ("validation", "x", "y"),
    ]  # fmt: skip
    assert read(write("a.csv", rows)).rejected == [(5, "label_conflict")]


def test_windows_1252_is_seen_however_late(read, write):
    text = "path,label\n" + "a.jpg,plain\n" * 20_000 + "b.jpg,café\n"
    assert read(write("a.csv", text.encode("cp1252"))).rows[-1].labels == ("café",)


def test_another_encoding_can_be_named(read, write):
    file = write("a.csv", "path,label\na.jpg,кот\n".encode("cp1251"))
    assert "--text-encoding" in read(file).source.detected["text encoding"]
    assert read(file, text_encoding="cp1251").labels == {"a.jpg": ("кот",)}


def test_bad_rows_are_rejected_by_line(read, write):
    text = (
        'path,label,note\na.jpg,cat,"two\nlines"\nb.jpg,cat,x,y\n,cat,\n"c".jpg,cat,\nd.jpg,cat,\n'
    )
    found = read(write("a.csv", text))
    assert found.rejected == [(4, "bad_row"), (5, "bad_row"), (6, "bad_row")]
    assert [(row.id, row.row) for row in found.rows] == [("a.jpg", 2), ("d.jpg", 7)]
    assert found.values[0] == {"note": [b"two\nlines"]}


def test_bad_json_lines_are_rejected_by_line(read, write):
    def nested(depth):
        return '{"path": "b.jpg", "label": "a", "x": ' + "[" * depth + "]" * depth + "}"

    lines = [nested(32), "{broken", "[1]", nested(33), nested(100_000), '{"path": ["a"]}', "{}{}"]
    found = read(write("a.jsonl", "\n".join(lines)))
    assert found.rejected == [(line, "bad_row") for line in range(2, 8)]
    assert all("32 levels" in rejection.detail for rejection in found.rejections[2:4])


def test_json_keys_may_first_appear_late(read, write):
    lines = [{"path": f"{n}.jpg"} for n in range(1100)] + [{"path": "z.jpg", "label": "a", "n": 1}]
    file = write("a.jsonl", "\n".join(map(json.dumps, lines)))
    for options in ({}, {"label_column": "label"}):
        found = read(file, **options)
        assert (found.rows[-1].labels, found.types) == (("a",), {"n": ("int64", "optional")})
    with pytest.raises(UsageError, match=r"no column 'lable'\. Did you mean 'label'"):
        read(file, label_column="lable")


REFUSED = {
    "empty.csv": ("\n", "is empty"),
    "header.csv": (HEADER, "has no rows"),
    "open-quote.csv": (HEADER + 'a.jpg,"cat,train,1\nb.jpg,dog,train,1\n', "line 2: a quote"),
    "twice.csv": ("path,label,label\na.jpg,a,b\n", "two columns named 'label'"),
    "two-images.csv": ("left,right\na.jpg,b.jpg\n", "--path-column"),
    "two-labels.csv": ("path,class,category\na.jpg,a,b\n", "--label-column"),
    "no-image.csv": ("id,question,answer\n1,Why?,So.\n", "--no-image"),
    "web.csv": ("url,label\nhttps://example.org/a.jpg,cat\n", "downloads nothing"),
    "binary.csv": (bytes(range(128)), "NUL"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "mixed.csv": ((CLEAN + BODY * 3000).encode() + b"d.jpg,caf\xe9,,\n", "--text-encoding"),
    "cut.json": (json.dumps(OBJECTS)[:-1], "cut short"),
    "prose.jsonl": ("hello\n", "line 1: not JSON"),
    "fake.parquet": (CLEAN, "cannot be read as Parquet"),
    "long.csv": (HEADER + "x" * (MAX_LINE + 1), "line 2, is longer than the limit"),
    "long.json": ('[{"a": "' + "x" * 3 * MAX_LINE + '"}]', "longer than the limit"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_manifest_that_cannot_be_understood_names_the_cause(read, write, name):
    content, message = REFUSED[name]
    with pytest.raises(UsageError, match=message):
        read(write(name, content))


def test_parts_make_one_table(read, root, write):
    write("xaa.csv", "path,label\na.jpg,cat\n")
    write("xab.csv", "b.jpg,dog\n")
    write("xac.csv", "")
    write("xad.csv.gz", gzip.compress(b"Label;Path\ndog;c.jpg\ndog;\n"))
    found = read(root / "x*")
    assert found.labels == {"a.jpg": ("cat",), "b.jpg": ("dog",), "c.jpg": ("dog",)}
    assert len({row.row for row in found.rows}) == 3
    assert found.rejections[0].detail.startswith("xad.csv.gz:3: ")


def test_the_names_and_folders_of_parts_give_splits_and_partitions(read, root, write):
    write("label=cat/train-0.csv", "path\n/a.jpg\n")
    write("label=big%20dog/val-0.csv", "path\n/b.jpg\n")
    expected = {"/a.jpg": ("train", "cat"), "/b.jpg": ("validation", "big dog")}
    assert read(root / "**/*.csv").placed == expected


def test_rows_without_an_image_are_known_by_content(read, write):
    rows = ["A text., Why?,So", "B,Who?,Me", "A text., Why?,So"]
    found = read(write("a.csv", "\n".join(["context,question,answer", *rows])), no_image=True)
    assert found.values[0] == {"context": [b"A text."], "question": [b" Why?"], "answer": [b"So"]}
    assert found.rows[0].id == found.rows[2].id != found.rows[1].id
    same = write("a.jsonl", '{"answer": "Me", "context": "B", "question": "Who?"}')
    assert read(same, no_image=True).rows[0].id == found.rows[1].id
    assert (found.source.has_images, found.images) == (False, [None] * 3)


def test_real_manifests(read, data, root):
    tfrecorder = read(data / "tfrecorder/tfrecorder/test_data/data.csv")
    assert sorted(tfrecorder.placed.values()) == [
        (split, label) for split in ("test", "train", "validation") for label in ("cat", "goat")
    ]
    assert tfrecorder.source.detected["images in"] == str(data / "tfrecorder")
    trash = read(data / "manifests/trashnet/*notrash*", image_root=root)
    assert (len(trash.rows), trash.placed["paper70.jpg"]) == (2527, ("test", "2"))
    dali = read(data / "manifests/dali/image_list.txt", image_root=root)
    assert all(row.labels == (row.id.partition("/")[0],) for row in dali.rows)


cells = st.text(st.sampled_from("ab1 ,;|\t\"'\n\r#é€猫"), max_size=6)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from([True] * 5 + [False]), cells, cells), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, "jsonl"]),
    st.sampled_from(["", "A title\r\n\r\n"]),
)
def test_generated_manifests_lose_no_row(
    read, tmp_path_factory, rows, delimiter, encoding, style, title
):
    rows = [(True, "", ""), *rows]
    table = [(f"{n}.jpg" * good, f"x{label}", note) for n, (good, label, note) in enumerate(rows)]
    text, header = io.StringIO(), ("path", "label", "note")
    if style == "jsonl":
        text.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in table)
    else:
        text.write(title)
        csv.writer(text, delimiter=delimiter, quoting=style).writerows([header, *table])
    folder = tmp_path_factory.getbasetemp() / "generated"
    folder.mkdir(exist_ok=True)
    (folder / "0.jpg").touch()
    file = folder / ("m.jsonl" if style == "jsonl" else "m.csv")
    file.write_bytes(text.getvalue().encode(encoding))
    found = read(file, column_type="note=bytes,label=bytes", image_root=folder)
    good = [row for row in table if row[0]]
    assert len(found.rows) + len(found.rejections) == len(table)
    assert found.labels == {path: (label.strip(),) for path, label, _ in good}
    for values, (_, _, note) in zip(found.values, good, strict=True):
        assert values == {"note": [note.encode()]} or (values == {} and not note.strip())


@settings(max_examples=150)
@given(
    st.text(st.sampled_from('a1,;\t "\n{}[]:/\\.é\0') | st.just("\n"), max_size=40), st.booleans()
)
def test_any_text_gives_rows_or_a_message(read, tmp_path_factory, text, with_header):
    folder = tmp_path_factory.getbasetemp() / "any"
    folder.mkdir(exist_ok=True)
    for name in ("m.csv", "m.txt", "m.jsonl"):
        (folder / name).write_text("path,label\n" * with_header + text)
        try:
            found = read(folder / name, image_root=folder)
        except UsageError as error:
            assert name in str(error)
        else:
            assert found.rows or found.rejections
