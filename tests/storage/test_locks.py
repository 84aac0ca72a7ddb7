"""A lock belongs to the process that took it, whatever that process forks."""

import subprocess
import sys
from pathlib import Path

import pytest

from shardmill import EnvironmentFailure
from shardmill.storage import locate
from shardmill.storage.scratch import scratch_folder

# The child lives until its input closes, and the parent goes on once the child has started.
HOLDER = """
import ctypes, os, signal, sys
from shardmill.storage import locate
from shardmill.storage.scratch import scratch_folder

lock, how = sys.argv[1:]
started, start = os.pipe()
with locate(lock).lease("the parent"), scratch_folder() as scratch:
    child = ctypes.PyDLL(None).fork() if how == "native fork" else os.fork()
    if not child and how == "child leaves the block":
        sys.exit()
    if not child:
        os.write(start, b".")
        os.read(0, 1)
        os._exit(0)
    os.waitpid(child, 0) if how == "child leaves the block" else os.read(started, 1)
    print(scratch, flush=True)
    if how == "parent is killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "child leaves the block":
        os.read(0, 1)
"""


def holder(lock, how):
    command = [sys.executable, "-c", HOLDER, lock.path, how]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("how", ["fork", "native fork", "parent is killed"])
def test_a_forked_child_keeps_no_lock(tmp_path, how):
    lock = locate(tmp_path / "lock")
    with holder(lock, how) as parent:
        scratch = Path(parent.stdout.readline().strip())
        parent.wait()
        assert lock.read_bytes() == b"the parent"
        with lock.lease("next"), scratch_folder():
            assert lock.read_bytes() == b"next"
            assert not scratch.exists()


def test_a_forked_child_does_not_end_its_parents_lock(tmp_path):
    lock = locate(tmp_path / "lock")
    with holder(lock, "child leaves the block") as parent:
        assert parent.stdout.readline()
        with pytest.raises(EnvironmentFailure, match="lock: the parent"), lock.lease("next"):
            pass
