import json

import pytest
from PIL import Image

from tests.support import draw

# Boxes of one colour each, so that a stored box can be checked against the stored pixels.
COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}
SCENES = {
    "a.png": [("red", 20, 30, 80, 70), ("blue", 280, 100, 360, 160)],
    "b.png": [("blue", 400, 340, 480, 400)],
    "c.png": [],
    "d.png": [("red", 100, 240, 200, 330)],
}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A COCO file of 500x420 pictures."""
    folder, images, boxes = tmp_path_factory.mktemp("scenes"), [], []
    for number, (name, objects) in enumerate(SCENES.items(), 1):
        image = Image.open(draw(folder / name, name, (500, 420))).convert("L").convert("RGB")
        images.append({"id": number, "file_name": name, "width": 500, "height": 420})
        for label, left, top, right, bottom in objects:
            image.paste(COLOURS[label], (left, top, right, bottom))
            box = {"bbox": [left, top, right - left, bottom - top], "image_id": number}
            boxes.append({"id": len(boxes), "category_id": 3 if label == "red" else 5, **box})
        image.save(folder / name)
    classes = [{"id": 3, "name": "red"}, {"id": 5, "name": "blue"}]
    coco = {"images": images, "annotations": boxes, "categories": classes}
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder / "coco.json"
