"""`history`, `rollback` and `purge` in an object store."""

import pytest

import shardmill
from tests.cluster.builds import leftovers
from tests.support import build, class_folders
from tests.versions.traces import files_of, traces

pytestmark = pytest.mark.cluster


def test_a_dataset_is_rolled_back_and_purged(store, tmp_path):
    output, gone = store.root / "out", ["cat/001.jpg"]
    build(class_folders(tmp_path, each=4), output.path, shards=2)
    build(class_folders(tmp_path, each=2, classes=["fox"]), output.path, compression="gzip")
    assert shardmill.rollback(output.path, 1, quiet=True).version == "v0003"
    old, new = files_of(output / "v0001"), files_of(output / "v0003")
    differing = {name for name in old | new if old.get(name) != new.get(name)}
    assert differing == {"dataset.json", "dataset_info.json", "report.html"}

    (output / "v0002").delete_tree()
    assert shardmill.purge(output.path, where="id == 'cat/001.jpg'", yes=True).rows == 1
    assert (traces(output, gone), leftovers(output)) == ([], [])
    assert [shardmill.validate(v.path).records for v in shardmill.history(output.path)] == [7, 7]

    (output / "v0003").delete_tree()
    result = build(class_folders(tmp_path, each=1, classes=["ant"]), output.path)
    assert (result.version, result.written, traces(output, gone)) == ("v0004", 10, [])
    assert shardmill.open(output.path).classes == ["cat", "dog", "fox", "ant"]
