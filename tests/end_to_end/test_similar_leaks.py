"""`--similar` and the flags that act on it, in whole builds."""

from pathlib import Path

import pytest
from PIL import Image, ImageOps

import shardmill
from tests.support import build, class_folders, draw, lines, records

LEAK = ["test/cat/mirrored.jpg", "train/cat/000.jpg"]


@pytest.fixture
def source(tmp_path):
    class_folders(tmp_path / "in/train", 4)
    draw(tmp_path / "in/test/cat/other.jpg", "other")
    ImageOps.mirror(Image.open(tmp_path / "in" / LEAK[1])).save(tmp_path / "in" / LEAK[0])
    return tmp_path / "in"


def test_a_similar_leak_is_listed_refused_or_left_out(source, tmp_path):
    out = tmp_path / "out"
    first = build(source, out, fail_on_leak=True, dedupe="near")
    assert [(x["kind"], x["ids"]) for x in lines(first.path, "duplicates.jsonl")] == [
        ("similar", LEAK)
    ]
    assert (first.written, first.duplicates["leaks"], first.duplicates["similar_leaks"]) == (
        10,
        0,
        1,
    )
    with pytest.raises(
        shardmill.DataError, match=r"cat/000\.jpg' in train is similar to 'test/cat/mi"
    ):
        build(source, out, fail_on_similar=True, dedupe="near")

    second = build(source, out, fail_on_similar=True, dedupe="similar")
    assert records(first.path).keys() - records(second.path).keys() == {LEAK[1]}
    assert [line["detail"] for line in lines(second.path)] == [
        f"a copy of {LEAK[0]}, which was kept"
    ]
    assert (second.decoded, second.duplicates["similar_leaks"]) == (0, 0)
    assert build(source, out, dedupe="similar").status == "unchanged"

    third = build(source, out, dedupe="near", similar="off")
    assert (third.written, third.duplicates["groups"]) == (10, 0)
    assert (
        "Not looked for:</b> wrong labels; shifted" in Path(third.path, "report.html").read_text()
    )


def test_one_split_is_told_how_to_search_it(source, tmp_path):
    assert (
        "--similar all" in build(source / "train", tmp_path / "out", dedupe="similar").warnings[0]
    )


@pytest.mark.parametrize("option", [{"dedupe": "similar"}, {"fail_on_similar": True}])
def test_what_needs_the_search_is_refused_without_it(tmp_path, option):
    with pytest.raises(shardmill.UsageError, match="needs the search"):
        build(tmp_path, tmp_path / "out", similar="off", **option)
