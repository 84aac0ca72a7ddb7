"""A value reaches its record as the source has it; and sheets, IDX files and tables of pixels."""

import gzip
import io
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

from shardmill.model.errors import UsageError
from tests.sources.packing import workbook
from tests.sources.planned import plan


def test_text_that_looks_like_a_number_stays_text(tree, write):
    rows = {"path": ["a.jpg", "b.jpg", "c.jpg"], "label": ["1.1", "1.10", "3.0"]}
    root = tree(*rows["path"])
    pyarrow.parquet.write_table(pa.table(rows), root / "m.parquet")
    write("m.jsonl", "\n".join(map(json.dumps, pa.table(rows).to_pylist())))
    for name in ("m.parquet", "m.jsonl"):
        assert plan(f"{root / name} out").classes == rows["label"]
    file = write("m.csv", "path,label\na.jpg,1.1\nb.jpg,1.10")
    with pytest.raises(UsageError, match=r"1\.1 and 1\.10 are one number"):
        plan(f"{file} out")
    assert plan(f"{file} out --column-type label=bytes").classes == ["1.1", "1.10"]


def test_a_decimal_keeps_its_digits(read, tree):
    long, fine = 1234567890123456789, "0.12345678901234567891"
    columns = {
        "path": ["a.jpg"],
        "key": pa.array([Decimal(long)], pa.decimal128(38, 0)),
        "price": pa.array([Decimal("3.50")], pa.decimal128(9, 2)),
        "fine": pa.array([Decimal(fine)], pa.decimal128(38, 20)),
    }
    pyarrow.parquet.write_table(pa.table(columns), file := tree("a.jpg") / "m.parquet")
    found = read(file, label_column="none")
    assert found.values == [{"key": [long], "price": [3.5], "fine": [fine.encode()]}]
    assert read(file, label_column="none", id_column="key").rows[0].id == str(long)
    assert read(file, label_column="none", column_type="key=bytes").values[0]["key"] == [
        b"%d" % long
    ]


def test_a_generator_may_seek_in_one_image(read):
    pages, file = [Image.new("L", (4, 4), 10 * n) for n in range(5)], io.BytesIO()
    pages[0].save(file, "TIFF", save_all=True, append_images=pages[1:])

    def rows():
        with Image.open(file) as image:
            for page in range(5):
                image.seek(page)
                yield {"image": image, "label": page}

    seen = [Image.open(io.BytesIO(image)).getpixel((0, 0)) for image in read(rows()).images]
    assert seen == [0, 10, 20, 30, 40]


def test_the_rows_of_an_image_give_it_all_their_captions_in_any_order(tree, write):
    rows = ["a.jpg|0|A cat .", "a.jpg|1|One more cat", "b.jpg|0|A dog"]
    tree("a.jpg", "b.jpg")
    for order in (rows, rows[::-1]):
        found = plan(f"{write('m.csv', chr(10).join(['image|number|comment', *order]))} out")
        assert found.row("a.jpg").columns == {
            "comment": [b"A cat .", b"One more cat"],
            "number": [0, 1],
        }
        assert (found.column("b.jpg", "comment"), found.classes) == (["A dog"], [])


def test_a_sheet(read, tree, write):
    rows = [["My pets"], [], ["file", "label", "kg", "code"], ["a.jpg", 3, 2.5, "007"], ["", 1]]
    write("m.xlsx", workbook(notes=[["About this"]], pets=rows))
    found = read(tree("a.jpg"))
    assert (found.labels, found.rejected) == ({"a.jpg": ("3",)}, [(5, "bad_row")])
    assert found.values == [{"kg": [2.5], "code": [b"007"]}]


def test_a_sheet_for_each_split(read, tree, write):
    one, other = ([["file", "label"], [f"{name}.jpg", name]] for name in "ab")
    tree("a.jpg", "b.jpg")
    found = read(write("m.xlsx", workbook(Train=one, Test=other)))
    assert found.placed == {"a.jpg": ("train", "a"), "b.jpg": ("test", "b")}
    with pytest.raises(UsageError, match="several sheets with rows: May, June"):
        read(write("m.xlsx", workbook(May=one, June=other)))


PIXELS = np.arange(128, dtype=np.uint8).reshape(2, 8, 8)


def idx(array):
    return bytes((0, 0, 8, array.ndim)) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_idx(read, write):
    images = write("train-images.idx3-ubyte", idx(PIXELS))
    with pytest.raises(UsageError, match="no labels beside it"):
        read(images)
    write("train-labels.idx1-ubyte.gz", gzip.compress(idx(np.array([7, 3], np.uint8))))
    found = read(images)
    assert np.array_equal(found.images, PIXELS) and list(found.labels.values()) == [("7",), ("3",)]
    with pytest.raises(UsageError, match="143 bytes, where its header gives 144"):
        read(write(images.name, idx(PIXELS)[:-1]))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label," + ",".join(f"pixel{n}" for n in range(64)) + "\n", "{label},{commas}"),
        ("emotion,pixels\n", "{label},{spaces}"),
        ("", "{label},{commas}"),
    ],
)
def test_tables_of_pixels(read, write, header, row):
    cells = [list(map(str, image.ravel())) for image in PIXELS] + [["300"] * 64]
    lines = (
        row.format(label=n % 2, commas=",".join(own), spaces=" ".join(own))
        for n, own in enumerate(cells)
    )
    found = read(write("m.csv", header + "\n".join(lines)))
    assert np.array_equal(found.images, PIXELS) and list(found.labels.values()) == [("0",), ("1",)]
    assert found.rejected == [(3 + bool(header), "bad_row")]


@pytest.mark.parametrize(("other", "stored"), [("0.5", 255), ("128", 1)])
def test_a_row_of_0_and_1_is_scaled_as_the_other_rows_are(read, write, other, stored):
    rows = ["label,pixels", "0," + "0 1 " * 32, "1," + "x " * 64, "1," + f"0 {other} " * 32]
    assert [image.max() for image in read(write("m.csv", "\n".join(rows))).images] == [stored, 128]


def test_in_a_table_of_only_0_and_1_the_1_is_white(read, write):
    rows = ["label,pixels", "0," + "0 1 " * 32, "1," + "0 0 " * 32]
    assert [image.max() for image in read(write("m.csv", "\n".join(rows))).images] == [255, 0]
    with pytest.raises(UsageError, match="only 0 and 1, and a later one has 189"):
        read(write("m.csv", "\n".join([*rows, *rows[1:] * 500, "1," + "0 189 " * 32])))


@pytest.mark.parametrize("binary", ["test.csv", "train.csv"])
@pytest.mark.parametrize(("other", "stored"), [("0.5", 255), ("128", 1)])
def test_a_file_of_0_and_1_is_scaled_as_the_other_files_are(read, write, binary, other, stored):
    for name in "train.csv", "test.csv":
        file = write(name, "label,pixels\n0," + f"0 {1 if name == binary else other} " * 32)
    assert {image.max() for image in read(file.parent).images} == {stored, 128}


def test_pixel_columns_go_by_their_numbers(read, write):
    order = sorted(range(64), key=str)
    lines = [[f"pixel{n}" for n in order], *(image.ravel()[order] for image in PIXELS)]
    text = "\n".join(f"{n or 'label'},{','.join(map(str, line))}" for n, line in enumerate(lines))
    assert np.array_equal(read(write("m.csv", text)).images, PIXELS)


def test_labels_as_savetxt_writes_them_and_splits_in_longer_words(read, tree, write):
    tree("a.jpg", "b.jpg")
    lines = ["file,label,Usage", f"a.jpg,{0:.18e},PublicTest", f"b.jpg,{12:.18e},PrivateTest"]
    found = read(write("m.csv", "\n".join(lines)))
    assert found.placed == {"a.jpg": ("publictest", "0"), "b.jpg": ("privatetest", "12")}
