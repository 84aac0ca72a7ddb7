"""Generated sources. Each function fills a folder, and returns what to give as SOURCE within it.

A larger `count` adds rows and leaves the other images as they are.
"""

import csv
import json
import os
import random
import shutil
import zlib

import numpy as np
from PIL import Image

from tests.support import draw

CLASSES = ("cat", "dog", "ant", "cat", "Émeu", "dog", "cat")


def fix_times(folder):
    """Gives each file a time that follows from its bytes, so that fingerprints can be compared."""
    for path in folder.rglob("*"):
        if path.is_file():
            seconds = 1_600_000_000 + zlib.crc32(path.read_bytes()) % 10**8
            os.utime(path, (seconds, seconds))


def _image(path, number):
    if not path.exists():
        draw(path, number, size=(40 + number % 5 * 6, 36 + number % 3 * 10))
    return path


def _label(number):
    return CLASSES[number % len(CLASSES)]


def _table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def _in_class(folder, number):
    return folder / _label(number) / f"{number:03d}.{'png' if number % 4 == 3 else 'jpg'}"


def classes(folder, count=60):
    for number in range(count):
        _image(_in_class(folder, number), number)
    (folder / "dog" / "broken.jpg").write_bytes(b"no image")
    (folder / "notes.txt").write_text("no image either")
    return folder


def edited_classes(folder):
    """`classes` with images added, removed, redrawn and relabelled, one mended, and a new class."""
    classes(folder, 70)
    _in_class(folder, 1).unlink()
    _in_class(folder, 2).rename(folder / "cat" / "was-an-ant.jpg")
    draw(_in_class(folder, 3), "redrawn")
    draw(folder / "dog" / "broken.jpg", "mended")
    _in_class(folder, 5).write_bytes(b"")
    for number in range(4):
        _image(folder / "bee" / f"{number}.jpg", 100 + number)
    return folder


def copies(folder, count=40):
    """Class folders with exact copies, near copies, and copies under another label."""
    classes(folder, count)
    for number in range(8):
        original = _in_class(folder, number)
        copy = folder / _label(number + (number % 3 == 2)) / f"copy-{original.name}"
        near_copy = copy.with_name(f"larger-{number}.jpg")
        if number < 5 and not copy.exists():
            shutil.copyfile(original, copy)
        if number >= 4 and not near_copy.exists():
            with Image.open(original) as image:
                larger = image.resize((image.width * 2, image.height * 2))
            larger.save(near_copy, quality=85)
    return folder


def table(folder, count=60, relabelled=()):
    """A CSV with columns of each type, repeats, conflicts, and rows whose image is bad."""
    rows = []
    for n in range(count):
        _image(folder / "images" / f"{n}.jpg", n)
        note = ["plain", 'a "quote", and\na line break', "", "naïve"][n % 4]
        label = "dog" if n in relabelled else _label(n)
        rows.append([f"images/{n}.jpg", label, f"p{n // 3}", 20 + n if n % 5 else "", n / 8, note])
    whole = _image(folder / "images" / "whole.png", 1000).read_bytes()
    (folder / "images" / "cut.png").write_bytes(whole[: len(whole) // 2])
    (folder / "images" / "empty.jpg").write_bytes(b"")
    bad = [
        rows[0],
        [rows[1][0], "ant", *rows[1][2:]],
        [*rows[2][:3], 99, *rows[2][4:]],
        ["images/whole.png", "", "p0", 1, 0.5, "no label"],
        *([f"images/{name}", "cat", "p1", 1, 0.5, ""] for name in ("cut.png", "empty.jpg", "no")),
    ]
    header = "path label patient age score note"
    return _table(folder / "list.csv", header, rows[:6] + bad + rows[6:])


def tagged(folder, count=40):
    """JSON Lines with ids, splits of its own, several labels for an image, and a list column."""
    lines = []
    for n in range(count):
        _image(folder / "images" / f"{n}.jpg", n)
        row = {"key": f"k{n}", "path": f"images/{n}.jpg", "split": "train" if n % 5 else "test"}
        tags = sorted({_label(n), _label(n * n)})[: n % 3]
        lines.append(json.dumps(row | {"labels": tags, "sizes": list(range(n % 3))}) + "\n")
    (folder / "list.jsonl").write_text("".join(lines))
    return folder / "list.jsonl"


def measurements(folder, count=50):
    """A CSV without images, with a regression target and one row that is repeated."""
    rows = [[n * 1.25 + 0.1, n % 7, _label(n)] for n in range(count)]
    return _table(folder / "list.csv", "target rooms pet", [rows[3], *rows])


def boxes(folder, count=30):
    """A CSV with a box in each row, negatives, and a bad box of each kind."""
    rows = [
        ["0.jpg", "cat", 20, 10, 90, 30],
        ["0.jpg", "cat", 30, 10, 20, 30],
        ["1.jpg", "dog", 5, 5, 5, 9],
        ["1.jpg", "dog", 100, 100, 120, 120],
        ["1.jpg", "dog", 1, "x", 12, 12],
        ["2.jpg", "ant", 2, 2, 20.5, 20],
        ["2.jpg", "ant", 2, 2, 20.5, 20],
    ]
    for n in range(count):
        _image(folder / f"{n}.jpg", n)
        own = [[f"{n}.jpg", _label(n + k), k * 7, n % 9, 15.5 + k * 9, 30] for k in range(n % 4)]
        rows += own or ([[f"{n}.jpg", *[""] * 5]] if n > 2 else [])
    return _table(folder / "boxes.csv", "path label xmin ymin xmax ymax", rows)


def yolo(folder, count=20):
    for n in range(count):
        split = "train" if n % 4 else "val"
        _image(folder / "images" / split / f"{n}.jpg", n)
        lines = [f"{(n + k) % 4} 0.{3 + k} 0.5 0.25 0.{1 + n % 8}\n" for k in range(n % 3)]
        (folder / "labels" / split).mkdir(parents=True, exist_ok=True)
        (folder / "labels" / split / f"{n}.txt").write_text("".join(lines))
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [x, y, z]\n")
    return folder


def masks(folder, count=24):
    """`images/` and `masks/`. One image has no mask, and one a mask of another size."""
    (folder / "masks").mkdir(parents=True, exist_ok=True)
    for n in range(count):
        with Image.open(_image(folder / "images" / f"{n}.jpg", n)) as image:
            mask = Image.new("L", (9, 9) if n == 2 else image.size)
        mask.paste(1 + n % 3, (n % 8, 4, 30, 20))
        if n != 1 and not (path := folder / "masks" / f"{n}.png").exists():
            mask.save(path)
    return folder


def arrays(folder, count=60):
    """Arrays for `shardmill.build`, in which some rows are equal, or differ only in the label."""
    seeds = [0, 0, 0, 1, 1, *range(5, count)]
    pixels = b"".join(random.Random(seed).randbytes(12 * 10 * 3) for seed in seeds)
    labels = [0, 0, 0, 1, 2, *(n % 3 for n in range(5, count))]
    folder.mkdir(parents=True, exist_ok=True)
    images = np.frombuffer(pixels, np.uint8).reshape(-1, 12, 10, 3)
    np.savez(folder / "arrays.npz", images=images, labels=np.array(labels))
    return folder / "arrays.npz"


def large_table(folder, count=40_000):
    """A CSV that is cut into several parts, with repeats and copies that lie far apart in it."""
    rows = []
    for n in range(count):
        path = folder / f"{n % 50:02d}" / f"{n}.png"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.Random(n % 39_900 if n < 40_000 else n).randbytes(8 * 8 * 3)
            Image.frombytes("RGB", (8, 8), pixels).save(path)
            if n % 997 == 500:
                path.write_bytes(b"no image")
        note = "two\nlines" if n % 11 == 0 else f"note {n}"
        late_fraction = 0.5 if n == 39_000 else n % 100  # decides the type of the whole column
        label = "rare" if n % 9_000 == 8_999 else _label(n)
        rows.append(
            [f"{path.parent.name}/{path.name}", label, f"g{n % 6_007}", late_fraction, note]
        )
    repeats = [*rows[:3], *([row[0], "other", *row[2:]] for row in rows[3:6])]
    return _table(folder / "list.csv", "path label group amount note", rows + repeats)
