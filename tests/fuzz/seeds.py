"""What the fuzzer starts from: for each parser, small sound files, each with its surroundings."""

import gzip
import io
import json
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from shardmill.records.framing import frame
from tests.sources.annotations.exports import CAT, CAT_LINE, DOG, DOG_LINE, coco, voc
from tests.sources.packing import workbook
from tests.support import serialize_example


class Seed(NamedTuple):
    """`content` is varied, and stored as `name` after `mend` has put its checksums right."""

    name: str
    content: bytes
    beside: dict = {}  # noqa: RUF012  It is never changed.
    command: str = ""
    mend: Callable[[bytes], bytes] = bytes


def seed(name, content, beside=None, flags="", source=None, mend=bytes):
    text = json.dumps(content) if isinstance(content, dict | list) else content
    data = text.encode() if isinstance(text, str) else text
    files = {"a.jpg": None, "b.jpg": None} if beside is None else beside
    return Seed(name, data, files, f"{source or name} ../out {flags}", mend)


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def picture(format, mode="RGB", **options):
    ramp = Image.radial_gradient("L").resize((12, 9))
    return written(ramp.convert(mode).save, format, **options)


def tables():
    rows = [
        {"path": "a.jpg", "label": "cat", "split": "train", "age": 3, "tags": ["x"], "w": 1.5},
        {"path": "b.jpg", "label": "dog", "split": "test", "age": 4, "tags": [], "w": None},
    ]
    csv = 'path,label,split,age,tags\na.jpg,cat,train,3,"[1, 2]"\nb.jpg,dog,test,4.5,[]\n'
    pixels = np.arange(128, dtype=np.uint8).reshape(2, 8, 8)
    table = pa.Table.from_pylist(rows)
    grid = [["label", *(f"pixel{n}" for n in range(64))], [1, *pixels[0].ravel()]]
    idx = b"\0\0\x08\3" + np.array(pixels.shape, ">u4").tobytes() + pixels.tobytes()
    folders = {"cat/a.jpg": None, "dog/b.jpg": None}
    return [
        seed("m.csv", csv),
        seed("m.csv", csv, source="."),
        seed("m.csv", csv, flags="--where 'age > 2' --split train=.5,test=.5 --stratify"),
        seed(
            "m.csv",
            "Pets\nfile;score;kg\na.jpg;0,5;1.234\nb.jpg;1,5;2",
            flags="--label-column score",
        ),
        seed("m.csv", "file,labels\na.jpg,cat|dog\nb.jpg,dog", flags="--multi-label"),
        seed("m.csv", "file,cat,dog\na.jpg,1,0\nb.jpg,-1,1", flags="--label-column cat,dog"),
        seed("m.csv", "\n".join(",".join(map(str, cells)) for cells in grid)),
        seed("m.txt", "a.jpg 0\nb.jpg 1\n"),
        seed("m.jsonl", "\n".join(map(json.dumps, rows))),
        seed("m.json", rows),
        seed("m.json", {"a.jpg": "cat", "b.jpg": "dog"}),
        seed("m.parquet", written(lambda f: pq.write_table(table, f, compression="none"))),
        seed("m.npz", written(np.savez, x=pixels, y=[0, 1])),
        seed("m.npy", written(np.save, pixels)),
        seed("m.xlsx", workbook(pets=[["file", "label"], ["a.jpg", 3], ["b.jpg", "dog"]])),
        seed("x-images.idx3-ubyte", idx, {"x-labels.idx1-ubyte": b"\0\0\x08\1\0\0\0\2\0\1"}),
        seed("j.csv", "id,split,age\na,train,3\nb,test,4", folders, "--join j.csv", "."),
        seed("train.txt", "cat/a.jpg\n", folders | {"test.txt": "dog/b.jpg"}, source="."),
        seed("map.csv", "old,new\ncat,pet\n", folders, "--map-labels map.csv", "."),
    ]


def annotations():
    boxes = coco({"a.jpg": [CAT, DOG], "b.jpg": [DOG]})
    shaped = json.loads(json.dumps(boxes))
    shaped["categories"][0] |= {"keypoints": ["left_eye", "right_eye"], "skeleton": [[1, 2]]}
    outlines = [[20, 10, 60, 10, 60, 50]], *({"size": [100, 200], "counts": c} for c in (
        [50, 50, 19900], "b1b1l]c0"))  # fmt: skip
    for item, outline in zip(shaped["annotations"], outlines, strict=True):
        item |= {"segmentation": outline, "area": 9, "iscrowd": 0}
    shaped["annotations"][0]["keypoints"] = [30, 20, 2, 40, 20, 1]
    yaml = "path: .\ntrain: images\nnames: {0: cat, 1: dog}\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\n"
    pose, polygon = f"{CAT_LINE} 0.2 0.2 2 0.25 0.3 1", "0 0.1 0.1 0.5 0.1 0.5 0.5"
    image, plain = {"images/a.jpg": None}, {"data.yaml": "train: images\nnames: [cat, dog]"}
    masks = image | {"masks/a.png": Image.new("RGB", (200, 100), "red")}
    shapes = [
        {"label": "cat", "shape_type": kind, "points": [[20, 10], [60, 50], [9, 40]][:n]}
        for kind, n in (("rectangle", 2), ("polygon", 3), ("circle", 2))
    ]
    labelme = {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 200, "imageHeight": 100}
    cvat = (
        '<annotations><version>1.1</version><image id="0" name="a.jpg" width="200" height="100">'
        '<box label="cat" xtl="0" ytl="20" xbr="80" ybr="40" rotation="90"/><tag label="in"/>'
        '<polygon label="dog" points="100,20;180,30;150,90"/></image></annotations>'
    )
    region = {"x": 25, "y": 10, "width": 40, "height": 20, "rotation": 9, "rectanglelabels": ["a"]}
    result = [{"original_width": 200, "original_height": 100, "value": region}]
    centre = {"x": 40, "y": 30, "width": 40, "height": 40}
    return [
        seed("c.json", boxes),
        seed("c.json", shaped, flags="--task instances --size 64"),
        seed("c.json", shaped, flags="--task keypoints"),
        seed("a.xml", voc(CAT, DOG), {"a.jpg": None}, source="."),
        seed("data.yaml", yaml, image | {"labels/a.txt": pose}, "--task keypoints"),
        seed("labels/a.txt", f"{CAT_LINE}\n{DOG_LINE}", image | plain, source="."),
        seed("labels/a.txt", polygon, image | plain, "--task instances", "."),
        seed("labels/a.txt", pose, image | {"data.yaml": yaml}, "--task keypoints", "."),
        seed("labels/a.txt", "cat 0.3 0 -1 20 10 60 50 1 1 3 0 1 46 -1", image, source="."),
        seed("labels/a.txt", "gsd:0.1\n20 30 40 10 60 30 40 50 cat 1", image, source="."),
        seed("a.json", labelme, {"a.jpg": None}, source="."),
        seed("a.json", labelme, {"a.jpg": None}, "--task instances", "."),
        seed("annotations.xml", cvat),
        seed("s.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": result}]}]),
        seed(
            "m.json", [{"image": "a.jpg", "annotations": [{"label": "a", "coordinates": centre}]}]
        ),
        seed("m.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,2,1,6,5"),
        seed("m.txt", "a.jpg 20,10,60,50,cat 100,20,180,90,dog\nb.jpg"),
        seed("m.csv", "ImageId,ClassId,EncodedPixels\na.jpg,1,101 3 301 1\na.jpg,2,1 2\nb.jpg,1,"),
        seed("class_dict.csv", "name,r,g,b\ncar,255,0,0\nsky,0,0,255", masks, source="."),
        seed("classes.json", {"sky": "#0000FF", "car": [255, 0, 0]}, masks, source="."),
    ]


def with_png_checksums(data):
    mended, at = data[:8], 8
    while at + 12 <= len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        mended += data[at:end] + zlib.crc32(data[at + 4 : end]).to_bytes(4)
        at = end + 4
    return mended


def images():
    exif = Image.Exif()
    exif[274] = 6
    kinds = [("JPEG", "L"), ("JPEG", "CMYK"), ("TIFF", "I;16"), ("TIFF", "P"), ("TIFF", "F")]
    kinds += [("GIF", "P"), ("BMP", "RGB"), ("WEBP", "RGBA"), ("PPM", "I;16"), ("JPEG2000", "L")]
    files = [picture(*kind) for kind in kinds] + [picture("JPEG", exif=exif, progressive=True)]
    pngs = [picture("PNG", mode, exif=exif) for mode in ("RGB", "LA", "I;16")]
    pngs += [picture("PNG", "L"), picture("PNG", "P", transparency=3)]
    return [Seed("a", data) for data in files + pngs] + [
        Seed("a", data, mend=with_png_checksums) for data in pngs
    ]


def records():
    image = ("image/encoded", "bytes", [picture("PNG")])
    boxes = [(f"image/object/bbox/{c}", "float", [0.5]) for c in ("xmin", "ymin", "xmax", "ymax")]
    sides = [(side, "int64", [n]) for side, n in (("height", 8), ("width", 8), ("depth", 1))]
    examples = [
        [image, ("image/class/label", "int64", [1]), ("image/class/text", "bytes", [b"cat"])],
        [image, *boxes, ("image/object/class/label", "int64", [1]), ("kg", "float", [1.5])],
        [("image_raw", "bytes", [bytes(64)]), *sides, ("label", "int64", [3])],
        [("image", "float", [0.5] * 64), *sides, ("id", "bytes", [b"a"])],
    ]
    sound = frame(serialize_example(examples[0]))
    return [
        *(seed("a.tfrecord", serialize_example(e), {}, mend=frame) for e in examples),
        seed("a.tfrecord", sound[12:-4], {}, mend=lambda data: sound + frame(data)),
        *(
            seed("a.tfrecord", pack(sound * 2), {})
            for pack in (bytes, gzip.compress, zlib.compress)
        ),
    ]


def jobs():
    options = (
        'source = "source"\noutput = "../out"\nsize = "64x48"\nbackground = [1, 2, 3]\nseed = 7\n'
        'split = {train = 0.8, test = 0.2}\nstratify = true\nshard_mb = 1.5\nmax_shrink = "5%"\n'
        'labels = ["cat", "dog"]\nrename = {"image/id" = "id"}\nbeam_options = ["--runner=x"]\n'
    )
    choice = (
        "output = \"../out\"\nwhere = \"label in ('b',) and not id == 'a'\"\nsample = 0.9\n"
        'max_per_class = 2\ndrop_labels = ["dog"]\npattern = "{label}/{}.jpg"\n'
        '[[source]]\npath = "source"\nname = "a"\nsplit = "train"\nmap_labels = {cat = "b"}\n'
    )
    folders = {"cat/a.jpg": None, "dog/b.jpg": None}
    return [seed("../job.toml", text, folders) for text in (options, choice)]


def _tar(file, members, form):
    with tarfile.open(fileobj=file, mode="w", format=form) as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))


def _zip(file, members, method):
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def _with_tar_checksums(data):
    blocks = [data[at : at + 512] for at in range(0, len(data), 512)]
    return b"".join(
        b[:148] + b"%06o\0 " % (sum(b[:148] + b[156:]) + 256) + b[156:] if b"ustar" in b else b
        for b in blocks
    ) + bytes(2048)


def archives():
    folders = {"cat/a.png": picture("PNG"), f"dög/{'b' * 100}.png": picture("PNG")}
    samples = {"a.png": picture("PNG"), "a.cls": b"3", "a.json": b'{"kg": 1}', "a.txt": b"A cat"}
    zips = [written(_zip, folders, method) for method in (0, 8, 12, 14)]
    forms = (folders, tarfile.GNU_FORMAT), (folders, tarfile.PAX_FORMAT), (samples, 0)
    tars = [written(_tar, *form)[:6144] for form in forms]
    return [
        *(seed("x.zip", data, {}) for data in zips),
        *(seed("x.tar", data, {}, mend=_with_tar_checksums) for data in tars),
        seed("x.tar.gz", gzip.compress(tars[0] + bytes(1024)), {}),
    ]
