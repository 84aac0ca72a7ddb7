"""Whole builds from an object store to an object store."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardmill
from shardmill.cli.main import main
from shardmill.model.errors import EnvironmentFailure
from shardmill.processes.pools import validator
from shardmill.storage import locate
from tests.cluster.builds import (
    FLAGS,
    OPTIONS,
    files_in,
    finish,
    leftovers,
    shard_hashes,
    start,
    upload,
)
from tests.cluster.proxy import Answer
from tests.cluster.servers import ACCESS_KEY, SECRET_KEY

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def _one_validator_for_each_test():
    with validator():
        yield


def build(source, output, **options):
    return shardmill.build(str(source), str(output), **OPTIONS | options)


def image_requests(store):
    found = [r.path for r in store.requests if r.names("/photos/") and r.names(".jp")]
    store.requests.clear()
    return found


def test_build_rebuild_and_read(store, photos, tmp_path, capsys):
    source, output, mirror = store.root / "photos", store.root / "out", locate(tmp_path / "photos")
    names = upload(photos, source, every=8)
    upload(photos, mirror, every=8)
    store.requests.clear()

    first = build(source, output)
    assert (first.decoded, first.path) == (len(names), f"{output}/v0001")
    assert len(image_requests(store)) == len(names)
    assert build(source, output).status == "unchanged"
    assert image_requests(store) == []

    for folder in (source, mirror):
        (folder / names[0]).write_bytes(sorted(photos.glob("*/*"))[1].read_bytes())
    store.requests.clear()
    second = build(source, output, keep=1)
    assert (second.decoded, second.reused) == (1, len(names) - 1)
    assert [path.endswith(names[0]) for path in image_requests(store)] == [True]
    assert shard_hashes(second.path) == shard_hashes(build(mirror, tmp_path / "out").path)
    assert files_in(output / "v0001") == leftovers(output) == []

    assert shardmill.validate(str(output))
    batches = list(shardmill.load(str(output), "train", batch_size=16).as_numpy_iterator())
    classes = shardmill.open(str(output)).classes
    labels = [classes[label] for batch in batches for label in batch["label"]]
    assert sorted(labels) == sorted(name.partition("/")[0] for name in names)
    assert batches[0]["image"].shape == (16, 96, 96, 3)
    capsys.readouterr()
    assert main(["inspect", str(output)]) == 0
    assert classes[0] in capsys.readouterr().out

    for name in files_in(output):
        content = (output / name).read_bytes()
        assert ACCESS_KEY.encode() not in content and SECRET_KEY.encode() not in content

    shard = output / "v0002" / min(shard_hashes(second.path))
    shard.write_bytes(shard.read_bytes()[:-1])
    assert main(["validate", str(output)]) == 1
    assert shard.name in "".join(capsys.readouterr())


def test_a_manifest_with_a_missing_and_a_forbidden_image(store, photos):
    names = upload(photos, store.root / "photos", every=30)
    rows = [f"../photos/{name},{name.partition('/')[0]}" for name in [*names, "hat/absent.jpg"]]
    manifest = store.root / "lists/all.csv"
    manifest.write_bytes("\n".join(["path,label", *rows]).encode())
    store.rule = lambda r, forward: Answer(403) if r.names(names[-1]) else forward(r)
    result = build(manifest, store.root / "out", shards=2)
    assert result.written == len(names) - 1
    lines = (locate(result.path) / "rejects.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["reason"] for line in lines] == ["unreadable", "missing"]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_runner_sharding(store, photos):
    names = upload(photos, store.root / "photos", every=30)
    result = build(store.root / "photos", store.root / "out", shards=2, sharding="runner")
    assert (result.written, len(shard_hashes(result.path))) == (len(names), 2)
    assert leftovers(store.root / "out") == []


def test_a_wrong_key_or_bucket_is_one_error(connect, photos, tmp_path, monkeypatch):
    root = connect("s3").root
    (name,) = upload(photos, root, every=1000)
    (tmp_path / "list.csv").write_text(f"path,label\n{root / name},a\ns3://absent/b.jpg,b\n")
    for source, output in [
        ("s3://absent/photos", tmp_path / "a"),
        (photos, "s3://absent/out"),
        (tmp_path / "list.csv", tmp_path / "b"),
    ]:
        with pytest.raises(EnvironmentFailure, match="s3://absent does not exist"):
            build(source, output)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-credential")
    code, result, messages = finish(start("build", root, tmp_path / "c", *FLAGS))
    assert (code, result["rejected"], messages.count("\n")) == (3, 0, 1)
    assert "a-wrong-credential" not in messages


def test_a_second_build_a_stopped_server_and_a_resume(connect, photos, reference):
    store = connect("s3")
    source, output = store.root / "photos", store.root / "out"
    upload(photos, source)
    receipts, halfway, stopped = [], threading.Event(), threading.Event()

    def hold_images_after_three_shards(request, forward):
        if halfway.is_set() and request.names("/photos/"):
            stopped.wait(120)
        answer = forward(request)
        if request.writes and request.names("/receipts/"):
            receipts.append(request.path)
            if len(receipts) == 3:
                halfway.set()
        return answer

    store.rule = hold_images_after_three_shards
    first = start("build", source, output, *FLAGS)
    try:
        assert halfway.wait(120)
        code, result, _ = finish(start("build", photos, output, *FLAGS))
        assert code == 3
        assert f"process {first.pid} on" in result["error"]
        store.server.stop()
    finally:
        stopped.set()
        code, result, _ = finish(first)
        if store.server.process.poll() is not None:
            store.server.start()
    assert (code, result["published"], result["rejected"]) == (3, False, 0)
    assert "Storage keeps failing" in result["error"]

    resumed = build(source, output)
    assert resumed.reused > 80 and resumed.decoded == 341 - resumed.reused
    assert shard_hashes(resumed.path) == reference
    assert leftovers(output) == []


@pytest.mark.parametrize("root", ["local", "s3"], indirect=True)
def test_a_shard_written_twice_at_once(root, photos, reference, monkeypatch):
    from shardmill.transforms import write_shards
    from shardmill.versions.work_folder import WorkFolder

    write_shard, write_receipt = write_shards.write_shard, WorkFolder.write_receipt
    both_have_written = threading.Barrier(2)

    def twice(*arguments):
        with ThreadPoolExecutor(2) as threads:
            one, other = threads.map(lambda _: write_shard(*arguments), range(2))
        assert one == other
        return one

    def together(work, receipt):
        both_have_written.wait(60)
        write_receipt(work, receipt)

    monkeypatch.setattr(write_shards, "write_shard", twice)
    monkeypatch.setattr(WorkFolder, "write_receipt", together)
    result = build(photos, root)
    assert (result.written, result.decoded) == (341, 341)
    assert shard_hashes(result.path) == reference
    assert leftovers(root) == []


@pytest.mark.parametrize("root", ["local", "s3"], indirect=True)
def test_a_shard_that_changes_after_validation_is_not_published(
    root, photos, tmp_path, monkeypatch
):
    from shardmill.pipelines.build import publish

    def late_writer(staged, *rest):
        staged.shard_file(staged.metadata.shards[0].name).write_bytes(b"other bytes")
        return publish(staged, *rest)

    upload(photos, locate(tmp_path / "photos"), every=60)
    monkeypatch.setattr("shardmill.pipelines.build.publish", late_writer)
    with pytest.raises(EnvironmentFailure, match="after it was validated"):
        build(tmp_path / "photos", root, shards=1)
    assert [name for name in files_in(root) if name.startswith("v0")] == []
