"""A runner's workers on one machine share its cores, and do as their driver would."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing

import psutil
import pytest

from shardmill import EnvironmentFailure
from shardmill.imaging.recipe import driver_decodes_heif, heif_setting
from shardmill.processes import neighbours
from shardmill.processes.pool import Pool
from shardmill.processes.pools import PoolsKey

NEIGHBOUR = """
from shardmill.processes import neighbours
neighbours._PREFIX = {prefix!r}
with neighbours.at_work(), neighbours.at_work():
    print(flush=True)
    input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_workers_divide_the_cores_and_get_back_those_of_one_that_died(monkeypatch):
    prefix = f"test-{os.getpid()}-"  # apart from any real worker on this machine
    monkeypatch.setattr(neighbours, "_PREFIX", prefix)
    monkeypatch.setattr(neighbours, "_SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.setattr(neighbours, "usable_cores", lambda: 32)
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    share = neighbours.CoreShare()
    assert share.cores() == 32
    with ExitStack() as others:
        for _ in range(3):
            command = [sys.executable, "-c", NEIGHBOUR.format(prefix=prefix)]
            other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            others.enter_context(other).stdout.readline()
            others.callback(other.kill)
        assert share.cores() == 8
        monkeypatch.setattr(neighbours, "usable_cores", lambda: 4)  # a container's quota
        assert neighbours.CoreShare().cores() == 4
    assert [share.cores() for _ in range(5)] == [8, 8, 8, 8, 32]


def test_a_pool_follows_its_share(tmp_path):
    share = [1]

    def processes(calls):
        return {call.result(60) for call in list(calls)}

    with closing(Pool(3, "os", {}, lambda: share[0])) as pool:
        assert len(processes(pool.submit(os.getpid) for _ in range(9))) == 1
        share[0] = 2
        gate = tmp_path / "gate"
        os.mkfifo(gate)  # Opening either end waits for the other.
        ends = [pool.submit(os.open, gate, mode) for mode in (os.O_RDONLY, os.O_WRONLY)]
        processes(ends)
        two = {process._process.pid for process in pool._processes}
        assert len(two) == 2
        share[0] = 1
        (left,) = processes(pool.submit(os.getpid) for _ in range(9))
        assert set(filter(psutil.pid_exists, two)) == {left}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_a_dofn_counts_as_a_worker_and_keeps_to_its_share(monkeypatch):
    from shardmill.transforms.stage import PooledDoFn, Stage

    monkeypatch.setattr("shardmill.processes.pools.usable_cores", lambda: 4)
    monkeypatch.setattr(neighbours.CoreShare, "cores", lambda _: 1)
    worker = PooledDoFn(Stage(PoolsKey(None)))
    worker.setup()
    worker.start_bundle()
    with open("/proc/net/unix", errors="replace") as sockets:
        assert neighbours._token() in sockets.read()
    with closing(worker.pools.general()) as pool:
        assert len({call.result(60) for call in [pool.submit(os.getpid) for _ in range(9)]}) == 1
    worker.teardown()


def test_a_worker_meets_a_heic_image_as_its_driver_would():
    def on_worker(drivers):
        with (
            PoolsKey(1).join(dict.fromkeys(heif_setting(), drivers)) as pools,
            closing(pools.general()),
        ):
            return pools.general().submit(driver_decodes_heif).result()

    assert on_worker(*heif_setting().values())
    assert not on_worker("")
    with pytest.raises(EnvironmentFailure, match=r"has pi-heif 0\.1 for those"):
        on_worker("0.1")
