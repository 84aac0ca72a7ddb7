"""Bad rows are accounted for, bad usage is refused, and nobody's files are harmed."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import shardmill
from shardmill.writing.early_stop import surely_over
from tests.support import build, class_folders, draw, lines, records, with_startup_code


def reasons(version):
    return {line["id"]: line["reason"] for line in lines(version)}


def test_each_bad_image_is_a_line_and_the_build_goes_on(tmp_path):
    good = draw(tmp_path / "good.jpg", 1, (200, 200)).read_bytes()
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.jpg").write_bytes(good[: len(good) // 2])
    (tmp_path / "text.jpg").write_text("not found")
    (tmp_path / "folder.jpg").mkdir()
    os.mkfifo(tmp_path / "pipe.jpg")
    with open(tmp_path / "huge.jpg", "wb") as file:
        file.truncate(600_000_000)
    wanted = {
        "empty.jpg": "empty",
        "cut.jpg": "truncated",
        "text.jpg": "undecodable",
        "folder.jpg": "unreadable",
        "pipe.jpg": "unreadable",
        "huge.jpg": "file_too_large",
        "gone.jpg": "missing",
    }
    rows = "".join(f"{name},a\n" for name in ["good.jpg", *wanted])
    (tmp_path / "list.csv").write_text("path,label\n" + rows)
    result = build(tmp_path / "list.csv", tmp_path / "out")
    assert reasons(result.path) == wanted
    assert [line["row"] for line in lines(result.path)] == list(range(3, 10))
    assert (result.rows, result.written, result.rejected) == (8, 1, 7)
    assert list(records(result.path)) == ["good.jpg"]


def test_an_image_that_crashes_or_hangs_its_decoder_is_only_a_rejection(tmp_path, monkeypatch):
    source = class_folders(tmp_path / "source")
    for name in ("crash", "hang"):
        with open(draw(source / "cat" / f"{name}.png", name), "ab") as file:
            file.write(name.upper().encode())
    code = """
        import ctypes, resource, sys
        if "shardmill.writing.chunk" in sys.orig_argv:
            from shardmill.imaging import prepare
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            def faulty(data, *rest, real=prepare.accept):
                if data.endswith(b"CRASH"):
                    ctypes.string_at(0)
                if data.endswith(b"HANG"):
                    ctypes.PyDLL(None).sleep(600)  # in C, holding the interpreter's lock
                assert not {"tensorflow", "apache_beam"} & sys.modules.keys()
                return real(data, *rest)
            prepare.accept = faulty
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())
    result = build(source, tmp_path / "out", decode_timeout=2)
    assert reasons(result.path) == {
        "cat/crash.png": "decoder_crashed",
        "cat/hang.png": "decoder_timeout",
    }
    assert result.written == 20


def test_a_bug_in_a_decoder_stops_the_build(tmp_path, monkeypatch):
    code = """
        import sys
        if "shardmill.writing.chunk" in sys.orig_argv:
            from shardmill.imaging import prepare
            prepare.accept = lambda *arguments: 1 / 0
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        build(class_folders(tmp_path / "source"), tmp_path / "out")
    assert not list((tmp_path / "out").glob("v*"))


def test_too_many_rejections_publish_nothing_and_the_work_is_kept(tmp_path):
    source, output = class_folders(tmp_path / "source"), tmp_path / "out"
    for number in range(11):
        (source / "cat" / f"bad{number}.jpg").touch()
    with pytest.raises(
        shardmill.DataError, match=r"(?s)11 of 31 rows.*--max-rejects 11"
    ) as failure:
        build(source, output)
    assert (failure.value.result.rejected, failure.value.result.published) == (11, False)
    assert not [*output.rglob("*.tfrecord*"), *output.rglob("dataset.json")]
    accepted = build(source, output, max_rejects=11)
    assert (accepted.version, accepted.decoded, accepted.reused) == ("v0001", 0, 20)
    with pytest.raises(shardmill.DataError, match="allows 3"):
        build(source, output, max_rejects="10%")


@pytest.mark.parametrize("sharding", ["planned", "runner"])
def test_a_build_with_nothing_to_write_publishes_nothing(tmp_path, sharding):
    (tmp_path / "source" / "cat").mkdir(parents=True)
    (tmp_path / "source" / "cat" / "bad.jpg").write_text("no image")
    with pytest.raises(shardmill.DataError, match="Every row was rejected"):
        build(tmp_path / "source", tmp_path / "out", sharding=sharding)


def test_a_build_that_is_clearly_over_budget_stops_early(tmp_path):
    good = draw(tmp_path / "good.jpg", 0).read_bytes()
    rows = ({"id": str(n), "image": good if n % 2 else b"junk", "label": "a"} for n in range(9000))
    with pytest.raises(shardmill.DataError, match=r"Stopped early: \d+ of the first 1,\d+ "):
        build(rows, tmp_path / "out", id_column="id")


def test_a_sample_within_chance_does_not_stop_a_build():
    assert not surely_over(budget=500, rejected=5, tried=5, population=10_000)
    assert not surely_over(budget=500, rejected=80, tried=1000, population=10_000)
    assert surely_over(budget=500, rejected=200, tried=1000, population=10_000)
    assert surely_over(budget=0, rejected=1, tried=9000, population=10_000)


@settings(max_examples=6)
@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["0.jpg", "1.jpg", "2.jpg", "3.jpg", "bad.jpg", "gone.jpg", ""]),
            st.sampled_from(["a", "a", "a", "b", ""]),
            st.sampled_from(["train", "train", "test"]),
        ),
        max_size=12,
    )
)
def test_every_row_is_written_or_rejected(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("accounts")
    for number in range(5):
        draw(folder / f"{number}.jpg", number)
    (folder / "bad.jpg").write_text("no image")
    rows = [("4.jpg", "a", "train"), *rows]
    (folder / "list.csv").write_text(
        "path,label,split\n" + "".join(",".join(r) + "\n" for r in rows)
    )
    result = build(folder / "list.csv", folder / "out", max_rejects="100%")
    rejected = {line["row"] for line in lines(result.path)}
    kept = [row[0] for number, row in enumerate(rows, 2) if number not in rejected]
    assert sorted(records(result.path)) == sorted(kept)
    assert result.rows == len(rows) == result.written + result.rejected


def test_an_output_with_other_peoples_files_is_refused_untouched(tmp_path):
    source, output = class_folders(tmp_path / "source"), tmp_path / "out"
    (output / "v0001").mkdir(parents=True)
    (output / "v0001" / "dataset.json").write_text('{"mine": true}')
    for taken in (output, source, source / "cat" / "000.jpg", source / "cat" / "000.jpg" / "out"):
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(shardmill.UsageError, match="new or empty folder"):
            build(source, taken)
        assert sorted(tmp_path.rglob("*")) == before


def test_an_output_inside_the_source_is_never_read(tmp_path):
    source = class_folders(tmp_path)
    first = build(source, source / "out")
    draw(source / "out" / "stray.jpg", "stray")
    assert build(source, source / "out").status == "unchanged"
    assert list(shardmill.open(first.path).classes) == ["cat", "dog"]
    with pytest.raises(shardmill.UsageError, match="never changes"):
        build(source, first.path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (224, 100)}, "width= and height="),
        ({"size": "0"}, "160x48"),
        ({"width": 10}, "both --width and --height"),
        ({"sise": 10}, "Did you mean 'size'"),
        ({"split": "train=0.8,test=0.1"}, "add up to 0.9"),
        ({"split": "val=0.5,validation=0.5"}, "split of its own"),
        ({"split": "../x=1"}, "split of its own"),
        ({"stratify": True}, "needs --split"),
        ({"max_rejects": "lots"}, "such as 5%"),
        ({"rename": "image/encodd=x"}, "Did you mean 'image/encoded'"),
        ({"rename": "image/encoded=image/id"}, "two features"),
        ({"labels": "no-such-file"}, "class on each line"),
        ({"labels": ["a", "a"]}, "2 times"),
        ({"labels": {"cat": 1, "dog": 0}}, "order of their ids"),
        ({"shards": 2, "shard_mb": 1}, "not both"),
    ],
)
def test_wrong_options_name_the_remedy(tmp_path, options, message):
    with pytest.raises(shardmill.UsageError, match=message):
        build(class_folders(tmp_path / "source", each=1), tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("value", "options", "warns"),
    [(255, {}, True), (255, {"mask_ignore": 128}, False), (1, {}, False)],
)
def test_black_and_white_masks_get_a_warning(tmp_path, value, options, warns):
    draw(tmp_path / "images" / "a.jpg", 1)
    mask = Image.new("L", (48, 40))
    mask.paste(value, (5, 5, 20, 20))
    (tmp_path / "masks").mkdir()
    mask.save(tmp_path / "masks" / "a.png")
    options = {"masks": tmp_path / "masks", "size": 32, **options}
    result = build(tmp_path / "images", tmp_path / "out", **options)
    assert any("--mask-ignore" in warning for warning in result.warnings) == warns


def test_a_column_whose_name_is_no_text_is_refused(tmp_path):
    draw(tmp_path / "a.jpg", 1)
    (tmp_path / "rows.jsonl").write_text('{"path": "a.jpg", "label": "a", "k\\ud800": 1}')
    with pytest.raises(shardmill.UsageError, match=r"'k.ud800' has half a character"):
        build(tmp_path / "rows.jsonl", tmp_path / "out")
