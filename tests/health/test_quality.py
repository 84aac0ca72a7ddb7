"""Poor images are listed against fixed bounds and their dataset, and `--exclude` drops them."""

import html
import json
import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardmill
from benchmarks.planted import FAULTS
from shardmill.cli.main import main
from shardmill.health.quality import ISSUES, find_poor_images, limit_of
from shardmill.imaging.measures import measure, take_lines
from shardmill.imaging.picture import Picture
from shardmill.storage import locate
from shardmill.versions.version import open_version
from tests.health.workers import Apart
from tests.support import build, class_folders, lines, metadata, records

MEASURES = ["brightness", "darkest", "lightest", "sharpness"]


def measures(*pictures):
    decoded = [Picture(np.asarray(one), None, "array") for one in pictures]
    return list(map(tuple, measure(take_lines(decoded))))


@pytest.fixture(scope="module")
def photos(data):
    return [Image.open(path) for path in sorted((data / "clothing-folders").rglob("*.jpg"))[::3]]


@pytest.fixture(scope="module")
def planted(photos, tmp_path_factory):
    """A third of the photos have a fault, and lie in a folder that is named for it."""
    source, faults = tmp_path_factory.mktemp("planted") / "it's in", list(FAULTS.values())
    faults += [("odd_shape", lambda photo: photo.crop((0, 200, photo.width, 280)))]
    for number, photo in enumerate(photos):
        issue, change = faults[number // 3 % 5] if number % 3 == 0 else ("sound", Image.Image.copy)
        (source / issue).mkdir(parents=True, exist_ok=True)
        change(photo).save(source / issue / f"{number}.jpg", quality=90)
    return source


@pytest.mark.parametrize("options", [{}, {"size": 64, "fit": "pad", "channels": 1}])
def test_planted_faults_are_listed_worst_first_and_stored(planted, tmp_path, options):
    result = build(planted, tmp_path, **options)
    listed = lines(result.path, "quality.jsonl")
    found = Counter(line["issue"] for line in listed if line["id"].startswith(line["issue"]))
    faulty = {f"{issue}/{file.name}" for issue in ISSUES for file in (planted / issue).iterdir()}
    assert faulty <= {line["id"] for line in listed}
    assert found.total() >= len(faulty) - 1  # a light photo that is flat is bright too
    assert sum(line["id"].startswith("sound") for line in listed) <= 1
    scores = [line["score"] for line in listed]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] < scores[0] <= 1
    counts = Counter(line["issue"] for line in listed) | Counter(
        images=len({x["id"] for x in listed})
    )
    assert result.quality == metadata(result.path)["quality"] == counts
    assert (result.written, result.rejected) == (114, 0)

    before = Path(result.path, "quality.jsonl").read_bytes()
    version, workers = open_version(result.path), Apart(3, fewest_rows=1)
    workers.here = workers.map
    assert find_poor_images(version, workers, locate(tmp_path / "again")) == counts
    assert Path(result.path, "quality.jsonl").read_bytes() == before


def test_the_reports_command_leaves_them_out_and_decodes_nothing(planted, tmp_path, capsys):
    options = {"size": "40x30", "split": {"train": 0.5, "test": 0.5}, "stratify": True, "seed": 3}
    (earlier := tmp_path / "left out.txt").write_text("sound/1.jpg\n")
    first = build(planted, tmp_path / "my out", max_shrink="50%", exclude=[earlier], **options)
    page = Path(first.path, "report.html").read_text()
    command = html.unescape(re.search('class="command"><code>(.*?)</code>', page)[1])
    assert (
        main([*shlex.split(command)[1:], "--json", "--max-rejects=0", "--max-new-rejects=0"]) == 0
    )
    second = json.loads(capsys.readouterr().out)
    poor = {line["id"] for line in lines(first.path, "quality.jsonl")}
    assert (second["decoded"], second["rejections"]) == (0, {"excluded": len(poor) + 1})
    assert records(second["path"]) == {
        k: v for k, v in records(first.path).items() if k not in poor
    }
    assert second["changes"]["moved"] == 0


@pytest.mark.parametrize("way", FAULTS)
def test_a_dataset_that_is_all_like_that_has_few_poor_images(photos, tmp_path, way):
    arrays = np.array([FAULTS[way][1](photo.resize((200, 200))) for photo in photos[:50]])
    result = build((arrays, np.zeros(50, int)), tmp_path, encoding="raw")
    assert result.quality[FAULTS[way][0]] <= 1


def test_a_wide_spread_lowers_the_limit_and_poor_images_do_not():
    def limit(values):
        return limit_of(Counter(np.asarray(values, int).tolist()), ISSUES["dark"])

    spread = np.random.default_rng(0).normal(0, 1, 1000)
    assert limit(220 + 10 * spread) == limit([*(220 + 10 * spread), *[20] * 400]) == 105
    assert limit(60 + 2 * spread) == pytest.approx(30, abs=1)
    assert limit(60 * np.exp(0.6 * spread)) < 16


def test_measures_of_known_pictures():
    edge = np.zeros((200, 200), np.uint8)
    edge[:100, :100] = edge[100:, 100:] = 200
    grey = np.full((30, 70, 3), (255, 0, 0), np.uint8)
    assert measures(edge, grey) == [(100, 0, 200, 100), (77, 77, 77, 100)]


def test_any_shape_is_measured_alike_alone_and_among_others():
    draw = np.random.default_rng(0)
    shapes = [(1, 1), (1, 2, 3), (2, 1), (3, 900, 4), (900, 1), (700, 500, 3), *[(32, 32, 3)] * 150]
    pictures = [draw.integers(0, 256, shape, np.uint8) for shape in shapes]
    together = measures(*pictures)
    assert together == [measures(picture)[0] for picture in pictures]
    assert all(0 <= low <= mean <= high <= 255 for mean, low, high, _ in together)


def test_exclude_takes_ids_as_people_save_them_and_warns_of_unknown_ones(tmp_path):
    source = class_folders(tmp_path / "in", 3)
    (source / "dog/broken.jpg").write_text("no image")
    (tmp_path / "a.txt").write_bytes("\ufeffcat/000.jpg \r\n\r\ndog/broken.jpg\r\n".encode())
    (tmp_path / "b.txt").write_text("cat/000.jpg\ncat/001\n", "utf-16")
    options = {"exclude": [tmp_path / "a.txt", tmp_path / "b.txt"], "max_rejects": 0}
    result = build(source, tmp_path / "out", **options)
    assert [(line["id"], line["reason"]) for line in lines(result.path)] == [
        ("cat/000.jpg", "excluded"),
        ("dog/broken.jpg", "excluded"),
    ]
    assert (result.rows, result.decoded) == (7, 5)
    unknown = "names 3 ids, and no row has 1 of them, such as 'cat/001'"
    assert any(unknown in warning for warning in result.warnings)
    assert build(source, tmp_path / "out", **options).status == "unchanged"
    (tmp_path / "a.txt").write_text("dog/broken.jpg\n")
    assert build(source, tmp_path / "out", exclude=tmp_path / "a.txt").decoded == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "ids.txt: No such file"),
        ('a\n{"id": 7}', "line 2 is no JSON"),
        ('{"ids": []}', "line 1"),
        ('{ "ids": []}', "line 1"),
        ('["a", "b"]', "line 1"),
        ('[\n  "a"\n]', "line 1"),
    ],
)
def test_a_bad_exclude_file_is_named(tmp_path, content, words):
    if content:
        (tmp_path / "ids.txt").write_text(content)
    with pytest.raises(shardmill.UsageError, match=words):
        build(class_folders(tmp_path / "in", 1), tmp_path / "out", exclude=tmp_path / "ids.txt")
