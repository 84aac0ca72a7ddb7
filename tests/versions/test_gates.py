"""What the gates make of copies."""

import pytest

from shardmill import DataError
from tests.support import build, draw, lines


def test_a_repeated_row_that_dedupe_leaves_out_is_no_new_reject(tmp_path):
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        draw(tmp_path / f"{name}.png", seed)
    rows = [{"path": f"{name}.png", "label": "cat"} for name in "abbc"]
    build(rows, tmp_path / "out", image_root=tmp_path)
    gates = {"dedupe": "exact", "max_shrink": 1, "max_new_rejects": 0}
    result = build(rows, tmp_path / "out", image_root=tmp_path, **gates)
    assert [(line["id"], line["reason"]) for line in lines(result.path)] == [
        ("b.png", "duplicate"),
        ("b.png", "repeated_row"),
    ]


def test_a_refused_leak_is_named(tmp_path):
    for name, seed in {"train/cat/a": 0, "train/cat/b": 1, "test/cat/c": 0}.items():
        draw(tmp_path / "in" / f"{name}.png", seed)
    with pytest.raises(DataError) as raised:
        build(tmp_path / "in", tmp_path / "out", fail_on_leak=True)
    assert str(raised.value).splitlines()[:3] == [
        "--fail-on-leak: 1 image with a copy in another split:",
        "  'train/cat/a.png' in train is a copy of 'test/cat/c.png' in test",
        "Pass --dedupe near to keep one of each, or drop --fail-on-leak to accept them.",
    ]
