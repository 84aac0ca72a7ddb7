"""How object stores behave when things go wrong, and what they cost in requests."""

import errno
import gzip
import itertools
import json
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import bucket, locate
from tests.cluster.proxy import Answer
from tests.cluster.servers import ACCESS_KEY, READER_KEY, SECRET_KEY, free_ports

pytestmark = pytest.mark.cluster

NOISE = random.Random(0).randbytes(10_000_000)


def every_use(file):
    def lock():
        with file.lease("a build"):
            pass

    return [
        file.info, file.is_dir, file.open, file.read_bytes, file.delete_tree, lock,
        lambda: list(file.children()), lambda: list(file.walk()), lambda: file.create(b"x"),
    ]  # fmt: skip


def failures(file):
    """Returns the message with which each use of `file` fails."""
    messages = []
    for use in every_use(file):
        with pytest.raises(EnvironmentFailure) as raised:
            use()
        messages.append(str(raised.value))
    return messages


def test_a_missing_bucket_is_no_missing_file(store):
    for message in failures(locate(f"{store.server.scheme}://absent/a.jpg")):
        assert "://absent does not exist" in message


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_s3_credentials(connect, monkeypatch, variable):
    file = connect("s3").root / "a.jpg"
    file.write_bytes(b"x")
    monkeypatch.setenv(variable, "a-wrong-credential")
    for message in failures(file):
        assert "AWS_ACCESS_KEY_ID" in message
        assert not any(key in message for key in (ACCESS_KEY, SECRET_KEY, "a-wrong-credential"))


def test_a_key_that_the_client_quotes_in_its_error_is_hidden(connect, monkeypatch):
    monkeypatch.setattr(bucket, "RETRIES", 1)
    file = connect("s3").root / "a.jpg"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "pasted-with-a-newline\n")
    assert not any("pasted" in message for message in failures(file))


def test_no_credentials(connect, monkeypatch, tmp_path):
    file = connect("s3").root / "a.jpg"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert all("AWS_ACCESS_KEY_ID" in message for message in failures(file))
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert all("absent" in message for message in failures(file))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    assert all("absent.json" in message for message in failures(locate("gs://data/a.jpg")))


def test_credentials_that_may_only_read_cannot_take_the_lock(connect, monkeypatch):
    root = connect("s3").root
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    with pytest.raises(EnvironmentFailure, match="may write there"), (root / "lock").lease("me"):
        pass


def test_one_forbidden_object_is_its_own_fault_but_a_forbidden_bucket_is_not(store):
    file = store.root / "private.jpg"
    file.write_bytes(b"x")
    before = file.info()
    store.rule = lambda r, forward: Answer(403) if r.names("private.jpg") else forward(r)
    with pytest.raises(PermissionError):
        file.read_bytes()
    assert file.info() == before
    store.rule = lambda *_: Answer(403)
    assert all("must allow listing" in message for message in failures(file))


def test_a_dead_server_is_waited_for_once(store, monkeypatch):
    monkeypatch.setattr(bucket, "RETRIES", 2)
    store.rule = lambda *_: Answer(500)
    messages = failures(store.root / "a.jpg")
    assert all("keeps failing" in message for message in messages)
    assert len([r for r in store.requests if not r.path.endswith("/b/data")]) == len(messages) + 2
    for name, value in store.server.environment(*free_ports(1)).items():
        monkeypatch.setenv(name, value)
    assert all("keeps failing" in message for message in failures(store.root / "a.jpg"))


@pytest.mark.parametrize("fault", ["busy", "hang-up", "cut"])
def test_passing_faults_are_retried(store, fault):
    turn = itertools.count()

    def every_other(request, forward):
        if request.path.endswith("/b/data") or next(turn) % 2:
            return forward(request)
        if fault == "cut" and (answer := forward(request)).body:
            answer.cut = True
            return answer
        return Answer(503) if fault == "busy" else None

    store.rule = every_other
    file, data = store.root / "file", NOISE[:300_000]
    file.write_bytes(data)
    file.copy_to(store.root / "copy")
    with (store.root / "copy").open() as opened:
        assert opened.read() == file.read_bytes() == data
    assert len(list(store.root.walk())) == 2


def test_a_create_whose_answer_is_lost_knows_its_own_write(store):
    lost = []

    def lose_one_answer(request, forward):
        answer = forward(request)
        if request.writes and not lost:
            lost.append(answer)
            return None
        return answer

    store.rule = lose_one_answer
    (store.root / "claim").create(b"mine")
    assert [answer.status for answer in lost] == [200]
    assert (store.root / "claim").read_bytes() == b"mine"


def test_of_many_creates_at_once_one_wins(store):
    together = threading.Barrier(3)

    def all_have_looked(request, forward):
        if request.writes:
            together.wait(60)
        return forward(request)

    def create(number):
        try:
            (store.root / "claim").create(b"%d" % number)
        except FileExistsError:
            return None
        return b"%d" % number

    store.rule = all_have_looked
    with ThreadPoolExecutor(3) as pool:
        winners = list(filter(None, pool.map(create, range(3))))
    assert winners == [(store.root / "claim").read_bytes()]


def test_reads_overlap(store):
    (store.root / "a.jpg").write_bytes(b"x")
    together = threading.Barrier(32)

    def only_when_all_have_asked(request, forward):
        if request.names("a.jpg"):
            together.wait(60)
        return forward(request)

    store.rule = only_when_all_have_asked
    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(lambda _: (store.root / "a.jpg").read_bytes(), range(32))) == {b"x"}


def test_what_reading_and_copying_cost(store):
    def spans():
        asked = [r.headers["Range"][6:].split("-") for r in store.requests if "Range" in r.headers]
        store.requests.clear()
        return [int(last) - int(first) + 1 for first, last in asked]

    file = store.root / "shard"
    file.write_bytes(NOISE)
    with file.open() as opened:
        assert b"".join(iter(lambda: opened.read(20_000), b"")) == NOISE
    sequential = spans()
    assert sum(sequential) == len(NOISE) and len(sequential) <= 6
    with file.open() as opened:
        opened.seek(5_000_000)
        assert opened.read(30_000) == NOISE[5_000_000:5_030_000]
    assert spans() == [65_536]
    file.copy_to(store.root / "copy")
    assert sum(len(request.body) for request in store.requests) < 1000
    assert spans() == []
    assert (store.root / "copy").read_bytes() == NOISE


def test_an_object_replaced_while_open_is_an_error_not_a_mixture(store):
    file = store.root / "file"
    file.write_bytes(NOISE[:500_000])
    with file.open() as opened:
        opened.read(10)
        file.write_bytes(NOISE[-500_000:])
        with pytest.raises(OSError, match="changed while"):
            opened.read()


def test_very_large_s3_objects_go_in_parts(connect, monkeypatch):
    monkeypatch.setattr("shardmill.storage.s3.MULTIPART_BYTES", 1000)
    store = connect("s3")
    (store.root / "big").write_bytes(NOISE)
    (store.root / "big").copy_to(store.root / "copy")
    assert len([request for request in store.requests if "partNumber" in request.query]) == 4
    assert dict(store.root.walk())["copy"] == (store.root / "copy").info()
    assert (store.root / "copy").read_bytes() == NOISE


def test_folder_markers_and_nameless_folders_are_not_listed(connect, caplog):
    store = connect("gs")
    (store.root / "cats/a.jpg").write_bytes(b"x")
    prefix = store.root.name

    def with_odd_keys(request, forward):
        answer = forward(request)
        listing = json.loads(answer.body)
        listing["items"].append({"name": f"{prefix}/", "size": "0", "generation": "1"})
        listing["prefixes"] += [f"{prefix}//", f"{prefix}/./"]
        return Answer(200, json.dumps(listing).encode())

    store.rule = with_odd_keys
    assert [child.name for child in store.root.children()] == ["cats"]
    assert [name for name, _ in store.root.walk()] == ["cats/a.jpg"]
    assert caplog.text.count("Skipping") == 2


def test_gcs_objects_stored_with_gzip_encoding_are_unpacked(connect):
    store = connect("gs")
    text = b"path,label\n" * 1000
    file = store.root / "list.csv"
    file.write_bytes(gzip.compress(text))

    def encoded(request, forward):
        answer = forward(request)
        if "/download/" in request.path:
            answer.headers["Content-Encoding"] = "gzip"
        elif request.names("list.csv"):
            answer.body = json.dumps(json.loads(answer.body) | {"contentEncoding": "gzip"}).encode()
        return answer

    store.rule = encoded
    with file.open() as opened:
        assert opened.read() == file.read_bytes() == text
    with pytest.raises(OSError) as raised:
        file.read_bytes(limit=len(text) - 1)
    assert raised.value.errno == errno.EFBIG


def test_a_gcs_download_damaged_on_the_way_is_fetched_again(connect):
    store = connect("gs")
    (store.root / "a.jpg").write_bytes(b"right")
    bodies = iter([b"wrong", b"right"])

    def damage(request, forward):
        answer = forward(request)
        if request.names("a.jpg"):
            answer.body = next(bodies)
        return answer

    store.rule = damage
    assert (store.root / "a.jpg").read_bytes() == b"right"


def test_a_killed_writers_local_file_goes_with_the_next_transfer(store, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    script = f"""
import os, sys
from shardmill.storage import locate
with locate("{store.root}/shard").writing() as path:
    open(path, "w").close()
    assert not {{"apache_beam", "tensorflow"}} & set(sys.modules)
    os.kill(os.getpid(), 9)
"""
    with (store.root / "alive").writing() as alive:
        Path(alive).write_bytes(b"kept")
        assert subprocess.run([sys.executable, "-c", script]).returncode == -9
        assert len(os.listdir(tmp_path)) == 2
    (store.root / "next").write_bytes(b"")
    assert os.listdir(tmp_path) == []
    assert {name: info.size for name, info in store.root.walk()} == {"alive": 4, "next": 0}
