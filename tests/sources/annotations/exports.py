"""Writes one small scene as each tool would export it, and reads sources back for comparison."""

import json
from dataclasses import dataclass

from PIL import Image

from shardmill.model.annotations import Problem
from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.options.source import SourceOptions
from shardmill.sources import open_source
from shardmill.sources.base import OpenedSource
from tests.sources.reading import read_items

WIDTH, HEIGHT = 200, 100
CAT, DOG = ("cat", 20, 10, 60, 50), ("dog", 100, 20, 180, 90)
CAT_LINE, DOG_LINE = "0 0.2 0.3 0.2 0.4", "1 0.7 0.55 0.4 0.7"


def write(root, files):
    """Writes text, bytes, JSON or a picture for each path. None is a plain picture."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = Image.new("RGB", (WIDTH, HEIGHT), "teal")
        if isinstance(content, Image.Image):
            content.save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return root


def voc(*boxes, filename="a.jpg", size=(WIDTH, HEIGHT), inside=""):
    objects = "".join(
        f"<object><name>{name}</name>{inside}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1 in boxes
    )
    return (
        f"<annotation><filename>{filename}</filename><path>C:\\gone\\{filename}</path>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def coco(images, ids=(("cat", 1), ("dog", 2))):
    """`images` has the boxes of each file name."""
    return {
        "images": [
            {"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for n, name in enumerate(images)
        ],
        "annotations": [
            {"image_id": n, "category_id": dict(ids)[name], "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for n, boxes in enumerate(images.values())
            for name, x0, y0, x1, y1 in boxes
        ],
        "categories": [{"id": number, "name": name} for name, number in ids],
    }


@dataclass
class Read:
    source: OpenedSource
    items: list

    @property
    def rows(self):
        return {item.id: item for item in self.items if isinstance(item, Row)}

    @property
    def splits(self):
        return {id: row.split for id, row in self.rows.items()}

    @property
    def boxes(self):
        """Each image's boxes in pixels, from all of its rows."""
        found = {id: [] for id in self.rows}
        for row in (item for item in self.items if isinstance(item, Row)):
            for box in row.objects.boxes:
                x, y = (WIDTH, HEIGHT) if box.relative else (1, 1)
                corners = box.xmin * x, box.ymin * y, box.xmax * x, box.ymax * y
                found[row.id].append((box.label, *(round(value, 4) for value in corners)))
        return found

    @property
    def rejected(self):
        return {item.id: item.reason for item in self.items if isinstance(item, Rejection)}

    @property
    def problems(self):
        return sorted((item.id, item.problem) for item in self.items if isinstance(item, Problem))

    @property
    def said(self):
        details = [item.detail for item in self.items if not isinstance(item, Row)]
        return " ".join([*self.source.notes, *self.source.warnings, *details])


def read(source, **options):
    opened = open_source(source, SourceOptions(**options))
    return Read(opened, read_items(opened))
