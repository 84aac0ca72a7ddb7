"""Real servers on loopback, started and stopped by whoever needs them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-secret-key"
READER_KEY = "dummy-reader-key"  # may read and list, with the same secret

# Where run.sh installs SeaweedFS.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardmill"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for one in sockets:
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in sockets]


def wait_for(condition, what, seconds=120):
    """Returns the first true value of `condition()`. The limit only ends a hang."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.02)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process that logs to its folder, and can be killed and started again."""

    def __init__(self, folder, command, port=None, env=None):
        self.folder, self.command, self.port, self.env = Path(folder), command, port, env
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self.process = None

    def is_ready(self):
        return self.port is None or listens(self.port)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.folder, env=self.env
            )
        try:
            wait_for(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def find_weed():
    return shutil.which("weed", path=f"{CACHE}/seaweedfs/bin{os.pathsep}{os.environ['PATH']}")


class Seaweed(Server):
    """SeaweedFS with its S3 gateway, which checks signatures."""

    scheme = "s3"

    def __init__(self, folder):
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer")
                 for kind in ("", ".grpc")]  # fmt: skip
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        command = [
            find_weed(), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.",
            "-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-master.raftHashicorp",
            "-volume.max=200", "-volume.minFreeSpace=100MiB", "-filer.localSocket=filer.sock",
            "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]  # fmt: skip
        # It would take AWS_ACCESS_KEY_ID for one more administrator.
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        super().__init__(folder, command, ports["s3.port"], env)
        rights = {ACCESS_KEY: ["Admin", "Read", "List", "Write"], READER_KEY: ["Read", "List"]}
        identities = [
            {"name": k, "credentials": [{"accessKey": k, "secretKey": SECRET_KEY}], "actions": v}
            for k, v in rights.items()
        ]
        identities.append({"name": "anonymous", "actions": ["Read:public", "List:public"]})
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self._sockets = [
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock")
            for name, port in ports.items()
            if name.endswith(".grpc")
        ]

    def stop(self):
        super().stop()
        for path in self._sockets:  # No option moves these into its folder.
            path.unlink(missing_ok=True)

    def environment(self, port=None):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self):
        import boto3
        from botocore.config import Config

        return boto3.session.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1").client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            config=Config(retries={"total_max_attempts": 1}),
        )

    def is_ready(self):
        from botocore.exceptions import BotoCoreError, ClientError

        if not listens(self.port):
            return False
        try:  # The gateway answers before there is a volume to write to.
            s3 = self.client()
            if "data" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
                s3.create_bucket(Bucket="data")
            s3.put_object(Bucket="data", Key="ready", Body=os.urandom(1_000_000))
        except (BotoCoreError, ClientError):
            return False
        return True

    def wait_until_warm(self):
        """After its first volume a new master holds up writes for 15 seconds, and fails some."""
        wait_for(lambda: len(list(self.folder.glob("data_*.dat"))) > 1, "a second volume")


class GcsEmulator(Server):
    scheme = "gs"

    def __init__(self, folder):
        (port,) = free_ports(1)
        command = [
            sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1",
            f"--port={port}", "--in-memory", "--quiet", "--default-bucket=data",
        ]  # fmt: skip
        super().__init__(folder, command, port)

    def environment(self, port=None):
        return {
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port or self.port}",
            "NO_GCE_CHECK": "true",
        }

    def generation(self, bucket, quoted_key):
        url = f"http://127.0.0.1:{self.port}/storage/v1/b/{bucket}/o/{quoted_key}"
        try:
            with urllib.request.urlopen(url) as answer:
                return json.load(answer)["generation"]
        except urllib.error.HTTPError:
            return "0"
