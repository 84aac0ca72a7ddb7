"""What the tests of each engine share."""

import os
import signal
import threading
from contextlib import suppress
from itertools import count

import psutil

from shardmill.pipelines.runners.rest import NO_ANSWER, ask
from tests.cluster.builds import finish
from tests.cluster.engines.network import HOSTS

WORKERS = {HOSTS["one"], HOSTS["two"]}
WORKER_POOL = "python -m apache_beam.runners.worker.worker_pool_main --service_port=50000"
ON_WORKER_POOLS = ["--environment_type=EXTERNAL", "--environment_config=localhost:50000"]
OPENS = " ".join(
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.util", "java.lang", "java.nio", "sun.nio.ch")
)


def answer(url):
    """Returns nothing while the server does not answer."""
    with suppress(*NO_ANSWER):
        return ask(url)
    return {}


def shard_writers(shared):
    return {r.sender for r in shared.requests if r.writes and r.path.endswith(".staged")}


def hold_an_image(shared, when):
    """Keeps back the third photo that workers fetch `when(request)`, until `go_on` is set."""
    held, go_on, seen = threading.Event(), threading.Event(), count(1)

    def rule(request, forward):
        fetches = request.method == "GET" and request.path.endswith(".jpg")
        if fetches and request.sender in WORKERS and when(request) and next(seen) >= 3:
            held.set()
            go_on.wait(120)
        return forward(request)

    shared.rule = rule
    return held, go_on


def job_servers():
    """Returns those that run on the driver's host."""
    commands = (p.info["cmdline"] or () for p in psutil.process_iter(["cmdline"]))
    return [command for command in commands if {"--job-port", "--job_port"} & set(command)]


def interrupt(build):
    """Presses Ctrl-C, which a terminal sends to the whole process group. Returns the messages."""
    os.killpg(build.pid, signal.SIGINT)
    code, _, messages = finish(build)
    assert code == 130, messages
    assert job_servers() == []
    return messages


# Runs a command on a host whose only interface is loopback.
ONLY_LOOPBACK = ["unshare", "--net", "--uts", "sh", "-ec"]
ONLY_LOOPBACK += ['ip link set lo up; hostname localhost; exec "$@"', "sh"]
