"""The manual's commands for S3 and Dask, pointed at servers on loopback."""

import pytest

import shardmill
from tests.cluster.builds import BIN, upload
from tests.cluster.servers import Server, free_ports, wait_for
from tests.manual.blocks import block
from tests.manual.shell import enter, words

pytestmark = pytest.mark.cluster

ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def bucket(connect, photos):
    """What stands for s3://my-bucket. It has 12 photos."""
    root = connect("s3").root
    upload(photos, root / "photos", every=30)
    return root


def after_the_install(one):
    install, *commands = one.commands()
    assert install.startswith("pip install")
    return commands


def test_object_storage(bucket):
    (build,) = after_the_install(block("storage.md", "pip").with_ours("s3://my-bucket", bucket))
    enter(build)
    names = block("storage.md", "shardmill.load").with_ours("s3://my-bucket", bucket).run({})
    assert [batch["image"].shape for batch in names["batches"]] == [(12, 224, 224, 3)]


def test_dask(bucket, tmp_path):
    (port,) = free_ports(1)
    address = "scheduler:8786", f"127.0.0.1:{port}"
    servers = after_the_install(block("clusters.md", "dask scheduler").with_ours(*address))
    scheduler, worker = ([BIN / name, *rest, *ON_LOOPBACK] for name, *rest in map(words, servers))
    build = block("clusters.md", "DaskRunner").with_ours(*address)
    with (
        Server(tmp_path / "scheduler", [*scheduler, f"--port={port}"], port),
        Server(tmp_path / "worker", [*worker, "--no-nanny"]) as working,
    ):
        wait_for(lambda: "Registered to" in working.log.read_text(), "the worker")
        printed = enter(*build.with_ours("s3://my-bucket", bucket).commands())
    assert "on 1 worker" in printed
    assert len(shardmill.open(f"{bucket}/datasets/photos")) == 12
