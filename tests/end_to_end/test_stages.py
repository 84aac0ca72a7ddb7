"""Every stage runs as a Beam pipeline of many parts, and gives what one part gives."""

import json
import os
import pickletools
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from PIL import Image

import shardmill
from shardmill.model.progress import Reporter
from shardmill.pipelines.workers import BeamWorkers
from shardmill.processes.workers import Workers
from tests.support import (
    build,
    class_folders,
    draw,
    leftovers,
    metadata,
    run,
    shard_bytes,
    signal_at,
    with_startup_code,
)


def contents(version):
    files = {path.relative_to(version): path for path in Path(version).rglob("*") if path.is_file()}
    described = metadata(version) | {"created": ""}
    return described, {
        name: path.read_bytes()
        for name, path in files.items()
        if name.name not in ("dataset.json", "report.html")
    }


@pytest.fixture
def stages(monkeypatch):
    """The most parts with which each stage has run through Beam."""
    parts, real = Counter(), BeamWorkers.run

    def noting(workers, title, graph, given, *rest, **options):
        parts[title] = max(parts[title], len(given))
        return real(workers, title, graph, given, *rest, **options)

    monkeypatch.setattr(BeamWorkers, "run", noting)
    return parts


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
def test_two_nights_in_many_parts_give_the_files_of_one_part(
    tmp_path, monkeypatch, stages, is_large
):
    if is_large:
        monkeypatch.setattr("shardmill.pipelines.build.PART_ROWS", 10)
    rows = [
        f'{n % 97},{draw(tmp_path / f"{n % 90}.jpg", n % 90).name},c{n % 97 % 3},"a\n{n % 97}"\n'
        for n in range(110)
    ]
    rows += ["gone,gone.jpg,c0,b\n", "bad,list.csv,c0,b\n"]
    options = {"id_column": "id", "split": "train=0.7,test=0.3", "stratify": True, "shards": 3}
    options |= {"dedupe": "exact", "max_rejects": "50%", "max_new_rejects": 5, "workers": 2}
    options |= {"dali_index": True, "size": 16}
    for listed in (rows[10:], rows[:-20] + rows[-2:], None):
        if listed:
            (tmp_path / "list.csv").write_text("id,path,label,note\n" + "".join(listed))
        one = build(tmp_path / "list.csv", tmp_path / "one", **options)
        with monkeypatch.context() as patch:
            patch.setattr(Workers, "fewest_rows", 4)
            many = build(tmp_path / "list.csv", tmp_path / "many", **options)
        assert contents(many.path) == contents(one.path)
        counts = [(r.status, r.decoded, r.reused, r.changes) for r in (many, one)]
        assert counts[0] == counts[1]
    assert many.status == "unchanged"
    assert min(stages["Reading the source"], stages["Planning"], stages["Writing"]) > 1
    assert (stages["Reading the index"] > 1, stages["Comparing"] > 1) == (True, is_large)
    assert leftovers(tmp_path / "many") == []


def test_a_rebuild_in_many_parts_that_finds_no_change_does_not_import_beam(tmp_path):
    source = class_folders(tmp_path / "source")
    build(source, tmp_path / "out", shards=3)
    code = f"""
        import sys, shardmill
        from shardmill.processes.workers import Workers
        Workers.fewest_rows = 4
        print(shardmill.build({str(source)!r}, {str(tmp_path / "out")!r}, shards=3).status)
        print("apache_beam" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    assert printed.split() == ["unchanged", "False"]


def test_long_and_short_stretches_of_earlier_records_give_the_bytes_of_a_clean_build(tmp_path):
    source, options = class_folders(tmp_path / "source", 40), {"size": 96, "encoding": "raw"}
    first = build(source, tmp_path / "out", shards=2, **options)
    photos = sorted(source.glob("*/*"))
    draw(photos[3], "edited")
    draw(source / "cat" / "new.jpg", "new")
    photos[50].unlink()
    with open(min(Path(first.path).glob("*.tfrecord")), "r+b") as shard:
        shard.seek(100_000)
        shard.write(b"damage")
    for night, more in enumerate([{"shards": 2}, {"shards": 1}, {"shards": 3, "seed": 1}]):
        again = build(source, tmp_path / "out", **options, **more)
        clean = build(source, tmp_path / f"clean-{night}", **options, **more)
        assert shard_bytes(again.path) == shard_bytes(clean.path)
        assert again.decoded == (0 if night else 3)


@pytest.mark.parametrize("fewest_rows", [4, 15_000])
def test_rows_show_as_beam_metrics(tmp_path, monkeypatch, fewest_rows):
    source, counted, real = class_folders(tmp_path / "source"), Counter(), FnApiRunner.run_pipeline
    build(source, tmp_path / "out")
    draw(source / "cat" / "new.jpg", "new")
    (source / "cat" / "bad.jpg").touch()

    def noting(*arguments):
        result = real(*arguments)
        for found in result.metrics().query(MetricsFilter().with_namespace("shardmill"))[
            "counters"
        ]:
            counted[found.key.metric.name] += found.committed
        return result

    monkeypatch.setattr(FnApiRunner, "run_pipeline", noting)
    monkeypatch.setattr(Workers, "fewest_rows", fewest_rows)
    build(source, tmp_path / "out")
    assert counted == {"rows_read": 22, "rows_rejected": 1, "rows_reused": 20, "rows_written": 21}


@pytest.mark.parametrize("sharding", ["planned", "runner"])
def test_no_pickle_lies_in_the_output_of_a_killed_build(tmp_path, sharding):
    source = class_folders(tmp_path / "source")
    (source / "cat" / "bad.jpg").touch()
    environment = signal_at(tmp_path / "hook", "os.rename", "report.html")
    ended = run("build", source, tmp_path / "out", "--sharding", sharding, env=environment)
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert (ended.returncode, len(files) > 10) == (-9, True)
    for data in map(Path.read_bytes, files):
        for start in (0, 12):  # a whole file, or the first record of one
            with pytest.raises(ValueError):
                list(
                    pickletools.genops(data[start:] if data[start : start + 1] == b"\x80" else b"")
                )


def test_a_build_with_some_broken_images_resumes_after_sigterm(tmp_path):
    """A finished shard has only its broken rows left to decode, and those are no sample."""
    draw(tmp_path / "good.png", 0, (8, 8))
    (tmp_path / "bad.png").write_text("no image")
    rows = (f"{n},{'good' if n % 50 else 'bad'}.png,a\n" for n in range(9000))
    (tmp_path / "list.csv").write_text("id,path,label\n" + "".join(rows))
    arguments = tmp_path / "list.csv", tmp_path / "out"
    environment = signal_at(tmp_path / "hook", "os.rename", "receipts", 2, "SIGTERM")
    assert (
        run("build", *arguments, "--id-column=id", "--shards=4", env=environment).returncode == 143
    )
    # On a busy machine the other shards may be finished while the build winds down.
    for receipt in sorted(tmp_path.glob("out/.shardmill/*/receipts/t*"))[2:]:
        receipt.unlink()
    result = build(*arguments, id_column="id", shards=4)
    assert (result.written, result.rejected) == (8820, 180)
    assert 2000 < result.reused < 6800


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_change_of_seed_reads_the_old_shards_once(tmp_path, monkeypatch, compression):
    source = class_folders(tmp_path / "source", each=100)
    options = {"shards": 16, "compression": compression}
    old = shard_bytes(build(source, tmp_path / "out", **options).path)
    code = f"""
        import os
        from shardmill.storage.local import LocalLocation
        def noting(real, size):
            def read(file, *arguments):
                if "v0001/train" in file.path:
                    with open({str(tmp_path / "read")!r}, "a") as log:
                        print(size(file, *arguments), file=log)
                return real(file, *arguments)
            return read
        LocalLocation.open = noting(LocalLocation.open, lambda file: file.info().size)
        LocalLocation.read_range = noting(LocalLocation.read_range, lambda file, at, size: size)
    """
    flags = ["--shards=16", f"--compression={compression}", "--seed=1", "--json"]
    ended = run("build", source, tmp_path / "out", *flags, env=with_startup_code(tmp_path, code))
    assert json.loads(ended.stdout)["reused"] == 200
    read = sum(map(int, (tmp_path / "read").read_text().split()))
    assert 1 <= read / sum(map(len, old.values())) <= 2


@pytest.fixture
def arguments(tmp_path):
    """A source whose files take 30 kB and whose pixels 12 MB, and an OUTPUT."""
    (tmp_path / "source").mkdir()
    for number in range(16):
        Image.new("RGB", (500, 500), (255, 255, 240 + number)).save(
            tmp_path / f"source/{number}.png"
        )
    return tmp_path / "source", tmp_path / "out"


@pytest.mark.parametrize(("shard_mb", "shards"), [(None, 1), (3, 4)])
def test_real_sizes_make_no_needless_version_with_the_runners_shards(arguments, shard_mb, shards):
    options = {"encoding": "raw", "shard_mb": shard_mb, "sharding": "runner"}
    first = build(*arguments, **options)
    assert (len(shard_bytes(first.path)), first.decoded) == (shards, 16)
    assert build(*arguments, **options).status == "unchanged"


def test_another_shard_size_counts_though_the_estimate_is_the_same(arguments):
    built = [build(*arguments, encoding="raw", shard_mb=size) for size in (3, 6, 7)]
    assert [(r.version, len(shard_bytes(r.path))) for r in built] == [
        ("v0001", 4),
        ("v0002", 2),
        ("v0002", 2),
    ]
    assert len(shard_bytes(build(*arguments, encoding="raw", shards=1).path)) == 1


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_shards_are_sized_by_what_is_really_stored(tmp_path, arguments, compression):
    options = {"encoding": "raw", "shard_mb": 3, "compression": compression}
    assert build(*arguments, **options, dry_run=True).estimate["shards"] == 4
    first = build(*arguments, **options)
    assert (len(shard_bytes(first.path)), first.decoded, first.reused) == (4, 16, 0)
    assert build(*arguments, **options).status == "unchanged"
    for number in range(8):
        os.remove(tmp_path / f"source/{number}.png")
    fewer = build(*arguments, **options, max_shrink="50%")
    assert shard_bytes(fewer.path) == shard_bytes(
        build(arguments[0], tmp_path / "clean", **options).path
    )
    assert len(shard_bytes(fewer.path)) == 2


@pytest.mark.parametrize(
    ("module", "function"),
    [("imaging.prepare", "accept"), ("validation.shard", "validate_shard")],
    ids=["decoder", "validator"],
)
@pytest.mark.slow
def test_a_process_that_is_stopped_does_not_hang_the_build(tmp_path, module, function):
    source, once = class_folders(tmp_path / "source"), shutil.copy(__file__, tmp_path / "once")
    pool = "writing.chunk" if function == "accept" else module
    code = f"""
        import contextlib, importlib, os, signal, sys
        if "shardmill.{pool}" in sys.orig_argv:
            module = importlib.import_module("shardmill.{module}")
            def stopping(*arguments, real=module.{function}, **options):
                with contextlib.suppress(FileNotFoundError):
                    os.remove({str(once)!r})
                    signal.raise_signal(signal.SIGSTOP)
                return real(*arguments, **options)
            module.{function} = stopping
    """
    environment = with_startup_code(tmp_path / "hook", code)
    ended = run("build", source, tmp_path / "out", "--decode-timeout=3", "--json", env=environment)
    assert (ended.returncode, json.loads(ended.stdout)["written"]) == (0, 20)
    assert not once.exists()
    assert shardmill.validate(tmp_path / "out")


def test_every_stage_reports_rows(tmp_path, monkeypatch):
    source = class_folders(tmp_path / "source")
    rows = [{"path": str(p), "label": p.parent.name} for p in sorted(source.glob("*/*"))[1:]]
    (source / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = Counter()
    monkeypatch.setattr(Workers, "fewest_rows", 4)
    counting = nullcontext(lambda title, rows: done.update({title: rows}))
    monkeypatch.setattr(Reporter, "progress", lambda *_, **__: counting)
    build(source / "rows.jsonl", tmp_path / "out")
    assert done["Finding the rows"] == done["Looking at the columns"] == done["Planning"] == 19
    assert [title for title, rows in done.items() if not rows] == []


def test_writing_and_validation_show_progress(tmp_path, capsys):
    build(class_folders(tmp_path / "source"), tmp_path / "out", quiet=False, shards=3)
    shown = capsys.readouterr().err
    assert "Writing: 20 of 20" in shown
    assert "Validating: 20 of 20" in shown
