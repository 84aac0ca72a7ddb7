"""Builds on Spark: a standalone master and two workers that share nothing but S3."""

import re
from contextlib import ExitStack

import pytest

from tests.cluster.builds import FLAGS, finish, leftovers, shard_hashes, start
from tests.cluster.engines.network import Host
from tests.cluster.engines.runs import (
    OPENS,
    WORKER_POOL,
    WORKERS,
    answer,
    beam_flags,
    hold_an_image,
    interrupt,
    shard_writers,
)
from tests.cluster.servers import CACHE, wait_for
from tests.manual.blocks import block

pytestmark = pytest.mark.cluster

HOME, JAR = CACHE / "spark/pyspark", CACHE / "spark/job-server.jar"
CLUSTER = beam_flags(block("clusters.md", "SparkRunner").with_ours("JAR", JAR))


def spark(main, arguments):
    java = f"java -Xmx512m {OPENS} -Djava.io.tmpdir=$TMPDIR -cp '{HOME}/jars/*'"
    return f"{java} org.apache.spark.deploy.{main} {arguments}"


def status():
    return answer("http://master:8080/json/")


@pytest.fixture(scope="module")
def cluster(network, shared):
    master = [spark("master.Master", "--host master")]
    worker = [spark("worker.Worker", "--cores 1 --memory 2g -d work spark://master:7077")]
    settings = {"SPARK_HOME": str(HOME), "SPARK_SCALA_VERSION": "2.12"}
    settings["SPARK_LOCAL_DIRS"] = str(network)
    with ExitStack() as stack:
        stack.enter_context(Host("master", network, master, settings))
        wait_for(status, "the master")
        for name in ("one", "two"):
            stack.enter_context(Host(name, network, [*worker, WORKER_POOL], settings))
        wait_for(lambda: status().get("aliveworkers") == 2, "two workers")
        yield


def test_both_workers_write_the_local_bytes(cluster, shared, output, reference):
    code, result, messages = finish(start("build", shared.photos, output, *FLAGS, *CLUSTER))
    assert code == 0, messages
    assert shard_hashes(result["path"]) == reference
    assert shard_writers(shared) == WORKERS
    assert (leftovers(output), result["warnings"]) == ([], [])
    assert "Writing: 8 parts on 2 workers" in messages  # Python started once on each
    (job,) = re.findall(r"Writing: job (\S+), at http://driver:\d+", messages)
    assert job in [application["id"] for application in status()["completedapps"]]


def test_ctrl_c_cancels_the_job(cluster, shared, output):
    held, go_on = hold_an_image(shared, lambda request: True)
    build = start("build", shared.photos, output, *FLAGS, *CLUSTER)
    assert held.wait(180) and status()["activeapps"]
    interrupt(build)
    wait_for(lambda: not status()["activeapps"], "the application to end")
    go_on.set()
