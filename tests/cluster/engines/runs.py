"""What the tests of each engine share."""

import os
import shlex
import signal
import threading
from contextlib import suppress
from itertools import count

import psutil

from shardmill.pipelines.runners.rest import NO_ANSWER, ask
from tests.cluster.builds import finish
from tests.cluster.engines.network import HOSTS
from tests.manual.blocks import block

WORKERS = {HOSTS["one"], HOSTS["two"]}
WORKER_POOL = block("clusters.md", "worker_pool_main").commands()[0].partition("#")[0].strip()
OPENS = " ".join(
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.util", "java.lang", "java.nio", "sun.nio.ch")
)


def beam_flags(one):
    """Returns `--` and what follows it in the manual's command, whose rest is the tests' build."""
    words = shlex.split(one.commands()[-1])
    assert words[4:9] == ["--size", "96", "--shards", "8", "--"]
    return words[8:]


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
