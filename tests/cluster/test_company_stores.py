"""Object stores as companies set them up: narrow rights, quotas, short-lived keys, slow lines."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import google_crc32c
import pytest

import shardmill
from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.storage import bucket, client, connections, locate, pace, retry
from tests.cluster.builds import upload
from tests.cluster.proxy import Answer, Proxy
from tests.cluster.servers import ACCESS_KEY, SECRET_KEY

pytestmark = pytest.mark.cluster


def limit_to(store, *folders):
    """Refuses every key and listing outside the folders. As on S3, an absent key is refused too."""
    allowed = tuple(folder.path.partition("://data/")[2] + "/" for folder in folders)

    def rule(request, forward):
        if "prefix" in request.query or request.path.endswith(("/data", "/o")):
            if request.method == "GET" and not request.query.get("prefix", "").startswith(allowed):
                return Answer(403)
        elif not any(map(request.names, allowed)):
            return Answer(403)
        answer = forward(request)
        return Answer(403) if answer.status == 404 and request.method != "DELETE" else answer

    store.rule = rule
    connections._forget()  # as a new process has seen no request succeed


def test_credentials_for_one_folder(store):
    folder = store.root / "team/photos"
    for file in (folder / "a.jpg", store.root / "other/b.jpg"):
        file.write_bytes(b"x")
    limit_to(store, folder)
    assert (folder.is_file(), folder.is_dir()) == (False, True)
    assert (folder.parent.is_dir(), (store.root / "other/b.jpg").is_file()) == (False, False)
    with pytest.raises(FileNotFoundError):
        (folder / "absent.jpg").read_bytes()
    with pytest.raises(PermissionError, match="do not allow listing"):
        list(folder.parent.children())
    with pytest.raises(EnvironmentFailure, match=r"other/b\.jpg"):  # never a bad image
        (store.root / "other/b.jpg").read_bytes()


def test_a_build_with_credentials_for_its_two_folders(store, photos):
    source, output = store.root / "team/photos", store.root / "team/dataset"
    names = upload(photos, source / "images", every=60)
    # Bare names, which are looked for in the manifest's parents too.
    rows = "".join(f"{name},{name.partition('/')[0]}\n" for name in names)
    (source / "lists/all.csv").write_bytes(f"path,label\n{rows}".encode())
    (source / "lists/up.csv").write_bytes(b"path,label\nnowhere/at/all.jpg,cat\n")
    limit_to(store, source, output)
    for given in (source / "images", source / "lists/all.csv"):
        assert shardmill.build(given.path, output.path, size=16, quiet=True).written == len(names)
    assert len(shardmill.open(output.path)) == len(names)
    with pytest.raises(shardmill.ShardmillError, match=r"all\.jpg"):
        shardmill.build((source / "lists/up.csv").path, output.path, quiet=True)


@pytest.fixture
def clock(monkeypatch):
    """Makes the waits for throttling pass at once, and counts them."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(pace, "time", clock)
    return clock


@pytest.mark.parametrize("status", [429, 503])
def test_throttling_is_waited_out_for_two_minutes(store, clock, caplog, status):
    file = store.root / "a.jpg"
    store.rule = lambda request, forward: Answer(status) if clock.now < 119 else forward(request)
    file.write_bytes(b"x")
    assert file.read_bytes() == b"x"
    assert len(store.requests) < 30
    assert caplog.text.count("is throttling") == 1
    store.rule, began = lambda *_: Answer(status), clock.now
    for _ in range(3):  # of which only the first waits
        with pytest.raises(EnvironmentFailure, match="too busy"):
            file.read_bytes()
    assert 120 <= clock.now - began < 140


def test_requests_slow_down_to_a_quota_and_speed_up_again(clock):
    refusals, last, quota = [], [-1.0], 0.05

    def request():
        if clock.now - last[0] < quota:
            refusals.append(clock.now)
            raise ConnectionError
        last[0] = clock.now

    paced = pace.Pace("s3://data")
    for _ in range(1000):
        paced.run(request, lambda error: True)
    assert len(refusals) < 100
    assert clock.now < 2 * 1000 * quota
    quota, began = 0, clock.now
    for _ in range(1000):
        paced.run(request, lambda error: True)
    assert clock.now - began < 3


def test_a_slow_line_is_no_timeout(connect, monkeypatch):
    """The upload takes longer than any timeout, but never pauses for as long."""
    monkeypatch.setattr(client, "SILENCE_SECONDS", 4)
    monkeypatch.setattr(bucket, "RETRIES", 1)
    store, data = connect("gs"), bytes(30_000_000)
    store.bytes_a_second = 4_000_000
    stored = {"crc32c": base64.b64encode(google_crc32c.Checksum(data).digest()).decode()}
    session = {"Location": f"http://127.0.0.1:{store.port}/session"}
    store.rule = lambda *_: Answer(200, json.dumps(stored).encode(), session)
    (store.root / "shard").write_bytes(data)
    assert [request.body for request in store.requests if request.path == "/session"] == [data]


@pytest.fixture
def issuer(store, monkeypatch):
    """A service that hands out credentials which expire at once. Its `faults` come first."""
    soon = (datetime.now(UTC) + timedelta(minutes=30)).isoformat()
    keys = {
        "AccessKeyId": ACCESS_KEY,
        "SecretAccessKey": SECRET_KEY,
        "Token": "",
        "Expiration": soon,
    }
    granted = Answer(200, json.dumps(keys | {"access_token": "dummy", "expires_in": 1}).encode())
    with Proxy(store.server) as issuer:
        issuer.faults, url = [], f"http://127.0.0.1:{issuer.port}/token"
        issuer.rule = lambda *_: issuer.faults.pop() if issuer.faults else granted
        if store.server.scheme == "s3":
            monkeypatch.delenv("AWS_ACCESS_KEY_ID")
            monkeypatch.setattr("shardmill.storage.s3._SECONDS_TO_SPARE", 3600)
            monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
            monkeypatch.setattr("botocore.utils.ContainerMetadataFetcher.RETRY_ATTEMPTS", 1)
            monkeypatch.setattr("botocore.utils.ContainerMetadataFetcher.SLEEP_TIME", 0)
        else:
            from google.oauth2.credentials import Credentials

            user = Credentials(None, "dummy", token_uri=url, client_id="a", client_secret="b")
            monkeypatch.setattr("google.auth.default", lambda **_: (user, None))
            monkeypatch.setenv("API_ENDPOINT_OVERRIDE", os.environ["STORAGE_EMULATOR_HOST"])
            monkeypatch.delenv("STORAGE_EMULATOR_HOST")
        yield issuer


def test_a_failed_renewal_of_credentials_is_tried_again(store, issuer, monkeypatch):
    file = store.root / "a.jpg"
    for use in (lambda: file.write_bytes(b"x"), file.read_bytes):  # the first keys, and later ones
        issuer.faults = [Answer(502, b"<h1>Bad Gateway</h1>"), None]
        use()
        assert issuer.faults == []
    monkeypatch.setattr(retry, "PATIENCE", 0)
    issuer.rule = lambda *_: Answer(502, b"<h1>Bad Gateway</h1>")
    with pytest.raises(EnvironmentFailure, match="hands out the credentials") as raised:
        file.read_bytes()
    assert "Check" not in str(raised.value)
    if store.server.scheme == "gs":
        issuer.rule = lambda *_: Answer(400, b'{"error": "invalid_grant"}')
        with pytest.raises(EnvironmentFailure, match=r"invalid_grant.*gcloud auth"):
            file.read_bytes()


def test_a_public_s3_bucket_needs_no_account(connect, monkeypatch):
    store = connect("s3")
    store.server.client().create_bucket(Bucket="public")
    public = locate("s3://public/a.jpg")
    public.write_bytes(b"x")

    def signed(use):
        store.requests.clear()
        use()
        return {"Authorization" in request.headers for request in store.requests}

    monkeypatch.setenv("SHARDMILL_ANONYMOUS", "gs://data, s3://public/")
    assert signed(public.read_bytes) == {False}
    assert signed(lambda: (store.root / "private").write_bytes(b"x")) == {True}
    for name in ("SHARDMILL_ANONYMOUS", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert [name for name, _ in public.parent.walk()] == ["a.jpg"]
    assert public.read_bytes() == b"x"
    with pytest.raises(EnvironmentFailure, match=r"without credentials.*AWS_PROFILE"):
        (store.root / "private").read_bytes()


def test_a_public_gcs_bucket_needs_no_account(connect, monkeypatch):
    store = connect("gs")
    (store.root / "a.jpg").write_bytes(b"x")
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", os.environ["STORAGE_EMULATOR_HOST"])
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")  # with which the client looks for no account
    assert (store.root / "a.jpg").read_bytes() == b"x"


def test_a_requester_pays_only_after_agreeing(store, monkeypatch):
    def demand_payment(request, forward):
        pays = request.headers.get("x-amz-request-payer") or request.query.get("userProject")
        return forward(request) if pays in ("requester", "my-project") else Answer(403)

    store.rule, file = demand_payment, store.root / "a.jpg"
    setting = {"s3": "s3://data", "gs": "gs://data=PROJECT"}[store.server.scheme]
    monkeypatch.setenv("SHARDMILL_REQUESTER_PAYS", "s3://another,gs://another=my-project")
    with pytest.raises(EnvironmentFailure, match=f"pay with SHARDMILL_REQUESTER_PAYS={setting}"):
        file.read_bytes()
    monkeypatch.setenv("SHARDMILL_REQUESTER_PAYS", setting.replace("PROJECT", "my-project"))
    with (store.root / "lock").lease("me"):
        file.write_bytes(b"x")
        file.copy_to(store.root / "copy")
    with (store.root / "copy").open() as copy:
        assert copy.read() == b"x"
    store.root.delete_tree()
    assert list(store.root.walk()) == []
    for wrong in ("yes", "gs://data", "s3://data/folder"):
        monkeypatch.setenv("SHARDMILL_REQUESTER_PAYS", wrong)
        with pytest.raises(UsageError, match="gs://BUCKET=PROJECT"):
            file.read_bytes()


def test_a_worker_that_only_saves_the_summary_pays_as_its_driver_agreed(connect, monkeypatch):
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    from shardmill.transforms.collect import Collect

    store = connect("s3")
    store.rule = lambda r, on: on(r) if r.headers.get("x-amz-request-payer") else Answer(403)
    monkeypatch.setenv("SHARDMILL_REQUESTER_PAYS", "s3://data")
    collect = Collect(int, store.root / "summary.json", {})
    monkeypatch.setenv("SHARDMILL_REQUESTER_PAYS", "")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create([3, 4]) | collect
    assert json.loads((store.root / "summary.json").read_bytes())[::2] == [2, 7]


def test_a_role_that_did_not_arrive_is_asked_for_again(connect, monkeypatch):
    store = connect("s3")
    (file := store.root / "a.jpg").write_bytes(b"x")
    keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY, "token": ""}
    answers = [keys | {"role_name": "r", "expiry_time": "2099-01-01T00:00:00Z"}, {}, {}]
    fetch = "botocore.utils.InstanceMetadataFetcher.retrieve_iam_role_credentials"
    monkeypatch.setattr(fetch, lambda _: answers.pop())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert (file.read_bytes(), answers) == (b"x", [])


def test_a_short_manifest_does_not_have_all_beside_it_searched(connect, photos, tmp_path):
    store = connect("s3")
    rows = upload(photos, store.root / "train/2024", every=60)
    (store.root / "list.csv").write_bytes("\n".join(["path", *rows]).encode())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: (store.root / f"logs/{n}/a").write_bytes(b"x"), range(200)))
    store.requests.clear()
    found = shardmill.build((store.root / "list.csv").path, tmp_path, dry_run=True, quiet=True)
    assert (found.rows, found.rejected) == (len(rows), 0)
    assert sum("prefix" in request.query for request in store.requests) < 100


@pytest.mark.parametrize("status", [412, 400])
def test_a_server_that_refuses_quoted_tags(connect, caplog, status):
    store = connect("s3")
    store.rule = lambda r, forward: (
        Answer(status) if '"' in r.headers.get("If-Match", "") else forward(r)
    )
    lock = store.root / "lock"
    for _ in range(2):
        with lock.lease("me") as held, ThreadPoolExecutor(1) as rival:
            held.confirm()
            with pytest.raises(EnvironmentFailure, match="Another build holds"):
                rival.submit(lock.lease("a rival").__enter__).result()
    assert "ignores conditional" not in caplog.text


def test_a_server_that_refuses_every_tag_is_named_before_any_work(connect):
    store = connect("s3")
    store.rule = lambda r, forward: Answer(412) if "If-Match" in r.headers else forward(r)
    for _ in range(2):  # without a lock, and with the one that the first try left
        with pytest.raises(EnvironmentFailure, match="refuses a conditional write"):
            (store.root / "lock").lease("me").__enter__()
