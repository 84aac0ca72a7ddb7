"""The requests that it takes to learn the fingerprints of objects."""

from contextlib import closing

import pytest

from shardmill.model.rejections import Rejected
from shardmill.sources.paths.fingerprints import Fingerprints
from shardmill.storage import Child, FileInfo
from shardmill.storage.objects import ObjectLocation


@pytest.fixture
def requests(monkeypatch):
    """In this object store, the folder `N` holds the files 0 to N - 1, each of that size."""
    made = []

    def children(folder):
        for number in range(int(folder.name)):
            made.extend(["list"] * (number % 1000 == 0))
            yield Child(str(number), False, FileInfo(number, "tag"))

    def info(file):
        made.append("ask")
        return FileInfo(int(file.name), "tag") if int(file.name) < int(file.parent.name) else None

    monkeypatch.setattr(ObjectLocation, "children", children)
    monkeypatch.setattr(ObjectLocation, "info", info)
    return made


@pytest.mark.parametrize(
    ("files", "wanted", "lists", "asks"),
    [
        (500, range(0, 500, 5), 1, 0),
        (5500, [5400, 3, 2000], 6, 0),
        (10**9, range(20), 1, 0),
        (10**9, range(0, 10**9, 10**8), 8, 9),
    ],
)
def test_listing_stops_when_asking_would_have_been_cheaper(requests, files, wanted, lists, asks):
    with closing(Fingerprints(len(wanted))) as fingerprints:
        assert [fingerprints.info(f"s3://data/{files}/{n}").size for n in wanted] == list(wanted)
        assert (requests.count("list"), requests.count("ask")) == (lists, asks)
        with pytest.raises(Rejected, match="there is no file"):
            fingerprints.info(f"s3://data/{files}/{files}")


@pytest.mark.parametrize(("folders", "walked"), [(20, []), (40, ["train", "val"])])
def test_only_a_folder_with_many_named_subfolders_is_listed_whole(
    requests, monkeypatch, folders, walked
):
    def walk(folder):
        requests.append(folder.name)
        return ((f"{n}/0", FileInfo(0, "tag")) for n in range(1, folders + 1))

    monkeypatch.setattr(ObjectLocation, "walk", walk)
    with closing(Fingerprints(2 * folders)) as fingerprints:
        for split in ("train", "val"):
            for number in range(1, folders + 1):
                assert fingerprints.info(f"s3://data/{split}/{number}/0").size == 0
    assert [request for request in requests if request != "list"] == walked
