"""A process that dies or falls silent costs a call at most."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import closing, suppress

import psutil
import pytest

from shardmill import EnvironmentFailure
from shardmill.processes.pool import Pool, ProcessDied
from shardmill.processes.workers import report_progress


@pytest.fixture
def pool():
    with closing(Pool(1, "os", {})) as pool:
        yield pool


@pytest.mark.parametrize("size", [1, 50_000_000], ids=["in its reply", "in being sent"])
def test_a_stopped_process_is_replaced_and_the_call_made_again(pool, size):
    stopped = pool.submit(os.getpid).result()
    os.kill(stopped, signal.SIGSTOP)
    assert pool.submit(len, bytes(size), patience=2).result() == size
    with pytest.raises(ProcessLookupError):
        os.kill(stopped, 0)


def test_a_call_that_silences_two_processes_is_the_environments_failure(pool):
    with pytest.raises(EnvironmentFailure, match="did not answer for 2 seconds"):
        pool.submit(signal.raise_signal, signal.SIGSTOP, patience=2).result()


def test_a_long_call_is_not_taken_for_a_silent_one(pool):
    first = pool.submit(os.getpid).result()
    pool.submit(time.sleep, 4, patience=3).result()
    assert pool.submit(os.getpid).result() == first


def test_a_spared_process_does_nothing_until_its_time(pool):
    until = Future()
    pool.spare_one(until)
    assert pool.submit(int).result(60) == 0  # the only one is never spared
    with closing(Pool(2, "os", {})) as two:
        two.spare_one(until)
        (working,) = {call.result() for call in [two.submit(os.getpid) for _ in range(20)]}
        until.set_result(None)
        assert two.submit(os.getpid).result() != working


def test_a_crash_fails_one_call_and_progress_reaches_the_caller(pool):
    with pytest.raises(ProcessDied, match="exit code 7"):
        pool.submit(os._exit, 7).result()
    done = []
    pool.submit(report_progress, 5, advance=done.append).result()
    assert done == [5]


def test_a_process_ends_with_its_parent_though_that_has_forked():
    code = """if True:
        import os, sys
        from shardmill.processes.pool import Pool
        pool = Pool(1, "os", {})
        print(pool.submit(os.getpid).result(), flush=True)
        if not os.fork():
            sys.stdin.read()
        os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        pid, deadline = int(parent.stdout.readline()), time.monotonic() + 20
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.1)


def test_a_module_that_cannot_be_imported_is_named():
    with (
        closing(Pool(1, "absent", {})) as pool,
        pytest.raises(EnvironmentFailure, match="'absent'"),
    ):
        pool.submit(int).result()
