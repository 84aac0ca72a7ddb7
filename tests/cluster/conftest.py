import os
import uuid

import pytest

import shardmill
from shardmill.storage import locate
from tests.cluster.builds import OPTIONS, shard_hashes
from tests.cluster.proxy import Proxy
from tests.cluster.servers import GcsEmulator, Seaweed, find_weed

STORES = [pytest.param(scheme, marks=pytest.mark.cluster) for scheme in ("s3", "gs")]


@pytest.fixture(scope="session", autouse=True)
def no_real_account():
    """Whatever the developer is logged in to stays out of reach."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "GOOGLE_")) and name != "AWS_EC2_METADATA_DISABLED":
                patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"):
            patch.setenv(name, os.devnull)
        yield


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if find_weed() is None:
        pytest.fail("SeaweedFS is not installed; tests/cluster/run.sh installs it.")
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        server.wait_until_warm()
        yield server


@pytest.fixture(scope="session")
def gs_server(tmp_path_factory):
    with GcsEmulator(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture
def connect(request, monkeypatch):
    """Points this process and its children at a store, and returns the proxy in between."""

    def connect(scheme):
        server = request.getfixturevalue(f"{scheme}_server")
        proxy = Proxy(server).__enter__()
        request.addfinalizer(proxy.__exit__)
        for name, value in server.environment(proxy.port).items():
            monkeypatch.setenv(name, value)
        proxy.root = locate(f"{scheme}://data/{uuid.uuid4().hex[:8]}")
        return proxy

    return connect


@pytest.fixture(params=STORES)
def store(request, connect):
    """The proxy of each store. Its `root` is an empty folder."""
    return connect(request.param)


@pytest.fixture(params=["local", *STORES])
def root(request, connect, tmp_path):
    """An empty folder in each kind of storage."""
    return locate(tmp_path / "root") if request.param == "local" else connect(request.param).root


@pytest.fixture(scope="session")
def _one_tensorflow_process():
    """Overrides the shared one: a process kept between tests would keep an old store's address."""


@pytest.fixture(scope="session")
def photos(data):
    return data / "clothing-folders"


@pytest.fixture(scope="session")
def reference(photos, tmp_path_factory):
    """The shards of a plain local build."""
    output = tmp_path_factory.mktemp("reference")
    return shard_hashes(shardmill.build(photos, output, **OPTIONS).path)


@pytest.fixture(scope="session")
def broken_images(tmp_path_factory):
    """So many that a worker stops the build early."""
    folder = tmp_path_factory.mktemp("broken")
    (folder / "cats").mkdir()
    for number in range(2100):
        (folder / f"cats/{number}.jpg").write_bytes(b"no image %d" % number)
    return folder
