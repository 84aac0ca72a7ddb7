"""Whole builds with a step: what is stored, and which rows it is called on."""

import csv
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill import Box, DataError, UsageError
from shardmill.pipelines.workers import BeamWorkers
from tests.jupyter import kernel
from tests.support import (
    build,
    class_folders,
    draw,
    leftovers,
    lines,
    metadata,
    records,
    run,
    shard_bytes,
)

STEP = """
from dataclasses import replace

def step(example):
    with open(__file__ + ".log", "a") as log:
        print(example.id, file=log)
    parts = example.columns["parts"]
    crops = [example.image.crop((8 * n, 0, 8 * n + 24, 24)) for n in range(parts)]
    labels = [example.labels[0].upper()]
    return [replace(example, image=crop, labels=labels) for crop in crops]
"""


class Project:
    """A manifest whose column `parts` says how many examples the step makes of a row."""

    def __init__(self, folder):
        self.folder, self.output, self.file = folder, folder / "out", folder / "steps.py"
        self.rows = {f"{n}.png": ["cat" if n % 2 else "dog", n % 3] for n in range(6)}
        self.file.write_text(STEP)
        for name in self.rows:
            draw(folder / "in" / name, name)

    def build(self, output=None, **options):
        """Returns the result, and the rows that the step was called on."""
        with open(manifest := self.folder / "in" / "rows.csv", "w") as file:
            rows = ([name, *cells] for name, cells in self.rows.items())
            csv.writer(file).writerows([["path", "label", "parts"], *rows])
        (log := self.folder / "steps.py.log").write_text("")
        result = build(manifest, output or self.output, step=f"{self.file}:step", **options)
        assert result.rows == result.written + result.rejected
        return result, sorted(log.read_text().split())

    def check_against_clean(self, result, **options):
        clean, _ = self.build(self.folder / f"clean-{time.time_ns()}", workers=1, **options)
        assert shard_bytes(result.path) == shard_bytes(clean.path)
        assert lines(result.path) == lines(clean.path)
        own, other = (
            [f.read_bytes() for f in Path(r.path).glob("step/*")] for r in (result, clean)
        )
        assert own == other != []


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_only_rows_that_changed_are_given_to_the_step_again(project):
    first, called = project.build()
    assert called == sorted(project.rows)
    assert (first.written, first.decoded, first.rejections) == (6, 6, {"excluded": 2})
    assert metadata(first.path)["classes"] == ["CAT", "DOG"]
    again, called = project.build()
    assert (again.status, again.decoded, called) == ("unchanged", 0, [])

    project.rows["0.png"][1] = 1  # was left out
    project.rows["1.png"][0] = "dog"
    project.rows["6.png"] = ["cat", 0]
    for name in ("2.png", "6.png"):
        draw(project.folder / "in" / name, "new" + name)
    result, called = project.build(keep=1)
    assert called == ["0.png", "1.png", "2.png", "6.png"]
    assert (result.written, result.decoded, result.reused) == (7, 4, 3)
    changes = {kind: result.changes[kind] for kind in ("added", "removed", "edited", "relabelled")}
    assert changes == {"added": 1, "removed": 0, "edited": 2, "relabelled": 1}
    assert not Path(first.path).exists()
    assert leftovers(project.output) == []
    project.check_against_clean(result)


@pytest.mark.slow
def test_an_edit_of_the_code_or_full_calls_it_on_every_row(project):
    project.build()
    project.file.write_text(STEP + "# the same examples\n")
    assert project.build()[1] == sorted(project.rows)
    assert project.build()[1] == []
    assert project.build(full=True)[1] == sorted(project.rows)
    project.file.write_text(STEP.replace("0, 8 * n + 24, 24", "4, 8 * n + 24, 28"))
    result, _ = project.build()
    assert (result.decoded, result.reused, result.changes["edited"]) == (6, 0, 6)
    project.check_against_clean(result)
    plain = build(project.folder / "in" / "rows.csv", project.output)
    assert (plain.decoded, plain.reused) == (6, 0)


@pytest.mark.slow
def test_options_that_the_step_does_not_see_need_no_call(project):
    project.build()
    (gone := project.folder / "gone.txt").write_text("5.png#2\n4.png\n")
    options = {"exclude": gone, "shards": 2, "compression": "gzip", "seed": 5}
    result, called = project.build(max_shrink="50%", checksum=True, **options)
    assert (called, result.warnings) == ([], [])
    assert sorted(records(result.path)) == ["1.png#1", "2.png#1", "2.png#2", "5.png#1"]
    project.check_against_clean(result, **options)


@pytest.mark.slow
def test_a_failed_build_leaves_its_calls_for_the_next(project):
    (project.folder / "in" / "4.png").write_bytes(b"junk")
    with pytest.raises(DataError, match=r"1 undecodable, such as '4\.png'"):
        project.build(max_rejects=0)
    result, called = project.build()
    assert (called, result.decoded, result.rejections["undecodable"]) == ([], 0, 1)
    assert project.build()[0].status == "unchanged"
    project.check_against_clean(result)


@pytest.mark.slow
def test_examples_whose_records_are_lost_are_made_again(project):
    draw(project.folder / "in" / "4.png", "1.png")
    project.rows["4.png"][0] = "cat"
    first, _ = project.build(dedupe="exact")
    assert first.rejections == {"excluded": 2, "duplicate": 1}
    assert project.build(dedupe="exact")[0].status == "unchanged"
    second, called = project.build()
    assert (second.written, len(called)) == (6, 1)

    (shard,) = Path(second.path).glob("*.tfrecord")
    shard.write_bytes(bytes(shard.stat().st_size))
    third, called = project.build()
    assert called == ["1.png", "2.png", "4.png", "5.png"]
    project.check_against_clean(third)
    (outcomes,) = Path(third.path).glob("step/*")
    outcomes.write_bytes(b"junk")
    fourth, called = project.build()
    assert (called, shard_bytes(fourth.path)) == (sorted(project.rows), shard_bytes(third.path))


@pytest.mark.parametrize("is_here", [True, False])
def test_the_step_reaches_its_processes_by_no_file_in_the_output(tmp_path, monkeypatch, is_here):
    monkeypatch.setattr(BeamWorkers, "are_on_this_machine", is_here)
    source, output, model = class_folders(tmp_path / "in"), tmp_path / "out", os.urandom(32)

    def step(example):
        for file in output.rglob("*"):
            with suppress(OSError):
                assert model not in file.read_bytes(), file
        return example

    first = build(source, output, step=step)
    written = shard_bytes(first.path)
    for shard in Path(first.path).glob("*.tfrecord"):
        shard.write_bytes(bytes(shard.stat().st_size))
    assert shard_bytes(build(source, output, step=step).path) == written


def test_a_step_that_changes_nothing_stores_the_same_bytes(tmp_path):
    source = class_folders(tmp_path / "in", each=4)
    stepped = build(source, tmp_path / "stepped", step=lambda example: example)
    assert shard_bytes(stepped.path) == shard_bytes(build(source, tmp_path / "plain").path)
    assert metadata(stepped.path)["options"]["step"] == "<lambda>"
    assert build(source, tmp_path / "stepped", step=lambda example: example).status == "unchanged"


def test_a_step_can_add_boxes_masks_and_columns_to_arrays(tmp_path):
    def step(example):
        mask = (np.asarray(example.image)[..., 0] > 0).astype(np.uint8)
        boxes = [Box(example.labels.pop(), 0, 0, 4, 8), Box("a", 20, 20, 30, 30)]
        return replace(example, mask=mask, boxes=boxes, columns={"code": "12", "lit": mask.sum()})

    images = np.zeros((2, 8, 8, 3), np.uint8)
    images[0, :, :4], images[1, :, :2] = 200, 100
    result = build((images, ["a", "b"]), tmp_path, step=step, size=16)
    described = metadata(result.path)
    assert (described["task"], described["annotation_problems"]) == ("detect", {"outside": 2})
    found = {r["image/object/class/text"][0]: r for r in records(result.path).values()}
    assert [found[b"a"][key] for key in ("code", "lit", "image/object/bbox/xmax")] == [
        [b"12"],
        [32],
        [0.5],
    ]
    assert sorted(np.asarray(record.mask).sum() for record in shardmill.open(tmp_path)) == [64, 128]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "stored"), [(["x", "y"], [0, 1]), ([np.float32(0.5)], [0.5]), ([3], [3]), ([], [-1])]
)
def test_the_labels_returned_decide_their_kind(tmp_path, labels, stored):
    source = class_folders(tmp_path / "in", each=1)
    result = build(source, tmp_path / "out", step=lambda example: replace(example, labels=labels))
    assert [r["image/class/label"] for r in records(result.path).values()] == [stored] * 2


def test_an_exception_stops_the_build_at_the_first_rows(project):
    project.file.write_text(STEP.replace('["parts"]', '["prats"]'))
    with pytest.raises(UsageError) as raised:
        project.build()
    first, line, row = str(raised.value).splitlines()
    assert first == f"--step: {project.file}, line 7: KeyError: 'prats'"
    assert line == '    parts = example.columns["prats"]'
    called = (project.folder / "steps.py.log").read_text().split()
    assert row == f"The step was given '{called[0]}' (row {int(called[0][0]) + 2})."
    assert len(called) <= 3
    assert not list(project.output.glob("v*"))


@pytest.mark.slow
def test_a_crash_or_a_hang_rejects_that_row_alone(tmp_path):
    def step(example):
        if example.id == "cat/001.jpg":
            os.abort()
        time.sleep(60 if example.id == "dog/002.jpg" else 0)
        return replace(example, image=example.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT))

    result = build(class_folders(tmp_path / "in", 4), tmp_path / "out", step=step, decode_timeout=2)
    assert result.written == 6
    assert {line["id"]: line["reason"] for line in lines(result.path)} == {
        "cat/001.jpg": "decoder_crashed",
        "dog/002.jpg": "decoder_timeout",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "steps.py"}, "write FILE.py:FUNCTION"),
        ({"step": "absent.py:step"}, "--step: cannot read"),
        ({"step": "steps.py:stpe"}, "has no function 'stpe'. Did you mean 'step'?"),
        ({"step": [len, len]}, "in Python one function"),
        ({"step": len, "sharding": "runner"}, "Drop --sharding runner"),
        ({"step": len, "no_image": True}, "--no-image reads none"),
    ],
)
def test_wrong_usage_is_explained(project, monkeypatch, options, message):
    monkeypatch.chdir(project.folder)
    with pytest.raises(UsageError, match=message):
        build("in", "out", **options)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_a_notebooks_function_is_run_and_blamed(tmp_path):
    class_folders(tmp_path / "source", each=3)
    cell = """
        import shardmill
        WANTED = {"cat"}
        def only(example):
            return example if example.labels[0] in WANTED else None
        result = shardmill.build("source", "out", step=only, quiet=True)
        print(result.status, result.written, result.decoded)
    """
    with kernel(tmp_path) as execute:
        assert execute(cell) == "ok 3 3\n"
        assert execute("\n        # again\n" + cell) == "unchanged 3 0\n"
        printed = execute("""
            WANTED = None
            try:
                shardmill.build("source", "out", step=only, quiet=True)
            except shardmill.UsageError as error:
                print(error)
        """)
    assert "TypeError" in printed
    assert "    return example if example.labels[0] in WANTED else None\n" in printed


def test_instance_masks_are_not_lost_in_silence(data, tmp_path):
    with pytest.raises(UsageError, match="cannot move instance masks"):
        build(data / "tiny-coco", tmp_path, task="instances", step=lambda example: example)


def test_an_interrupted_step_leaves_nothing_in_tmpdir(tmp_path):
    """The step ends the driver, which is above its own process and that of its part."""
    (tmp_path / "steps.py").write_text(
        "import psutil, time\n"
        "def step(example):\n"
        "    part, driver, *_ = psutil.Process().parents()\n"
        "    if 'build' not in part.cmdline():  # the first rows are tried by the driver\n"
        "        driver.terminate()\n"
        "        time.sleep(30)\n"
        "    return example\n"
    )
    (temporary := tmp_path / "temporary").mkdir()
    environment = {"TMPDIR": str(temporary)}
    arguments = class_folders(tmp_path / "source", 30), tmp_path / "out", "--workers=1"
    ended = run("build", *arguments, "--step", f"{tmp_path}/steps.py:step", env=environment)
    assert ended.returncode == 143, ended.stderr
    assert list(temporary.iterdir()) == []
