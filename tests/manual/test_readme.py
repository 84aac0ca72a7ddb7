"""What a newcomer to the checkout types first."""

import shutil
import sys
from pathlib import Path

import pytest

import shardmill
from tests.manual.blocks import ROOT, block
from tests.manual.shell import in_new_process

pytestmark = pytest.mark.slow


@pytest.fixture
def clone(here):
    """A clone whose .venv installs nothing, and runs this environment's programs."""
    shutil.copy(ROOT / "run_local.sh", here)
    for name in ("examples", "requirements", "pyproject.toml", "setup.py", "shardmill"):
        (here / name).symlink_to(ROOT / name)
    scripts = {
        "pip": "",
        "uv": "",
        "python": f'case $2 in pip | compileall) ;; *) exec "{sys.executable}" "$@" ;; esac',
        "shardmill": f'exec "{Path(sys.executable).with_name("shardmill")}" "$@"',
    }
    (here / ".venv/bin").mkdir(parents=True)
    for name, script in scripts.items():
        (here / ".venv/bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (here / ".venv/bin" / name).chmod(0o755)


def test_the_first_commands(clone, photos):
    for command in block("README.md", "./run_local.sh photos/").commands():
        if not command.startswith("./run_local.sh test"):  # which is how CI got here
            in_new_process("bash", "-ec", command)
    assert len(shardmill.open("sample/dataset")) == 400
    assert set(shardmill.open("dataset").counts) == {"train", "validation", "test"}


def test_the_library(photos, model):
    block("README.md", "import shardmill").run({"model": model})
    assert len(model.history.history["loss"]) == 10


def test_asking_whether_the_extension_is_compiled():
    printed = in_new_process("bash", "-ec", block("architecture.md", "IS_COMPILED").code)
    assert printed in ("True\n", "False\n")
