import os
from contextlib import closing

import pytest

from shardmill.options import SourceOptions
from shardmill.sources import open_source
from shardmill.sources.paths.fingerprints import Fingerprints
from shardmill.storage import locate
from shardmill.storage.objects import ObjectLocation
from tests.cluster.servers import GcsEmulator
from tests.sources.reading import Distant, read_items

pytestmark = pytest.mark.cluster

NAMES = [f"cat/{n}.jpg" for n in range(260)] + ["dog/é.png"]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with (
        GcsEmulator(tmp_path_factory.mktemp("gcs")) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("GOOGLE_")]:
            patch.delenv(name)
        for name, value in server.environment(server.port).items():
            patch.setenv(name, value)
        root = locate("gs://data/pets")
        for name in NAMES:
            (root / "images" / name).write_bytes(b"x")
        (root / "paths.csv").write_bytes("".join(f"images/{name},a\n" for name in NAMES).encode())
        ids = "".join(f"{name[4:-4]},a\n" for name in NAMES)
        (root / "ids.csv").write_bytes(f"id,label\n{ids}".encode())
        yield root


@pytest.mark.parametrize("source", ["images", "paths.csv", "ids.csv", "p*.csv"])
def test_a_store_is_listed_and_not_asked_for_each_row(read, bucket, source, monkeypatch):
    asked, info = [], ObjectLocation.info
    monkeypatch.setattr(ObjectLocation, "info", lambda self: asked.append(self) or info(self))
    found = read(f"{bucket}/{source}")
    assert sorted(found.images) == sorted(f"{bucket}/images/{name}" for name in NAMES)
    with closing(Fingerprints(len(found.rows))) as fingerprints:
        infos = [fingerprints.info(row.image, row.fingerprint) for row in found.rows]
    assert len(asked) < 30
    assert infos[-2] == locate(found.images[-2]).info()


@pytest.mark.parametrize("source", ["images", "paths.csv", "ids.csv"])
def test_workers_read_an_object_store(read, bucket, source):
    workers = Distant(count=2, fewest_rows=50)
    rows = read_items(open_source(f"{bucket}/{source}", SourceOptions()), workers)
    whole = read(f"{bucket}/{source}").rows
    assert [(r.id, r.row, r.image) for r in rows] == [(r.id, r.row, r.image) for r in whole]
