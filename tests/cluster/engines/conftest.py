import os
import uuid

import pytest

import shardmill
from shardmill.storage import locate
from tests.cluster.builds import OPTIONS, shard_hashes, upload
from tests.cluster.engines.network import HOSTS, PATH, make_network
from tests.cluster.proxy import Proxy
from tests.cluster.servers import Seaweed

# These JVMs live for seconds, on few cores.
JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """The folder that no other host sees. This one keeps its temporary files there too."""
    make_network(tmp_path_factory.mktemp("network"))
    temporary = tmp_path_factory.mktemp("driver")
    os.environ.update(PATH=PATH, TMPDIR=str(temporary), JAVA_TOOL_OPTIONS=JAVA)
    return tmp_path_factory.getbasetemp()


@pytest.fixture(scope="session")
def shared(network, photos, tmp_path_factory):
    """The proxy of the only storage that the hosts share. Its `photos` are the usual ones."""
    with Seaweed(tmp_path_factory.mktemp("s3")) as server, Proxy(server, HOSTS["driver"]) as proxy:
        os.environ.update(
            server.environment(), AWS_ENDPOINT_URL=f"http://{HOSTS['driver']}:{proxy.port}"
        )
        server.wait_until_warm()
        proxy.photos = locate("s3://data/photos")
        proxy.names = upload(photos, proxy.photos)
        yield proxy


@pytest.fixture
def output(shared):
    shared.requests.clear()
    shared.rule = lambda request, forward: forward(request)
    return locate(f"s3://data/{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="session")
def reference(network, photos, tmp_path_factory):
    """The shards of a plain local build."""
    return shard_hashes(shardmill.build(photos, tmp_path_factory.mktemp("local"), **OPTIONS).path)
