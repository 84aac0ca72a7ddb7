"""Builds through Beam's job service, which speaks the protocol of Flink and Spark."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import shardmill
from shardmill.model.errors import EnvironmentFailure
from tests.cluster.builds import FLAGS, OPTIONS, finish, leftovers, shard_hashes
from tests.cluster.servers import free_ports

pytestmark = pytest.mark.cluster

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder into which Shardmill's ordinary wheel is installed."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(CHECKOUT / "shardmill", folder / "shardmill")
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, folder)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def build_through_job_service(installed, folder, *arguments):
    # A namespace for processes too: whatever the service has started ends with it.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    serve = [sys.executable, HERE / "job_service.py", "serve", folder]
    driver = [sys.executable, "-S", "-P", "-c", "from shardmill.cli.main import run; run()"]
    path = f"{installed}{os.pathsep}{sysconfig.get_path('purelib')}"
    process = subprocess.Popen(
        [*isolated, *serve, *driver, "build", *arguments],
        env=os.environ | {"PYTHONPATH": path, "TMPDIR": str(folder.parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    return finish(process)


def test_workers_get_the_package_and_write_the_bytes_of_a_local_build(
    installed, photos, reference, tmp_path
):
    service, output = tmp_path / "service", tmp_path / "out"
    code, result, messages = build_through_job_service(installed, service, photos, output, *FLAGS)
    assert code == 0, messages
    assert shard_hashes(result["path"]) == reference
    assert leftovers(output) == []
    assert messages.index("are local paths") < messages.index("Source:")

    def contents(site):
        files = (file for file in (site / "shardmill").rglob("*") if file.suffix != ".pyc")
        return {file.relative_to(site): file.read_bytes() for file in files if file.is_file()}

    site = next(service.glob("worker-*"))
    assert contents(site) == contents(installed)
    (shipped,) = metadata.distributions(path=[str(site)])
    for name in ("pillow", "tensorflow", "boto3"):
        assert f"{name}=={metadata.version(name)}" in shipped.requires


def test_runner_sharding_gives_the_same_records(installed, photos, tmp_path):
    code, result, messages = build_through_job_service(
        installed, tmp_path / "service", photos, tmp_path / "out", *FLAGS, "--sharding=runner"
    )
    assert (code, result["written"]) == (0, 341), messages
    local = shardmill.build(photos, tmp_path / "local", **OPTIONS)
    assert records(result["path"]) == records(local.path)


def records(version):
    from shardmill.records.framing import read_records

    found = []
    for shard in Path(version).glob("*.tfrecord"):
        with shard.open("rb") as file:
            found += [payload for _, payload in read_records(file)]
    return sorted(found)


def test_a_workers_error_reaches_the_user_as_itself(installed, broken_images, tmp_path):
    code, result, _ = build_through_job_service(
        installed, tmp_path / "service", broken_images, tmp_path / "out", *FLAGS
    )
    assert (code, result["error"][:13]) == (1, "Stopped early")


def test_a_job_service_that_does_not_answer(photos, tmp_path):
    endpoint = f"127.0.0.1:{free_ports(1)[0]}"
    flags = ["--runner=PortableRunner", f"--job_endpoint={endpoint}", "--job_server_timeout=1"]
    with pytest.raises(EnvironmentFailure, match=f"{endpoint} does not answer"):
        shardmill.build(
            photos, tmp_path, beam_options=[*flags, "--environment_type=EXTERNAL",
            f"--environment_config={endpoint}"], **OPTIONS
        )  # fmt: skip
