"""Test hosts on a bridge, inside the namespaces that run.sh has made for pytest."""

import os
import shlex
import socket
import subprocess
from pathlib import Path

from tests.cluster.builds import BIN
from tests.cluster.servers import CACHE

HOSTS = {"driver": "10.77.0.1", "master": "10.77.0.2", "one": "10.77.0.3", "two": "10.77.0.4"}
PATH = os.pathsep.join([str(BIN), os.environ["PATH"], f"{CACHE}/java/bin", "/usr/sbin", "/sbin"])


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"PATH": PATH})


def make_network(folder):
    """Makes this process the host `driver`. It refuses to touch a real machine's network."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert os.getpid() == 1 and not routes, "Run these tests with ./run_local.sh test-cluster."
    names = folder / "hosts"
    names.write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in HOSTS.items()))
    socket.sethostname("driver")
    shell(f"""
        mount --bind {shlex.quote(str(names))} /etc/hosts
        ip link set lo up
        ip link add bridge0 type bridge
        ip address add {HOSTS["driver"]}/24 dev bridge0
        ip link set bridge0 up
    """)


class Host:
    """Runs commands with a network, a name, processes and temporary files of its own.

    The folder `hidden`, with all that the tests and their driver write, is empty there.
    """

    def __init__(self, name, hidden, commands, environment):
        self.name, self.address, self.log = name, HOSTS[name], hidden / f"{name}.log"
        self._environment = os.environ | environment | {"PATH": PATH, "TMPDIR": str(hidden)}
        self._script = f"""
            echo
            exec >&2
            read -r _
            hostname {name}
            ip link set lo up
            ip address add {self.address}/24 dev eth0
            ip link set eth0 up
            mount -t tmpfs none "$TMPDIR"
            cd "$TMPDIR"
            {" & ".join(commands)} & wait
        """

    def __enter__(self):
        apart = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
        with self.log.open("ab") as log:
            self._process = process = subprocess.Popen(
                [*apart, "sh", "-ec", self._script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._environment,
                start_new_session=True,
            )
        process.stdout.readline()
        shell(f"""
            ip link add to{process.pid} type veth peer name eth0 netns {process.pid}
            ip link set to{process.pid} master bridge0 up
            ip neighbour flush dev bridge0
        """)
        process.stdin.write(b"\n")
        process.stdin.flush()
        return self

    def kill(self):
        """Ends all of its processes at once, as a machine that is taken away."""
        with self._process:
            self._process.kill()

    def __exit__(self, *_):
        self.kill()
