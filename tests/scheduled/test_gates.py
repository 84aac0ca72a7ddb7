"""What the gates make of copies."""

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
