"""What `locate` makes of URLs. None of this touches a server."""

import sys
from pathlib import Path

import pytest

from shardmill.model.errors import UsageError
from shardmill.storage import locate
from shardmill.storage.secrets import without_secrets


def test_urls_have_one_spelling():
    assert locate("S3://bucket/a/./b/../c/").path == "s3://bucket/a/c"
    assert locate("gs://bucket/").path == "gs://bucket"
    assert locate("gs://bucket/a").parent.parent == locate("gs://bucket")
    assert locate("s3://bucket/me@2x:1.png").name == "me@2x:1.png"
    assert locate("photos/http://a.jpg").is_local


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("s3://", "s3://BUCKET/FOLDER"),
        ("s3://a b/c", "s3://BUCKET/FOLDER"),
        ("s3://key:hunter2@bucket/a", "in the environment"),
        ("s3://key:hunter2/more@bucket/a", "in the environment"),
        ("s3a://key:hunter2/more@bucket/a", "Write it as s3://"),
        ("https://example.invalid/a.jpg?token=hunter2", "Mount it"),
        (Path("gs://bucket/a"), "as a string"),
    ],
)
def test_a_url_that_cannot_work_gets_a_remedy_and_is_not_leaked(url, remedy):
    with pytest.raises(UsageError) as raised:
        locate(url)
    assert remedy in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_ordinary_text_is_left_alone():
    text = 'Could not connect to "http://127.0.0.1:9/data/me@2x.png". Is it up?'
    assert without_secrets(text) == text


@pytest.mark.parametrize(("scheme", "extra"), [("s3", "s3"), ("gs", "gcs")])
def test_a_missing_library_names_the_extra(monkeypatch, scheme, extra):
    monkeypatch.setitem(sys.modules, f"shardmill.storage.{extra}", None)
    monkeypatch.setenv("AWS_PROFILE", "so that no earlier client is used")
    with pytest.raises(UsageError, match=rf"\.\[{extra}\]"):
        locate(f"{scheme}://bucket/a").info()
