import errno
import os

from shardmill.storage import locate


def test_a_walk_names_the_folder_that_it_cannot_list(tmp_path, monkeypatch, caplog):
    for folder in ("open", "closed"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    scandir = os.scandir

    def refusing(path):
        if path.endswith("closed"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert [name for name, _ in locate(tmp_path).walk()] == ["open/file"]
        assert not [*locate(tmp_path / "absent").walk(), *locate(tmp_path / "open/file").walk()]
    assert caplog.messages == [f"Skipping {tmp_path}/closed: Permission denied."]
