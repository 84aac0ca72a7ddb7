"""`pip install ./reader`, into a new environment."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    for name in ("shardmill", "pipelines", "transforms", "reader"):
        ignore = shutil.ignore_patterns("__pycache__", "build")
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=ignore)
    shutil.copy(ROOT / "LICENSE", clone)
    subprocess.run([sys.executable, "-m", "venv", clone / "env"], check=True)
    pins = ROOT / "tests" / "consumers" / "frameworks.txt"
    assert run(clone / "env", "pip", "install", "-c", pins, "./reader", cwd=clone).returncode == 0
    return clone / "env"


def run(environment, program, *arguments, cwd=None):
    command = ["env", "-u", "PYTHONPATH", environment / "bin" / program, *arguments]
    return subprocess.run(command, cwd=cwd or environment, capture_output=True, text=True)


def test_it_is_small_and_has_neither_tensorflow_nor_beam(environment):
    megabytes = int(subprocess.check_output(["du", "-sk", environment]).split()[0]) * 1024 / 1e6
    print(f"The environment takes {megabytes:.0f} MB.")
    assert megabytes < 400
    installed = run(environment, "pip", "list").stdout.lower()
    assert "shardmill-reader" in installed
    assert "tensorflow" not in installed and "beam" not in installed
    assert run(environment, "pip", "check").returncode == 0


def test_it_reads_and_inspects(environment, built):
    program = """
import shardmill
for name in ("photos", "boxes", "tags"):
    source = shardmill.data_source(name, size=8)
    print(len([source[n] for n in shardmill.EpochSampler(source)]))
    print(shardmill.open(name)[0].image.mode)
print(len(shardmill.data_source("photos", fold=(0, 2), group_by="age")) > 0)
"""
    done = run(environment, "python", "-c", program, cwd=built)
    assert (done.stdout.split(), done.stderr) == (
        ["53", "RGB", "61", "RGB", "6", "RGB", "True"],
        "",
    )
    done = run(environment, "shardmill", "inspect", built / "boxes", "--sheet", "sheet.png")
    assert done.returncode == 0 and "61 records" in done.stdout
    assert run(environment, "shardmill", "diff", "photos", "photos", cwd=built).returncode == 0


@pytest.mark.parametrize(
    "command",
    [
        ("shardmill", "build", "photos.csv", "new"),
        ("shardmill", "validate", "photos"),
        ("shardmill", "export", "photos", "new", "--format", "parquet"),
        ("python", "-c", "import shardmill; shardmill.load('photos')"),
        ("python", "-c", "import shardmill; shardmill.WriteShards"),
    ],
    ids=lambda command: " ".join(command[1:]),
)
def test_the_rest_names_the_remedy(environment, built, command):
    done = run(environment, *command, cwd=built)
    assert done.returncode in (1, 2) and "which shardmill-reader leaves out" in done.stderr
    assert not (built / "new").exists()


def test_its_dependencies_are_the_whole_products():
    whole, reader = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "reader")
    )
    assert set(reader["dependencies"]) < set(whole["dependencies"])
    assert reader["optional-dependencies"].items() < whole["optional-dependencies"].items()
