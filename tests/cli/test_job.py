"""Paths in a job file."""

import pytest

from shardmill.cli.job import read_job


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"bad.txt"', "jobs/bad.txt"),
        ('["a.txt", "/b.txt", "s3://data/c.txt"]', ["jobs/a.txt", "/b.txt", "s3://data/c.txt"]),
    ],
)
def test_each_of_several_paths_starts_at_the_file(tmp_path, monkeypatch, written, meant):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/night.toml").write_text(f'exclude = {written}\nlabels = ["cat", "dog"]')
    assert read_job("jobs/night.toml") == {"exclude": meant, "labels": ["cat", "dog"]}
