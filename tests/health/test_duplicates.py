import hashlib
import io
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from shardmill.versions.entry import Entry


def entry(id, facts, split="train", labels=("a",)):
    return Entry(id, split, 0, labels, "shard", 0, 0, "", b"", b"", [], facts)


def other_bytes(facts, name):
    return replace(facts, content_hash=hashlib.sha256(str(name).encode()).digest())


@pytest.fixture(scope="module")
def photos(data):
    return [path.read_bytes() for path in sorted((data / "clothing-folders").rglob("*.jpg"))]


@pytest.fixture(scope="module")
def small_photos(photos):
    images = [Image.open(io.BytesIO(photo)) for photo in photos]
    for image in images:
        image.draft("RGB", (100, 100))
    return [image.resize((128, 128)) for image in images]


def test_planted_copies_are_found_and_different_photos_are_not(photos, prepare, saved, find):
    entries = [
        entry(f"{n}/source", prepare(photo, size=224).facts) for n, photo in enumerate(photos)
    ]
    planted = range(0, len(photos), 3)
    for number in planted:
        image = Image.open(io.BytesIO(photos[number]))
        copies = {
            "quality": saved(image, "JPEG", quality=50),
            "half": saved(image.resize((image.width // 2, image.height // 2)), "JPEG"),
            "brighter": saved(ImageEnhance.Brightness(image).enhance(1.15), "JPEG"),
        }
        entries += [entry(f"{number}/{k}", prepare(c, size=224).facts) for k, c in copies.items()]
    groups = [line["ids"] for line in find(entries).lines]
    assert all(len({id.split("/")[0] for id in ids}) == 1 for ids in groups)
    found = [id.split("/")[1] for ids in groups if any("source" in id for id in ids) for id in ids]
    for kind in ("quality", "half", "brighter"):
        assert found.count(kind) >= 0.95 * len(planted), kind


def test_the_hash_matches_whatever_the_size_and_fit(photos, prepare, find):
    settings = [{}, {"size": 224, "fit": "pad"}, {"size": 24}, {"size": "90x20", "fit": "stretch"}]
    entries = [
        entry(f"{number}/{way}", other_bytes(prepare(photo, **options).facts, (number, way)))
        for number, photo in enumerate(photos[::10])
        for way, options in enumerate(settings)
    ]
    assert [len(line["ids"]) for line in find(entries).lines] == [4] * len(photos[::10])


def test_a_turned_or_greyed_copy_is_found(prepare, scene, turned_file, find):
    files = [turned_file(scene, orientation, "JPEG", quality=95) for orientation in range(1, 9)]
    files.append(np.asarray(scene.convert("L")))
    [line] = find([entry(str(n), prepare(file).facts) for n, file in enumerate(files)]).lines
    assert len(line["ids"]) == 9


@pytest.mark.parametrize(("side", "canvas", "colour"), [(80, 128, 0), (32, 128, 255), (32, 32, 0)])
def test_padding_backgrounds_and_tiny_sizes_match_nothing(
    small_photos, prepare, find, side, canvas, colour
):
    margin = [((canvas - side) // 2,) * 2] * 2 + [(0, 0)]
    arrays = [np.pad(p.resize((side, side)), margin, constant_values=colour) for p in small_photos]
    assert not find([entry(str(n), prepare(a).facts) for n, a in enumerate(arrays)]).lines


def test_brightened_things_on_white_are_found(small_photos, prepare, find):
    entries = []
    for number, photo in enumerate(small_photos):
        shot = Image.new("RGB", (128, 128), "white")
        shot.paste(photo.resize((70, 76)), (27, 22))
        for kind, image in enumerate([shot, ImageEnhance.Brightness(shot).enhance(1.15)]):
            entries.append(entry(f"{number}/{kind}", prepare(np.asarray(image)).facts))
    groups = [line["ids"] for line in find(entries).lines]
    assert all(len({id.split("/")[0] for id in ids}) == 1 for ids in groups)
    assert len(groups) >= 0.8 * len(small_photos)


def test_strokes_that_differ_by_a_pixel_or_in_colour_match_nothing(prepare, find):
    entries = []
    for top in range(8, 20):
        for bottom in range(8, 20):
            for colour in ("#e02020", "#208020"):
                image = Image.new("RGB", (28, 28))
                ImageDraw.Draw(image).line((top, 4, bottom, 24), colour, 3)
                entries.append(entry(f"{top} {bottom} {colour}", prepare(np.asarray(image)).facts))
    assert not find(entries).lines


@pytest.fixture(scope="module")
def copies(prepare, saved, scene):
    large, small = prepare(saved(scene.resize((192, 128)))).facts, prepare(saved(scene)).facts
    return [
        entry("large", large),
        entry("large again", large, "validation"),
        entry("small", small, "test", ["b"]),
        entry("other", prepare(saved(scene.rotate(180))).facts, "test"),
        entry("no image", None),
    ]


def test_groups_mark_leaks_and_label_conflicts(copies, find):
    duplicates = find(copies)
    shared = {"crosses_splits": True, "dropped": []}
    assert duplicates.lines == [
        {
            "kind": "exact",
            "ids": ["large again", "large"],
            "splits": ["validation", "train"],
            "labels": [["a"], ["a"]],
            "label_conflict": False,
            **shared,
        },
        {
            "kind": "near",
            "ids": ["small", "large again", "large"],
            "splits": ["test", "validation", "train"],
            "labels": [["b"], ["a"], ["a"]],
            "label_conflict": True,
            **shared,
        },
    ]
    counts = {"groups": 2, "exact": 1, "near": 1, "leaks": 2, "label_conflicts": 1, "dropped": 0}
    counts |= {"similar": 0, "similar_leaks": 0}
    assert (duplicates.counts, duplicates.drops) == (counts, {})


@pytest.mark.parametrize(
    ("dedupe", "drops", "leaks"),
    [
        ("exact", {"large": "large again"}, 1),
        ("near", {"large": "small", "large again": "small"}, 0),
    ],
)
def test_dedupe_keeps_the_evaluation_copy(copies, find, dedupe, drops, leaks):
    duplicates = find(copies, dedupe)
    assert duplicates.drops == drops
    assert (duplicates.counts["leaks"], duplicates.counts["dropped"]) == (leaks, len(drops))
    assert {id for line in duplicates.lines for id in line["dropped"]} == set(drops)


def test_within_a_split_the_largest_copy_is_kept(copies, find):
    entries = [entry("a", copies[2].facts), entry("b", copies[0].facts, labels=[])]
    duplicates = find(entries, "near")
    assert (duplicates.drops, duplicates.counts["label_conflicts"]) == ({"a": "b"}, 0)


@pytest.fixture(scope="module")
def fade(prepare, scene):
    """Frames that each match the next, from one picture to another."""
    frames = [Image.blend(scene, scene.rotate(180), step / 59) for step in range(60)]
    return [entry(f"{n:02}", prepare(np.asarray(frame)).facts) for n, frame in enumerate(frames)]


def test_a_chain_is_dropped_only_for_frames_that_match_directly(fade, find):
    duplicates = find(fade, "near")
    assert [len(line["ids"]) for line in duplicates.lines] == [60]
    assert 3 <= 60 - len(duplicates.drops) <= 30
    assert not set(duplicates.drops) & set(duplicates.drops.values())
    for dropped, kept in duplicates.drops.items():
        assert find([fade[int(dropped)], fade[int(kept)]], "near").drops == {dropped: kept}


def test_the_result_depends_on_the_set_of_entries_alone(fade, copies, find):
    first = find(fade + copies, "near")
    again = [replace(e, shard="" if e.id in first.drops else "x", offset=9) for e in fade + copies]
    random.Random(0).shuffle(again)
    second = find(again, "near", files=5)
    assert (second.drops, second.lines) == (first.drops, first.lines)


def test_no_entries_no_images_and_no_hashes_give_no_groups(copies, find):
    unhashed = [entry(str(n), replace(copies[n].facts, perceptual_hash=b"")) for n in (0, 2)]
    for duplicates in (find([]), find([], files=0), find([entry("a", None)] * 2), find(unhashed)):
        assert (duplicates.lines, set(duplicates.counts.values())) == ([], {0})
