"""What --keep does with a version that is no longer Shardmill's to remove."""

import shardmill
from shardmill.storage import locate
from tests.cluster.builds import files_in, upload


def test_a_version_that_was_moved_and_linked_back_is_left(photos, tmp_path):
    source, output, archive = tmp_path / "photos", tmp_path / "out", tmp_path / "archive"
    upload(photos, locate(source), every=100)
    shardmill.build(source, output, size=16, quiet=True)
    (output / "v0001").rename(archive)
    (output / "v0001").symlink_to(archive)
    before = files_in(archive)
    result = shardmill.build(source, output, size=24, keep=1, quiet=True)
    assert any("is a link" in warning for warning in result.warnings)
    assert files_in(archive) == before
    assert shardmill.build(source, output, size=24, quiet=True).status == "unchanged"
