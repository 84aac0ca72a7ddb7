"""`rollback` and `history`."""

import json
import shutil
from pathlib import Path

import pytest

import shardmill
from shardmill import DataError, EnvironmentFailure, UsageError
from shardmill.cli.main import main
from shardmill.storage import locate
from shardmill.versions.output import Output
from tests.support import build, class_folders, leftovers, metadata, records
from tests.versions.traces import files_of

OPTIONS = {"split": "train=0.5,test=0.5", "stratify": True, "size": 16}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("rollback")
    build(class_folders(root / "in", each=5), root / "out", **OPTIONS)
    class_folders(root / "in", each=5, classes=["fox"])
    build(root / "in", root / "out", compression="gzip", **OPTIONS)
    return root


@pytest.fixture
def output(built, tmp_path):
    return Path(shutil.copytree(built / "out", tmp_path / "out", symlinks=True))


def test_it_publishes_the_same_bytes_once(output, capsys):
    assert main(["rollback", str(output), "v0001", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["version"], result["changes"]["removed"]) == ("ok", "v0003", 5)
    old, new = files_of(output / "v0001"), files_of(output / "latest/")
    differing = {name for name in old | new if old.get(name) != new.get(name)}
    assert differing == {"dataset.json", "dataset_info.json", "report.html"}
    assert (shardmill.validate(output).records, leftovers(output)) == (10, [])
    for again in (1, "3", output / "v0001"):
        assert shardmill.rollback(output, again).status == "unchanged"


def test_later_classes_and_rows_keep_their_ids_and_splits(built, output, tmp_path):
    shardmill.rollback(output, 1)
    tested = set(records(output / "v0002", "test"))
    shutil.rmtree(output / "v0002")
    source = class_folders(tmp_path / "in", each=5)
    assert build(source, output, **OPTIONS).status == "unchanged"
    class_folders(source, each=1, classes=["ant"])
    result = build(source, output, **OPTIONS)
    assert (result.decoded, metadata(result.path)["classes"]) == (1, ["cat", "dog", "fox", "ant"])
    class_folders(source, each=9, classes=["fox"])
    now = records(build(source, output, **OPTIONS).path, "test")
    assert {id for id in now if id.startswith("fox") and id < "fox/005"} == {
        id for id in tested if id.startswith("fox")
    }


def test_damage_is_never_published(output):
    shutil.rmtree(output / "v0001" / "index")
    assert "made again" in shardmill.rollback(output, 1).warnings[0]
    assert shardmill.validate(output).ok
    assert shardmill.diff(output / "v0002", output).ids["edited"] == []
    shard = next((output / "v0002").glob("train-*"))
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    with pytest.raises(DataError, match=f"{shard} is missing or damaged. Nothing was published"):
        shardmill.rollback(output, 2)
    assert ([v.version for v in shardmill.history(output)][-1], leftovers(output)) == ("v0003", [])


@pytest.mark.parametrize(
    ("path", "version", "message"),
    [
        ("", "v0009", "has no version v0009. It has v0002, v0001"),
        ("", "latest", "is no version"),
        ("", "../other/v0001", "is no version"),
        ("v0002", 1, "is one version. Give the folder above"),
        ("absent", 1, "There is no dataset"),
    ],
)
def test_what_is_refused(output, path, version, message):
    with pytest.raises(UsageError, match=message):
        shardmill.rollback(output / path, version)
    assert not (output / "absent").exists()


def test_each_command_takes_the_lock(output):
    with Output(locate(output)).locked():
        with pytest.raises(EnvironmentFailure, match="holds the lock"):
            shardmill.rollback(output, 1)
        with pytest.raises(EnvironmentFailure, match="holds the lock"):
            shardmill.purge(output, ids=["cat/000.jpg"], yes=True)
        with pytest.raises(EnvironmentFailure, match="--no-lock"):
            shardmill.history(output)
        assert len(shardmill.history(output, lock=False)) == 2


def test_history_tells_what_changed(output, capsys):
    shardmill.rollback(output, 1)
    assert main(["history", str(output)]) == 0
    _, first, second, third = capsys.readouterr().out.splitlines()
    assert first.startswith(f"v0001    {metadata(output / 'v0001')['created'][:10]} ")
    assert second.endswith("5 added; new classes: fox; --compression none -> gzip")
    assert third.endswith("rollback to v0001; 5 removed; --compression gzip -> none")
    (output / "v0001" / "dataset.json").write_text("{")
    assert main(["history", str(output), "--json"]) == 0
    first, second, third = json.loads(capsys.readouterr().out)["versions"]
    assert "is damaged" in first["error"]
    assert (second["written"], second["classes"], third["restored_from"]) == (15, 3, "v0001")
    assert third["options_changed"] == {"compression": {"old": "gzip", "new": "none"}}
