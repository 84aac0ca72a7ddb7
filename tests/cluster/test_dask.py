"""Builds on a real Dask scheduler with two workers."""

import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import shardmill
from shardmill.model.errors import DataError, EnvironmentFailure
from shardmill.processes.workers import Workers
from shardmill.storage import locate
from tests.cluster.builds import (
    BIN,
    FLAGS,
    OPTIONS,
    finish,
    leftovers,
    shard_hashes,
    start,
    upload,
)
from tests.cluster.servers import Server, free_ports, wait_for
from tests.jupyter import kernel
from tests.sources.packing import pack
from tests.support import class_folders

pytestmark = pytest.mark.cluster

ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster(ExitStack):
    def __init__(self, folder, environment):
        super().__init__()
        self.folder, self.environment, self.workers = folder, environment, []
        (self.port,) = free_ports(1)
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.flags = ["--runner=DaskRunner", f"--dask_client_address={self.address}"]
        command = [BIN / "dask", "scheduler", f"--port={self.port}", *ON_LOOPBACK]
        self.scheduler = self.enter_context(Server(folder / "scheduler", command, self.port))

    def alive(self):
        return [worker for worker in self.workers if worker.process.poll() is None]

    def fill(self, count, within=(), **environment):
        while len(self.alive()) < count:
            folder = self.folder / f"worker-{len(self.workers)}"
            command = [*within, BIN / "dask", "worker", self.address, "--nthreads=2", "--no-nanny"]
            env = os.environ | self.environment | {"TMPDIR": str(folder)} | environment
            self.workers.append(self.enter_context(Server(folder, command + ON_LOOPBACK, env=env)))
        wait_for(lambda: all("Registered to" in w.log.read_text() for w in self.alive()), "workers")
        return self


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, s3_server):
    with Cluster(tmp_path_factory.mktemp("dask"), s3_server.environment()) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    return shared_cluster.fill(2)


def freeze_mid_shard(worker):
    """Stops the worker at a moment when it has an unfinished shard open, and returns that file."""
    process = psutil.Process(worker.process.pid)

    def unfinished():
        with suppress(OSError):
            files = (Path(file.path) for file in process.open_files())
            return next((f for f in files if f.match("version/.*.tmp")), None)

    def frozen():
        if unfinished():
            process.suspend()
            wait_for(lambda: process.status() == psutil.STATUS_STOPPED, "the stop")
            return unfinished() or process.resume()
        return None

    return wait_for(frozen, "a shard in the making")


def test_both_workers_write_the_bytes_of_a_local_build(
    cluster, photos, reference, capsys, tmp_path
):
    options = OPTIONS | {"quiet": False}
    result = shardmill.build(photos, tmp_path, beam_options=cluster.flags, **options)
    assert (result.decoded, len(reference)) == (341, 8)
    assert shard_hashes(result.path) == reference
    shown = capsys.readouterr().err
    for line in ("Writing: 8 parts on 2 workers", "Writing: 341 of", "Validating: 341 of"):
        assert line in shown
    assert any("are local paths" in warning for warning in result.warnings)
    for server in (cluster.scheduler, *cluster.alive()):
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


@pytest.fixture
def manifest(photos, tmp_path, monkeypatch):
    """One that is large enough, by lowered standards, for every stage to have several parts."""
    monkeypatch.setattr(Workers, "fewest_rows", 20)
    rows = [f'{path},{path.parent.name},"two\nlines"\n' for path in sorted(photos.glob("*/*"))]
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/all.csv").write_text("path,label,note\n" + "".join(rows))
    return tmp_path / "lists/all.csv"


def test_both_workers_read_plan_and_search(cluster, manifest, capsys, tmp_path):
    options = OPTIONS | {"quiet": False, "split": "train=0.8,test=0.2", "stratify": True}
    result = shardmill.build(manifest, tmp_path / "out", beam_options=cluster.flags, **options)
    shown = capsys.readouterr().err
    for stage in ("Reading the source", "Planning", "Finding duplicates"):
        assert re.search(rf"{stage}: \d+ parts on 2 workers", shown), shown
    local = shardmill.build(manifest, tmp_path / "local", **options)
    assert shard_hashes(result.path) == shard_hashes(local.path)


def test_archives_in_a_store_are_merged_chosen_stepped_and_purged(
    cluster, s3_server, monkeypatch, tmp_path
):
    for name, value in s3_server.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(Workers, "fewest_rows", 10)
    root, sources = locate("s3://data/packed"), []
    for name in ("one.zip", "two.tar.gz"):
        folder = class_folders(tmp_path / name[:3], 15, ("cat", name[:3]))
        locate(pack(tmp_path / name, folder)).copy_to(root / name)
        sources.append(shardmill.Source((root / name).path))
    (step := tmp_path / "steps.py").write_text("def twice(example):\n    return [example] * 2\n")
    options = {"step": f"{step}:twice", "where": "'007' not in id", "max_per_class": 12}
    options |= {"shards": 2, "similar": "off", "quiet": True}
    output, flags = (root / "out").path, cluster.flags
    result = shardmill.build(sources, output, beam_options=flags, **options)
    assert (result.written, result.excluded) == (72, {"max_per_class": 20, "where": 4})
    local = shardmill.build(sources, tmp_path / "local", **options)
    assert shard_hashes(result.path) == shard_hashes(local.path)
    for dataset, own in ((output, flags), (tmp_path / "local", ())):
        shardmill.purge(dataset, where="label == 'two'", yes=True, beam_options=own)
    assert shard_hashes(result.path) == shard_hashes(local.path)
    assert shardmill.validate(output).records == 48


def test_a_manifest_that_only_the_driver_sees_is_read_there(manifest, capsys, tmp_path):
    hide = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs none {manifest.parent} && exec "$@"',
        "sh",
    ]
    with Cluster(tmp_path, {}) as cluster:
        options = OPTIONS | {"quiet": False, "beam_options": cluster.fill(1, hide).flags}
        assert shardmill.build(manifest, tmp_path / "out", **options).written == 341
    assert "so this machine reads it" in capsys.readouterr().err


def test_a_notebook_builds_on_the_cluster(cluster, photos, reference, tmp_path):
    with kernel(tmp_path) as execute:
        execute(f"""
            import shardmill
            shardmill.build({str(photos)!r}, "out", beam_options={cluster.flags}, **{OPTIONS})
        """)
    assert shard_hashes(tmp_path / "out/v0001") == reference


def test_from_s3_to_s3_no_image_passes_through_the_driver(cluster, connect, photos, reference):
    driver = connect("s3")  # The workers reach the server without this proxy.
    source, output = driver.root / "photos", driver.root / "out"
    names = upload(photos, source)
    driver.requests.clear()
    code, result, messages = finish(start("build", source, output, *FLAGS, "--", *cluster.flags))
    assert (code, result["decoded"]) == (0, 341)
    assert "local path" not in messages
    assert [r.path for r in driver.requests if r.names("/photos/") and r.names(".jp")] == []
    assert [r.path for r in driver.requests if r.names(".tfrecord") and r.method == "PUT"] == []
    assert shard_hashes(result["path"]) == reference

    (source / names[0]).write_bytes((photos / names[1]).read_bytes() + b"\0")
    again = shardmill.build(str(source), str(output), beam_options=cluster.flags, **OPTIONS)
    assert (again.version, again.decoded, again.reused) == ("v0002", 1, 340)
    assert leftovers(output) == []


def test_a_workers_error_reaches_the_user_as_itself(cluster, broken_images, tmp_path):
    with pytest.raises(DataError, match=r"^Stopped early"):
        shardmill.build(broken_images, tmp_path, beam_options=cluster.flags, **OPTIONS)


def test_a_worker_killed_mid_shard_costs_nothing(cluster, photos, reference, tmp_path):
    victim = cluster.alive()[0]
    with ThreadPoolExecutor(1) as thread:
        build = thread.submit(
            shardmill.build, photos, tmp_path, beam_options=cluster.flags, **OPTIONS
        )
        unfinished = freeze_mid_shard(victim)
        decoders = psutil.Process(victim.process.pid).children()
        victim.stop()
        assert unfinished.exists()
        result = build.result()
    assert shard_hashes(result.path) == reference
    assert leftovers(tmp_path) == []
    for decoder in decoders:
        with suppress(psutil.NoSuchProcess):
            assert decoder.status() == psutil.STATUS_ZOMBIE


def test_unfit_workers_an_interrupt_and_a_lost_scheduler(photos, tmp_path):
    from distributed import Client

    def pretend(name, version):
        """Returns a folder that, first on the path, makes a package report this version."""
        info = tmp_path / name / f"{name}-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        return info.parent

    output = tmp_path / "out"
    with Cluster(tmp_path, {}) as cluster:
        older = pretend("shardmill", "0.0.1")
        (worker,) = cluster.fill(1, PYTHONPATH=str(older)).alive()
        with pytest.raises(EnvironmentFailure, match=r"has 0\.0\.1"):
            shardmill.build(photos, output, beam_options=cluster.flags, **OPTIONS)
        assert not output.exists()
        worker.stop()

        (worker,) = cluster.fill(1, PYTHONPATH=str(pretend("pillow", "1.0"))).alive()
        with pytest.raises(EnvironmentFailure, match=r"other pixels.*pillow 1\.0"):
            shardmill.build(photos, output, beam_options=cluster.flags, **OPTIONS)
        worker.stop()

        def submitted():
            """Returns a build whose tasks wait at the scheduler, which has no worker now."""
            shutil.rmtree(output)
            with Client(cluster.address, set_as_default=False) as client:
                wait_for(lambda: not client.run_on_scheduler(tasks), "an idle scheduler")
                build = start("build", photos, output, *FLAGS, "--", *cluster.flags)
                cluster.callback(build.kill)
                wait_for(lambda: client.run_on_scheduler(tasks), "tasks")
            return build

        def tasks(dask_scheduler):
            return len(dask_scheduler.tasks)

        build = submitted()
        build.send_signal(signal.SIGINT)
        code, _, messages = finish(build)
        assert (code, "no workers yet" in messages) == (130, True)

        build = submitted()
        cluster.scheduler.stop()
        code, result, _ = finish(build)
        assert (code, result["published"]) == (3, False)
        assert "cluster was lost" in result["error"]
