"""Small inputs that would take all of a machine, or reach a bug's exit code, without a limit.

Each function writes one into the current folder and returns the command's arguments.
"""

import gzip
import io
import json
import os
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.records.framing import frame
from tests.support import class_folders, draw

BOX = "0 0.5 0.5 0.2 0.2\n"


def _write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def _built(source, *flags):
    return "build", source, "out", *flags


def _photos(*flags):
    return _built(class_folders(Path("photos"), 2), *flags)


def _job(line, output='"out"'):
    class_folders(Path("photos"), 2)
    return "build", "--job", _write("job.toml", f'source = "photos"\noutput = {output}\n{line}')


def _yolo(yaml, labels=BOX):
    for name, lines in (("a", labels), ("b", BOX)):
        draw(f"yolo/images/train/{name}.jpg", name)
        _write(f"yolo/labels/train/{name}.txt", lines)
    return _built(_write("yolo/data.yaml", yaml))


def _coco(images, boxes=1):
    draw("coco/a.jpg", "a")
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    stored = {"images": images, "categories": [{"id": 1, "name": "cat"}]}
    stored["annotations"] = [box | {"id": n, "area": 1 + n} for n in range(boxes)]
    return _built(_write("coco/boxes.json", json.dumps(stored)))


def _voc(inside):
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    box = f"<object><name>cat</name><bndbox>{corners}</bndbox></object>"
    for name, more in (("a", inside), ("b", "")):
        draw(f"voc/JPEGImages/{name}.jpg", name)
        _write(f"voc/Annotations/{name}.xml", f"<annotation>{box}{more}</annotation>")
    return _built("voc")


def shared_parquet_string(store_schema=False):
    draw("a.jpg", "a")
    notes = pa.DictionaryArray.from_arrays([0] * 4000, ["x" * 2_000_000])
    table = pa.table({"id": range(4000), "path": ["a.jpg"] * 4000, "note": notes})
    pq.write_table(
        table, "rows.parquet", store_schema=store_schema, dictionary_pagesize_limit=10**7
    )
    return _built("rows.parquet", "--id-column", "id")


def shared_parquet_string_as_a_dictionary():
    return shared_parquet_string(store_schema=True)


def long_parquet_list():
    draw("a.jpg", "a")
    zeros = pa.ListArray.from_arrays([0, 60_000_000], np.zeros(60_000_000, np.int8))
    pq.write_table(pa.table({"path": ["a.jpg"], "values": zeros}), "rows.parquet")
    return _built("rows.parquet")


def long_idx():
    with gzip.open("t10k-images-idx3-ubyte.gz", "wb", 1) as file:
        file.write(b"\0\0\x08\3" + struct.pack(">III", 2, 28, 28) + bytes(50_000_000))
    return _built(file.name)


def rare_keys():
    return new_key_on_each_line(9000)


def long_yaml_list():
    return _yolo(f"train: images/train\nnames: [a]\nx: [{'a,' * 1_900_000}]")


def new_key_on_each_line(count=12_000):
    draw("a.jpg", "a")
    lines = (json.dumps({"path": "a.jpg", "label": "cat", f"key{n}": n}) for n in range(count))
    return _built(_write("rows.jsonl", "\n".join(lines)))


def thin_png():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 120_000_000, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(240_000_000), 1))
    arguments = _photos("--size", "32")
    Path("photos/cat/thin.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
    )
    return arguments


def padded_class_id():
    return _yolo("train: images/train\nnames: {0: a, 00000000199999999: b}")


def long_yaml_path():
    return _yolo(f"path: {'a/' * 50_000}\ntrain: images/train\nnames: [a]")


def aliased_yaml_path():
    return _yolo(f"x: &p {'a/' * 2000}\ntrain: [{'*p, ' * 1000}]\nnames: [a]")


def aliased_yaml_path_within_the_limit():
    return _yolo(f"x: &p {'a/' * 1500}\ntrain: [{'*p, ' * 1000}images/train]\nnames: [a]")


def yaml_escape():
    return _yolo('train: images/train\nnames: ["\\UFFFFFFFF"]')


def many_yolo_boxes():
    return _yolo("train: images/train\nnames: [a]", BOX * 500_000)


def nested_xml():
    return _voc("<a>" * 3_000_000 + "</a>" * 3_000_000)


def coco_images_of_one_id():
    arguments = _coco([{"id": 1, "file_name": f"{n}.jpg"} for n in range(10_000)])
    for n in range(10_000):
        os.link("coco/a.jpg", f"coco/{n}.jpg")
    return arguments


def coco_image_listed_often():
    return _coco([{"id": 1, "file_name": "a.jpg"}] * 1000, boxes=1000)


def coco_width():
    return _coco([{"id": 1, "file_name": "a.jpg", "width": 1e308, "height": 40}])


def gzip_record():
    record = bytes(200_000_000)
    # From the inside: packed values, the list, the feature after its key, the entry, the features.
    for before in (b"\n", b"\x1a", b"\n\1x\x12", b"\n", b"\n"):
        length = bytes(len(record) >> 7 * n & 127 | 128 * (n < 3) for n in range(4))
        record = before + length + record
    Path("zeros.tfrecord.gz").write_bytes(gzip.compress(frame(record), 1))
    return "inspect", "zeros.tfrecord.gz"


def npz_header():
    header = str({"descr": "|u1", "fortran_order": False, "shape": (10**9, 64, 64)}).encode()
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
    Path("rows.npz").write_bytes(stored.getvalue())
    return _built("rows.npz")


def workers():
    return _photos("--workers", "1000000000")


def max_file_mb():
    return _photos("--max-file-mb", "1e305")


def decode_timeout():
    return _photos("--decode-timeout", "1e10")


def max_shrink():
    return _photos("--max-shrink", "9" * 400)


def nested_job():
    return _job(f"labels = {'[' * 4000}{']' * 4000}")


def beam_options():
    return _job("beam_options = [1]")


def nul_in_output():
    return _job("", output='"o\\u0000ut"')


def shard_mb():
    return _job(f"shard_mb = {'9' * 401}")
