"""The tf.Transform stage from outside: its fingerprint, and the life of its child process."""

import importlib.metadata
import os
import subprocess
import sys
import time

import psutil
import pytest

import shardmill
from shardmill import UsageError
from shardmill.options import TransformOptions
from shardmill.pipelines.tf_transform import check_preprocessing, fingerprint, fit_preprocessing
from shardmill.records import features as f
from shardmill.storage.scratch import scratch_folder
from shardmill.versions.metadata import Metadata
from tests.loading.handmade import write_version

DEFAULT = TransformOptions(transform=True)


def test_the_fingerprint_follows_the_code_and_not_its_place(tmp_path):
    def of(folder, code="import mine\ndef a(x): ...", name="a", mine="import deep", deep=""):
        (tmp_path / folder).mkdir()
        for file, text in {"fn.py": code, "mine.py": mine, "deep.py": deep}.items():
            (tmp_path / folder / file).write_text(text)
        return fingerprint(TransformOptions(preprocessing_fn=f"{tmp_path / folder}/fn.py:{name}"))

    assert of("a") == of("with:colon")
    changed = [of("b"), of("c", code="a = 1"), of("d", name="b"), of("e", deep="SCALE = 2")]
    assert len({*changed, fingerprint(DEFAULT)}) == 5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("fn.py", "write FILE.py:FUNCTION"),
        ("fn.py:", "write FILE.py:FUNCTION"),
        ("fn:fn", "write FILE.py:FUNCTION"),
        ("absent.py:fn", "cannot read .*absent.py"),
        ("fn.py:fn", r"fn.py, line 2: SyntaxError"),
    ],
)
def test_a_function_that_cannot_be_read(tmp_path, given, message):
    (tmp_path / "fn.py").write_text("x = 1\ndef fn(inputs:\n")
    with pytest.raises(UsageError, match=message):
        fingerprint(TransformOptions(preprocessing_fn=f"{tmp_path}/{given}"))


def test_a_platform_without_the_library(monkeypatch):
    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", absent)
    with pytest.raises(UsageError, match=r"wheels for Linux on x86-64.*normalize='dataset'"):
        fingerprint(DEFAULT)


def test_nothing_to_fit_on(tmp_path):
    schema = f.make_schema(image=False, label="none")
    version = write_version(tmp_path, schema, {"test": [[{f.ID: "a"}]]})
    with pytest.raises(UsageError, match="fitted on the train split"):
        fit_preprocessing(DEFAULT, version)


def test_the_child_ends_with_a_killed_parent_and_its_files_are_swept(tmp_path, monkeypatch):
    (tmp_path / "fn.py").write_text("import time\ntime.sleep(600)\n")
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    program = """
import sys
from shardmill.versions.metadata import Metadata
from shardmill.options import TransformOptions
from shardmill.pipelines.tf_transform import check_preprocessing
from shardmill.records.features import make_schema
check_preprocessing(TransformOptions(preprocessing_fn="fn.py:fn"), Metadata(make_schema()))
"""
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=environment) as parent:
        while not (children := psutil.Process(parent.pid).children()):
            assert parent.poll() is None
            time.sleep(0.02)
        assert any(scratch.iterdir())
        parent.kill()
    deadline = time.monotonic() + 120
    while is_working(children[0]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_working(children[0])
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with scratch_folder():
        assert len(list(scratch.iterdir())) == 1


def test_a_file_may_do_what_any_module_does(tmp_path):
    (tmp_path / "beside.py").write_text("SCALE = 2\n")
    (tmp_path / "scale.txt").write_text("3")
    (tmp_path / "my-fn.py").write_text("""
from __future__ import annotations
import dataclasses, pathlib, pickle
import beside

@dataclasses.dataclass
class Settings:
    scale: int

SCALE = int(pathlib.Path(__file__).with_name("scale.txt").read_text()) * beside.SCALE

def fn(inputs):
    raise ValueError(pickle.loads(pickle.dumps(Settings(SCALE))))

if __name__ == "__main__":
    raise SystemExit
""")
    options = TransformOptions(preprocessing_fn=f"{tmp_path}/my-fn.py:fn")
    with pytest.raises(UsageError, match=r"line 13: ValueError: Settings\(scale=6\)"):
        check_preprocessing(options, Metadata(f.make_schema(image=False)))


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_build_tells_a_fault_with_its_line_before_it_decodes(tmp_path, monkeypatch):
    # Decoding this file would end the build with another error: nothing was written.
    (tmp_path / "photos" / "cat").mkdir(parents=True)
    (tmp_path / "photos" / "cat" / "broken.jpg").write_bytes(b"no image")
    (tmp_path / "fn.py").write_text("def fn(inputs):\n    return {'x': inputs['age']}\n")
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('the working directory was used')")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"fn\.py, line 2: KeyError: 'age'"):
        shardmill.build("photos", "out", preprocessing_fn="fn.py:fn", quiet=True)
    assert not (tmp_path / "__pycache__").exists()
