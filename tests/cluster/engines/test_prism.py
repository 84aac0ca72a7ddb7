"""Builds on Prism, Beam's portable runner for one machine."""

import pytest

from tests.cluster.builds import FLAGS, finish, shard_hashes, start
from tests.cluster.engines.runs import ONLY_LOOPBACK, beam_flags, interrupt, job_servers
from tests.cluster.servers import CACHE, wait_for
from tests.manual.blocks import block
from tests.support import with_startup_code

pytestmark = pytest.mark.cluster

PRISM = beam_flags(block("clusters.md", "PrismRunner").with_ours("PATH", CACHE / "prism/prism"))


def test_it_writes_the_local_bytes(photos, reference, tmp_path):
    # The job outlasts this timeout, which Beam would make its deadline.
    options = [*PRISM, "--job_server_timeout=3"]
    build = start("build", photos, tmp_path, *FLAGS, *options, prefix=ONLY_LOOPBACK)
    code, result, messages = finish(build)
    assert code == 0, messages
    assert (shard_hashes(result["path"]), result["warnings"]) == (reference, [])
    assert "Writing: job shardmill-writing-" in messages


def test_every_stage_as_a_job(photos, reference, tmp_path, monkeypatch):
    code = "from shardmill.processes.workers import Workers; Workers.fewest_rows = 100"
    monkeypatch.setenv("PYTHONPATH", with_startup_code(tmp_path / "hook", code)["PYTHONPATH"])
    code, result, messages = finish(start("build", photos, tmp_path / "out", *FLAGS, *PRISM))
    assert code == 0, messages
    assert shard_hashes(result["path"]) == reference
    assert messages.count(": job ") > 5


def test_a_workers_error_reaches_the_user_as_itself(network, broken_images, tmp_path):
    code, result, _ = finish(start("build", broken_images, tmp_path, *FLAGS, *PRISM))
    assert (code, result["error"][:13]) == (1, "Stopped early")


def test_ctrl_c(network, photos, tmp_path):
    build = start("build", photos, tmp_path, *FLAGS, *PRISM)
    next(line for line in build.stderr if ": job " in line)
    interrupt(build)


def test_the_job_server_ends_with_a_killed_driver(network, photos, tmp_path):
    with start("build", photos, tmp_path, *FLAGS, *PRISM) as build:
        next(line for line in build.stderr if ": job " in line)
        assert job_servers()
        build.kill()
    wait_for(lambda: not job_servers(), "the job server to end")
