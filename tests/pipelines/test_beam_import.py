"""The command imports only the core of Beam. A program that calls the library keeps all of it."""

import json
import subprocess
import sys

import pytest
from apache_beam.runners.worker import statesampler

from tests.support import build, class_folders

LOOK = """
import atexit, json, sys

def look():
    loaded = [name in sys.modules for name in ("apache_beam.io.gcp.gcsfilesystem", "pandas")]
    import pandas, pyarrow
    print(json.dumps([*loaded, pyarrow.array([7]).to_pandas().tolist()]))

atexit.register(look)
"""
CALLS = {
    "command": "from shardmill.cli.main import run; run()",
    "library": "import shardmill; shardmill.build(*sys.argv[2:4], quiet=True)",
}


@pytest.mark.parametrize("caller", CALLS)
def test_only_the_command_leaves_out_beams_connectors(tmp_path, caller):
    arguments = ["build", class_folders(tmp_path / "source"), tmp_path / "out", "--quiet"]
    printed = subprocess.check_output([sys.executable, "-c", LOOK + CALLS[caller], *arguments])
    assert (tmp_path / "out" / "v0001" / "dataset.json").is_file()
    assert json.loads(printed) == [caller == "library", caller == "library", [7]]


def test_a_build_samples_often_and_puts_beams_own_sampler_back(tmp_path, monkeypatch):
    beams_own, periods = statesampler.StateSampler, set()
    start = beams_own.start
    monkeypatch.setattr(
        beams_own, "start", lambda self: periods.add(self.sampling_period_ms) or start(self)
    )
    build(class_folders(tmp_path / "source"), tmp_path / "out")
    assert periods == {10}
    assert statesampler.StateSampler is beams_own
