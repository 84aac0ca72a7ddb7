"""A user's function: what its digest covers, and that it runs where its files are not."""

import functools
import os
import pickle
import subprocess
import sys
import textwrap
import threading

import pytest

from shardmill import UsageError
from shardmill.user_code.file import UserFunction
from shardmill.user_code.packed import PackedFunction

CELL = """
    import dataclasses, enum, functools, re
    import numpy as np

    NAMES, WEIGHTS, PATTERN = {"cat", "dog", "emu"}, np.arange(3), re.compile("a+")
    UNUSED = 1

    class Kind(enum.Enum):
        SMALL = 4

    @dataclasses.dataclass
    class Scale:
        by: int = 2

        @property
        def twice(self):
            return self.by * 2

    def depth(n):
        return n and depth(n - 1) + 1

    def make(offset):
        scale = Scale(by=3)

        def step(x, power=1):
            named = sum(1 for name in NAMES if PATTERN.search(name))
            return (x * scale.twice + offset + named + WEIGHTS.sum() + depth(5) + Kind.SMALL.value) ** power

        return step

    step = functools.partial(make(7), power=1)
"""  # noqa: E501


def packed(cell, file="<cell 1>"):
    names = {"__name__": "__main__"}
    exec(compile(textwrap.dedent(cell), file, "exec"), names)
    return PackedFunction.of("--step", "step", names["step"])


def elsewhere(code, argument, folder):
    """Loads it in a process that has nothing of this one's."""
    script = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).load()({argument!r}))"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(code), capture_output=True, cwd=folder
    )
    return (done.stdout or done.stderr).decode().strip()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x * scale", "x + scale"),
        ("make(7)", "make(8)"),
        ("power=1)\n", "power=2)\n"),
        ("power=1):", "power=2):"),
        ('"emu"', '"yak"'),
        ("arange(3)", "arange(1, 4)"),
        ('"a+"', '"o+"'),
        ("self.by * 2", "self.by * 3"),
        ("by=3", "by=5"),
        ("(n - 1) + 1", "(n - 1) + 2"),
        ("SMALL = 4", "SMALL = 5"),
    ],
)
def test_an_edit_to_anything_it_reaches_changes_the_digest(old, new):
    assert CELL.count(old) == 1
    assert packed(CELL.replace(old, new)).digest() != packed(CELL).digest()


def test_the_digest_is_the_same_in_another_cell_and_process():
    moved = "\n    # a comment\n\n" + CELL.replace("UNUSED = 1", "UNUSED = 2")
    assert packed(moved, "<cell 9>").digest() == packed(CELL).digest()
    script = textwrap.dedent(CELL) + (
        "from shardmill.user_code.packed import PackedFunction\n"
        "print(PackedFunction.of('', '', step).digest().hex())"
    )
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | seed, text=True)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    }
    assert [len(digest) for digest in digests] == [65]


def test_a_closure_runs_in_another_process(tmp_path):
    assert elsewhere(packed(CELL), 10, tmp_path) == "80"


def test_a_function_of_the_users_module_takes_its_code_along(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/step_helpers.py").write_text("def twice(x):\n    return 2 * x\n")
    (tmp_path / "lib/step_module.py").write_text(
        "import step_helpers\ndef step(x):\n    return step_helpers.twice(x) + 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    import step_helpers
    import step_module

    code = PackedFunction.of("--step", "step", step_module.step)
    assert elsewhere(code, 4, tmp_path) == "9"
    step_helpers.twice = lambda x: 3 * x
    assert PackedFunction.of("--step", "step", step_module.step).digest() != code.digest()


def test_a_file_takes_the_modules_beside_it_along(tmp_path):
    files = {
        "main.py": "import beside\nstep = beside.twice\n",
        "beside.py": "twice = lambda x: 2*x",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    code = UserFunction.find("--step", f"{tmp_path}/main.py:step")
    (tmp_path / "beside.py").write_text("twice = abs")
    assert UserFunction.find("--step", f"{tmp_path}/main.py:step").digest() != code.digest()
    for name in files:
        (tmp_path / name).unlink()
    assert elsewhere(code, 4, tmp_path) == "8"


def test_what_cannot_leave_the_process_is_named():
    with pytest.raises(UsageError, match=r"step cannot be sent .*lock.*inside the function"):
        PackedFunction.of("--step", "step", functools.partial(print, threading.Lock()))
