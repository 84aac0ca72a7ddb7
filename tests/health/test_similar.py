"""The same shot is found, other pictures are not, and the result does not depend on the workers."""

import csv
import io
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.planted import COPIES, cropped
from shardmill.health.duplicates import stages
from shardmill.health.duplicates.similar import matching, neighbours
from shardmill.health.duplicates.similar import stages as similar_stages
from shardmill.health.duplicates.similar.outlines import outlines, views
from shardmill.processes import shuffle
from shardmill.versions.entry import Entry
from tests.health.test_stages import digest, entry
from tests.health.workers import Apart


@pytest.fixture(scope="module")
def photos(data):
    images = [Image.open(path) for path in sorted((data / "clothing-folders").rglob("*.jpg"))]
    for image in images:
        image.draft("RGB", (100, 100))
    return [image.resize((100, 132)) for image in images]


@pytest.fixture(scope="module")
def entries_of(prepare):
    def entries(split, images):
        facts = (prepare(np.asarray(image)).facts for image in images)
        return [
            Entry(f"{split}/{n}", split, 0, (), "", 0, 0, "", b"", b"", [], own)
            for n, own in enumerate(facts)
        ]

    return entries


def pairs(found, kind=None):
    lines = (line["ids"] for line in found.lines if kind in (None, line["kind"]))
    return {(ids[0], other) for ids in lines for other in ids[1:]}


def shot(seed, shift=0.0, side=22):
    """Returns the cells of a window of a smooth, random scene."""
    noise = np.random.default_rng(seed).integers(0, 256, (9, 9), np.uint8)
    scene = Image.fromarray(noise).resize((side * 4, side * 4), Image.Resampling.BICUBIC)
    left = 4 + shift * 4
    return np.asarray(scene.resize((16, 16), Image.Resampling.BILINEAR, (left, 4, left + 64, 68)))


def shots(*described):
    """Each is an id that starts with its split, and its cells."""
    return [entry(id, digest(cells.tolist()), cells, id.split()[0]) for id, cells in described]


@pytest.mark.parametrize("way", COPIES)
def test_planted_copies_are_found_between_splits(photos, entries_of, find, way):
    copies = entries_of("test", map(COPIES[way], photos[:120]))
    found = pairs(find(entries_of("train", photos) + copies, similar="leaks"))
    planted = {(f"test/{n}", f"train/{n}") for n in range(120)}
    assert len(found & planted) >= 0.9 * len(planted)
    assert len(found - planted) <= 1


def test_a_photos_copies_do_not_hide_each_other(photos, entries_of, find):
    copies = [entries_of("test", map(change, photos[:120])) for change in COPIES.values()]
    copies = [replace(own, id=f"{own.id} {way}") for way, each in enumerate(copies) for own in each]
    found = find(entries_of("train", photos[:120]) + copies, similar="leaks")
    groups = [set(line["ids"]) for line in found.lines]
    for way in range(len(COPIES)):
        planted = [{f"test/{n} {way}", f"train/{n}"} for n in range(120)]
        assert sum(any(pair <= group for group in groups) for pair in planted) >= 0.9 * 120, way
    assert all(len({id.split()[0].split("/")[1] for id in group}) == 1 for group in groups)


@pytest.mark.parametrize("searches", [1, 8])
def test_dedupe_leaves_nothing_that_a_search_of_the_rest_would_find(
    photos, entries_of, find, monkeypatch, searches
):
    monkeypatch.setattr(stages, "_MOST_SEARCHES", searches)
    cuts = np.random.default_rng(0).uniform(0, 0.1, (70, 4))
    entries = entries_of("test", photos[:1])
    entries += entries_of("train", [*(cropped(*cut, photos[0]) for cut in cuts), *photos[1:100]])
    found = find(entries, "similar", similar="leaks")
    rest = find([entry for entry in entries if entry.id not in found.drops], similar="leaks")
    assert found.copies.is_settled == (rest.counts["similar_leaks"] == 0) == (searches == 8)
    assert {int(id.removeprefix("train/")) for id in found.drops} <= set(range(70))


def on_white(photo):
    mask = Image.new("L", photo.size)
    ImageDraw.Draw(mask).ellipse((20, 12, 80, 120), 255)
    return Image.composite(photo, Image.new("RGB", photo.size, "white"), mask)


def framed(photo, box=(8, 10, 92, 122), colour="black"):
    canvas = Image.new("RGB", photo.size, colour)
    canvas.paste(photo.resize((box[2] - box[0], box[3] - box[1])), box)
    return canvas


def under_a_sky(photo):
    return framed(photo.point(lambda level: level // 3), (0, 76, 100, 132), "skyblue")


@pytest.mark.parametrize("shown", [Image.Image.copy, on_white, framed, under_a_sky])
def test_a_shared_frame_horizon_or_outline_is_no_likeness(photos, entries_of, find, shown):
    found = find(entries_of("train", map(shown, photos)), similar="all")
    assert len(pairs(found, "similar")) <= 0.02 * len(photos)


def test_the_copies_that_people_found_in_cifar_are_listed(data, prepare, find):
    with (data / "cifar-half/copies.csv").open() as file:
        listed = [row for row in csv.DictReader(file) if row["judgment"] == "same shot"]
    known = {(row["test"], row["train"]) for row in listed}
    with zipfile.ZipFile(data / "cifar-half/images.zip") as images:
        names = {name for name in images.namelist()[::20] if name.endswith(".jpg")}
        entries = []
        for name in names.union(*known):
            split, label, _ = name.split("/")
            facts = prepare(np.asarray(Image.open(io.BytesIO(images.read(name))))).facts
            entries.append(Entry(name, split, 0, [label], "", 0, 0, "", b"", b"", [], facts))
    found = find(entries, similar="leaks")
    assert len(pairs(found) & known) >= 0.9 * len(known)
    assert found.counts["label_conflicts"] == 0


def test_a_line_has_scores_and_the_surest_come_first(find):
    entries = shots(
        ("train a", shot(1)),
        ("test a", shot(1)[:, ::-1]),
        ("validation b", shot(2)),
        ("train b far", shot(2, 1.6)),
        ("train b", shot(2, 0.5)),
        ("train c", shot(3)),
        ("train c mirrored", shot(3)[:, ::-1]),
    )
    found = find(entries, similar="leaks")
    first, second = found.lines
    assert first == {
        "kind": "similar",
        "ids": ["test a", "train a"],
        "splits": ["test", "train"],
        "labels": [[], []],
        "crosses_splits": True,
        "label_conflict": False,
        "dropped": [],
        "score": 1.0,
        "scores": [1.0, 1.0],
    }
    assert set(second["ids"][1:]) == {"train b", "train b far"}
    assert 1 > second["score"] == second["scores"][1] >= second["scores"][2] > 0.68
    assert [found.counts[key] for key in ("similar", "similar_leaks", "leaks")] == [2, 2, 0]
    within = pairs(find(entries, similar="all")) - pairs(found)
    assert within == {("train c", "train c mirrored"), ("train b", "train b far")}
    assert find(entries, similar="off").lines == []


def test_a_pan_does_not_chain_and_dedupe_drops_only_direct_matches(find):
    frames = shots(*((f"train {n:02d}", shot(4, 1.5 * n, side=48)) for n in range(20)))
    found = find(frames, "similar", similar="all")
    apart = [int(other[-2:]) - int(one[-2:]) for one, other in pairs(found)]
    assert len(apart) >= 15
    assert max(apart) <= 3
    assert {(kept, id) for id, kept in found.drops.items()} <= pairs(found)
    assert not found.drops.keys() & found.drops.values()
    assert 5 <= len(found.drops) <= 15


def test_a_burst_of_many_frames_is_still_found(photos, entries_of, find):
    cuts = [(x, y, 0.1 - x, 0.1 - y) for x in np.arange(5) / 50 for y in np.arange(5) / 50]
    bursts = entries_of("train", [cropped(*cut, photo) for photo in photos[:10] for cut in cuts])
    mirrored = entries_of("test", map(COPIES["Mirrored"], photos[:10]))
    assert find(bursts + mirrored, similar="leaks").counts["similar_leaks"] >= 9


@pytest.mark.parametrize(
    ("dedupe", "drops", "leaks"),
    [
        ("off", {}, 2),
        ("near", {"test again": "test a", "train again": "train a", "train lit": "train a"}, 1),
        (
            "similar",
            dict.fromkeys(["test again", "train a", "train again", "train lit"], "test a"),
            0,
        ),
    ],
)
def test_dedupe_similar_also_leaves_out_the_copies_of_what_it_drops(find, dedupe, drops, leaks):
    mirrored = shot(1)[:, ::-1]
    entries = shots(("test a", shot(1)), ("test again", shot(1)), ("train other", shot(2)))
    entries += shots(
        ("train a", mirrored), ("train again", mirrored), ("train lit", mirrored * 0.9)
    )
    found = find(entries, dedupe, similar="leaks")
    assert (found.drops, found.counts["similar_leaks"]) == (drops, leaks)
    assert all(line["dropped"] == [id for id in line["ids"] if id in drops] for line in found.lines)


def test_a_near_pair_is_not_listed_again(find):
    entries = shots(("test a", shot(1)), ("train a", shot(1) * 0.9))
    assert [line["kind"] for line in find(entries, similar="leaks").lines] == ["near"]


def test_a_file_in_two_splits_is_similar_from_both(find):
    entries = shots(("test a", shot(1)), ("train a", shot(1)), ("test b", shot(1)[:, ::-1]))
    assert pairs(find(entries, similar="leaks"), "similar") == {("test b", "train a")}


@pytest.mark.parametrize("similar", ["leaks", "all"])
def test_regions_workers_and_batches_do_not_change_the_result(find, monkeypatch, similar):
    splits = "train", "train", "test", "validation"
    entries = shots(*((f"{splits[n % 4]} {n}", shot(n)) for n in range(240)))
    entries += shots(*((f"{splits[n % 3]} {n}b", shot(n, 0.5)[:, ::-1]) for n in range(60)))
    monkeypatch.setattr(similar_stages, "_REGION", 100)
    monkeypatch.setattr(neighbours, "_CLUSTER", 20)
    expected = find(entries, "similar", similar=similar)
    planted = [n for n in range(60) if similar == "all" or splits[n % 4] != splits[n % 3]]
    assert expected.counts["similar"] >= 0.9 * len(planted)

    monkeypatch.setattr(matching, "_BATCH", 7)
    monkeypatch.setattr(stages, "_PART_SKETCHES", 2000)
    monkeypatch.setattr(shuffle, "_RUNS_FOR_A_RANGE", 2)
    workers = Apart(3, fewest_rows=1)
    assert find(entries[::-1], "similar", 5, workers, similar=similar)[:3] == expected[:3]
    parts = {stage.title: stage.parts for stage in workers.stages}
    assert (parts["Routing hashes"], parts["Finding similar images"]) == (6, 6)
    ours = [stage for stage in workers.stages if stage.title != "Sorting"]
    assert [stage.reported for stage in ours] == [stage.rows for stage in ours]


def test_a_crowd_costs_each_picture_a_bounded_number_of_comparisons(monkeypatch):
    compared, best = Counter(), neighbours.best

    def counted(rows, others, count):
        compared["pairs"] += len(rows) * len(others)
        return best(rows, others, count)

    monkeypatch.setattr(neighbours, "best", counted)
    crowd = np.repeat(shot(1)[None], 30_000, axis=0)
    near = neighbours.Clusters(outlines(crowd)).nearest(views(crowd[:5]), np.arange(5))
    assert (near.members >= 0).all()
    assert compared["pairs"] / 5 / 14 < 4000
