"""Runs a command beside Beam's job service, and stands in for the launcher of Beam's containers.

    unshare --map-root-user --net python job_service.py serve FOLDER COMMAND...

The service's engine listens on every interface, so this refuses to run where there is any but
loopback. Like the real launcher, `boot` installs the packages that the job staged, into a Python
that has no Shardmill, and then starts Beam's worker.
"""

import fcntl
import os
import shlex
import socket
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

from servers import Server

PORT = 8099
LIBRARIES = sysconfig.get_path("purelib")
# Without `site`, the link to the checkout that an editable install makes is not followed.
BARE_PYTHON = [sys.executable, "-S", "-P"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def serve(folder, command):
    with socket.socket() as handle:
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        assert not routes, "This is not a network namespace of its own."
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    service = [
        sys.executable, "-m", "apache_beam.runners.portability.local_job_service_main",
        f"--port={PORT}", f"--staging_dir={folder}/staged",
    ]  # fmt: skip
    flags = [
        "--runner=PortableRunner",
        f"--job_endpoint=127.0.0.1:{PORT}",
        "--environment_type=beam:env:harness_subprocess_python:v1",
        f"--environment_config=exec {shlex.join([sys.executable, __file__, 'boot', folder])}",
    ]
    with Server(folder, service, PORT, os.environ | {"PYTHONPATH": ""}):
        return subprocess.call([*command, "--", *flags])


def boot(folder):
    site = Path(folder, f"worker-{os.getpid()}")
    env = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{LIBRARIES}"}
    probe = subprocess.run([*BARE_PYTHON, "-c", "import shardmill"], env=env, capture_output=True)
    assert b"No module named 'shardmill'" in probe.stderr
    staged = Path(folder, "staged")
    name = next(staged.rglob("*extra_packages.txt")).read_text().strip()
    wheel = Path(folder, name)
    wheel.write_bytes(next(staged.rglob(f"*{name}")).read_bytes())
    uv = Path(sys.executable).with_name("uv")
    install = [uv, "pip", "install", "--offline", "--no-cache", "--no-deps", f"--target={site}"]
    subprocess.run([*install, f"--python={sys.executable}", wheel], check=True)
    worker = [*BARE_PYTHON, "-m", "apache_beam.runners.worker.sdk_worker_main"]
    os.execve(sys.executable, worker, env)


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2], sys.argv[3:]) if sys.argv[1] == "serve" else boot(sys.argv[2]))
