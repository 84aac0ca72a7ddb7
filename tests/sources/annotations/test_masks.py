import pytest
from PIL import Image

from shardmill.model.errors import UsageError
from tests.sources.annotations.exports import CAT, HEIGHT, WIDTH, read, voc, write

MASK = Image.new("L", (WIDTH, HEIGHT), 1)


@pytest.mark.parametrize(
    ("image", "mask", "source", "masks"),
    [
        ("photos/a.jpg", "truth/a.png", "photos", "truth"),
        ("photos/a.jpg", "truth/a_mask.gif", "photos", "truth"),
        ("photos/val/a.jpg", "truth/valid/a.png", "photos", "truth"),
        ("a.jpg", "truth/a.png", "", "truth"),
        ("a.png", "a_mask.png", "", ""),
        ("a.jpg", "a.png", "", ""),
        ("images/a.jpg", "truth/a.png", "", "truth"),
        ("images/a.jpg", "masks/a.png", "", None),
        ("train/images/a.png", "train/labels/a.png", "", None),
    ],
)
def test_a_mask_is_found_and_is_no_image(tmp_path, image, mask, source, masks):
    write(tmp_path, {image: None, mask: MASK})
    found = read(tmp_path / source, masks=None if masks is None else str(tmp_path / masks))
    assert [(r.image, r.mask) for r in found.items] == [
        (str(tmp_path / image), str(tmp_path / mask))
    ]
    assert found.source.task == "segment"


def test_what_has_no_partner_is_named(tmp_path):
    images = dict.fromkeys(("in/cat/1.jpg", "in/dog/1.jpg"))
    write(tmp_path, images | {"m/cat/1.png": MASK, "m/cat/2.png": MASK})
    found = read(tmp_path / "in", masks=str(tmp_path / "m"))
    assert found.rejected == {"dog/1.jpg": "bad_mask"}
    assert found.problems == [("cat/2.png", "no_image")]


def test_one_mask_is_not_given_to_two_images(tmp_path):
    write(tmp_path, {"in/cat/1.jpg": None, "in/dog/1.jpg": None, "m/1.png": MASK})
    with pytest.raises(UsageError, match="named like both"):
        read(tmp_path / "in", masks=str(tmp_path / "m"))


def test_boxes_stay_beside_masks_unless_the_task_is_to_segment(tmp_path):
    write(tmp_path, {"a.xml": voc(CAT), "a.jpg": None, "m/a.png": MASK})
    both = read(tmp_path, masks=str(tmp_path / "m"))
    assert (both.boxes, both.source.has_masks) == ({"a.jpg": [CAT]}, True)
    assert read(tmp_path, masks=str(tmp_path / "m"), task="segment").rows["a.jpg"].objects is None


def test_legend_auto_without_any_mask_rejects_the_images(tmp_path):
    write(tmp_path, {"a.png": None, "b.png": None})
    found = read(tmp_path, masks=str(tmp_path), legend="auto")
    assert found.rejected == {"a.png": "bad_mask", "b.png": "bad_mask"}


def test_classes_in_names_are_not_offered_to_images_that_have_masks(tmp_path):
    names = [f"{kind}.{number}" for kind in ("cat", "dog") for number in range(10)]
    write(tmp_path, {f"in/{n}.jpg": None for n in names} | {f"m/{n}.png": MASK for n in names})
    assert "--pattern" in read(tmp_path / "in").said
    assert "--pattern" not in read(tmp_path / "in", masks=str(tmp_path / "m")).said
