"""Builds on Flink: a JobManager and two TaskManagers that share nothing but S3."""

import re
from contextlib import ExitStack

import pytest

from tests.cluster.builds import FLAGS, finish, leftovers, shard_hashes, start
from tests.cluster.engines.network import HOSTS, Host
from tests.cluster.engines.runs import (
    ONLY_LOOPBACK,
    OPENS,
    WORKER_POOL,
    WORKERS,
    answer,
    beam_flags,
    hold_an_image,
    interrupt,
    job_servers,
    shard_writers,
)
from tests.cluster.servers import CACHE, wait_for
from tests.manual.blocks import block

pytestmark = pytest.mark.cluster

URL = "http://master:8081"
JAR = CACHE / "flink/job-server.jar"
CLUSTER = beam_flags(block("clusters.md", "--flink_master").with_ours("JAR", JAR))
ONE_MACHINE = beam_flags(block("clusters.md", "LOOPBACK").with_ours("JAR", JAR))
FLINK = ["--runner=FlinkRunner", "--flink_version=1.20", f"--flink_job_server_jar={JAR}"]
# What Flink's start scripts, which its Python package lacks, would work out.
MEMORY = {
    "task.heap.size": "512m", "task.off-heap.size": "128m", "managed.size": "128m",
    "framework.heap.size": "128m", "framework.off-heap.size": "128m", "network.min": "64m",
    "network.max": "64m", "jvm-metaspace.size": "256m", "jvm-overhead.min": "192m",
    "jvm-overhead.max": "192m",
}  # fmt: skip
SETTINGS = {
    "jobmanager.rpc.address": "master",
    "rest.address": "master",
    "web.refresh-interval": 200,
    "heartbeat.interval": "1s",
    "taskmanager.numberOfTaskSlots": 1,
    "taskmanager.cpu.cores": 1,
    **{f"taskmanager.memory.{name}": size for name, size in MEMORY.items()},
}


def flink(main):
    settings = " ".join(f"-D {name}={value}" for name, value in SETTINGS.items())
    java = f"java -Xmx1g {OPENS} -Djava.io.tmpdir=$TMPDIR -cp '{CACHE}/flink/pyflink/lib/*'"
    logs = "-Dlog4j2.level=INFO"
    return f"(touch config.yaml; {java} {logs} org.apache.flink.runtime.{main} -c . {settings})"


@pytest.fixture(scope="module")
def cluster(network, shared):
    """The hosts of the TaskManagers."""
    master = [flink("entrypoint.StandaloneSessionClusterEntrypoint")]
    worker = [flink("taskexecutor.TaskManagerRunner"), WORKER_POOL]
    with ExitStack() as stack:
        stack.enter_context(Host("master", network, master, {}))
        yield [stack.enter_context(Host(name, network, worker, {})) for name in ("one", "two")]


def wait_for_slots(count):
    def ready():
        overview = answer(f"{URL}/overview")
        return overview.get("slots-available") == overview.get("slots-total") == count

    wait_for(ready, f"{count} free slots")


def state_of_job(messages):
    (job,) = re.findall(rf"Writing: job (\w+), at {URL}/#/job/running/\1", messages)
    return answer(f"{URL}/jobs/{job}")["state"]


def test_both_workers_write_the_local_bytes_and_a_rebuild_decodes_one_image(
    cluster, shared, output, reference
):
    wait_for_slots(2)
    code, result, messages = finish(start("build", shared.photos, output, *FLAGS, *CLUSTER))
    assert code == 0, messages
    assert shard_hashes(result["path"]) == reference
    assert shard_writers(shared) == WORKERS
    assert (leftovers(output), job_servers(), result["warnings"]) == ([], [], [])
    assert "2 slots on 2 workers" in messages and "Writing: 341 of 341" in messages
    assert state_of_job(messages) == "FINISHED"

    changed = shared.photos / shared.names[0]
    before = changed.read_bytes()
    changed.write_bytes(before + b"\0")
    try:
        code, result, messages = finish(start("build", shared.photos, output, *FLAGS, *CLUSTER))
    finally:
        changed.write_bytes(before)
    assert (code, result["decoded"], result["reused"]) == (0, 1, 340), messages


def test_ctrl_c_cancels_the_job(cluster, shared, output):
    wait_for_slots(2)
    held, go_on = hold_an_image(shared, lambda request: True)
    build = start("build", shared.photos, output, *FLAGS, *CLUSTER)
    assert held.wait(120)
    messages = interrupt(build)
    go_on.set()
    wait_for(lambda: state_of_job(messages) == "CANCELED", "the job to be cancelled")


def test_an_option_that_the_job_server_lacks_is_refused(network, photos, tmp_path):
    options = ["--max_bundle_size=10", "--bundle_sise=10"]
    code, result, _ = finish(start("build", photos, tmp_path, "--json", "--", *FLINK, *options))
    assert code == 2, result["error"]
    assert "has an option --bundle_sise. Did you mean" in result["error"]


def test_a_build_survives_the_loss_of_a_task_manager(cluster, shared, output, reference):
    wait_for_slots(2)
    lost = HOSTS["two"]
    held, go_on = hold_an_image(
        shared, lambda request: request.sender == lost and lost in shard_writers(shared)
    )
    command = ("build", shared.photos, output, *FLAGS, *CLUSTER)
    build = start(*command)
    assert held.wait(120)
    wait_for(lambda: shard_writers(shared) == WORKERS, "a shard from each worker")
    cluster[1].kill()
    go_on.set()
    code, result, messages = finish(build)
    assert code == 3 and "The same command resumes" in result["error"], messages
    wait_for_slots(1)
    code, result, messages = finish(start(*command))
    assert code == 0, messages
    assert shard_hashes(result["path"]) == reference
    assert 0 < result["decoded"] < 341


def test_on_one_machine(network, photos, reference, tmp_path):
    build = start("build", photos, tmp_path, *FLAGS, *ONE_MACHINE, prefix=ONLY_LOOPBACK)
    code, result, messages = finish(build)
    assert code == 0, messages
    assert (shard_hashes(result["path"]), result["warnings"]) == (reference, [])
