import pytest
from PIL import Image

from shardmill.imaging.masks import read_ids
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from tests.sources.annotations.exports import read, write

BLACK, ROAD, SKY = (0, 0, 0), (128, 64, 128), (70, 130, 180)
LEGENDS = {
    "no gaps": [("road", 1, ROAD), ("sky", 2, SKY)],
    "gaps": [("background", 0, BLACK), ("road", 7, ROAD), ("person", 24, (220, 20, 60))],
    "sorted by name": [("building", 11, (70, 70, 70)), ("road", 7, ROAD), ("sky", 23, SKY)],
    "two ignored": [
        ("unlabeled", 255, BLACK),
        ("ground", 255, (81, 0, 81)),
        ("road", 0, ROAD),
        ("sky", 1, SKY),
    ],
    "two names for one id": [("road", 1, ROAD), ("car", 2, (0, 0, 142)), ("bus", 2, (0, 0, 70))],
}
FIRST, LAST = "{id} {r} {g} {b} {name}", "{name} {r} {g} {b} {id}"


def source(folder, classes, line, values, header=()):
    mask = Image.new("L" if isinstance(values[0], int) else "RGB", (len(values), 1))
    mask.putdata(values)
    lines = [line.format(name=name, id=n, r=r, g=g, b=b) for name, n, (r, g, b) in classes]
    files = {"images/a.jpg": None, "masks/a.png": mask, "classes.txt": "\n".join([*header, *lines])}
    return write(folder, files)


@pytest.mark.parametrize("painted", [False, True], ids=["ids", "painted"])
@pytest.mark.parametrize("classes", LEGENDS.values(), ids=LEGENDS)
def test_a_level_of_red_is_never_taken_for_the_id(tmp_path, classes, painted):
    values = [colour if painted else number for _, number, colour in classes]
    with pytest.raises(UsageError, match="each id after its colour"):
        read(source(tmp_path, classes, LAST, values))
    for line, header in (FIRST, []), (LAST.replace(" ", ","), ["name,r,g,b,id"]):
        ids = read(source(tmp_path, classes, line, values, header)).source.classes.ids
        assert ids["road"] == next(number for name, number, _ in classes if name == "road")


def test_where_the_masks_are_empty_the_numbers_must_look_like_ids(tmp_path):
    ids = read(source(tmp_path, LEGENDS["no gaps"], FIRST, [0, 255])).source.classes.ids
    assert (ids["road"], ids["sky"]) == (1, 2)
    two = [("background", 0, BLACK), ("road", 255, (255, 0, 0))]
    assert read(source(tmp_path, two, FIRST, [0, 255])).source.classes.ids["road"] == 255
    for name, line in ("no gaps", LAST), ("gaps", LAST), ("gaps", FIRST):
        with pytest.raises(UsageError, match="each id after its colour"):
            read(source(tmp_path, LEGENDS[name], line, [0, 255]))


def test_the_order_does_not_matter_if_both_give_the_same_ids(tmp_path):
    classes = [("road", 5, (5, 0, 5)), ("sky", 9, (0, 0, 9))]
    ids = read(source(tmp_path, classes, FIRST, [5, 9])).source.classes.ids
    assert (ids["road"], ids["sky"]) == (5, 9)


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [0, 1, 2, 3, 255], [0]])
@pytest.mark.parametrize("third", [(70, 70, 70), (2, 200, 3)], ids=["no match", "chance match"])
def test_a_colour_with_an_alpha_gives_no_id(tmp_path, third, values):
    classes = [("road", 255, ROAD), ("sky", 255, SKY), ("tree", 255, third)]
    with pytest.raises(UsageError, match="name,r,g,b,a"):
        read(source(tmp_path, classes, LAST, values))
    found = read(source(tmp_path, classes, LAST.replace(" ", ","), values, ["name,r,g,b,a"]))
    assert [found.source.classes.ids[name] for name, _, _ in classes] == [1, 2, 3]


@pytest.mark.parametrize("colour", [ROAD, (0, 0, 142), (128, 0, 0)])
def test_black_and_white_masks_tell_by_their_255(tmp_path, colour):
    classes = [("background", 0, BLACK), ("road", 255, colour)]
    assert read(source(tmp_path, classes, FIRST, [0, 255])).source.classes.ids["road"] == 255
    with pytest.raises(UsageError, match="each id after its colour"):
        read(source(tmp_path, [*classes, ("void", 255, (64, 64, 64))], LAST, [0, 255]))


def test_colours_that_fit_neither_order_are_left_to_reject_their_rows(tmp_path):
    found = read(source(tmp_path, LEGENDS["gaps"], FIRST, [BLACK, (7, 7, 7)]))
    with pytest.raises(Rejected, match="#070707 is not in the legend"):
        read_ids(found.rows["images/a.jpg"].mask)


def test_a_header_with_commas_above_lines_without_them_is_explained(tmp_path):
    with pytest.raises(UsageError, match="separate the cells of every line"):
        read(source(tmp_path, LEGENDS["gaps"], LAST, [0, 7], ["name,r,g,b,id"]))
