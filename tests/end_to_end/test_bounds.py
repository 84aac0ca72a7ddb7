"""Each input of `bounds.py` ends in a result or a refusal, under a cap on memory and on time."""

import resource
import sys
from functools import partial
from pathlib import Path

import pytest

import shardmill
from shardmill.options.declare import LARGEST
from tests.end_to_end import bounds
from tests.support import build, class_folders, run

pytestmark = pytest.mark.slow

# The exit code, and what the messages or the rejections say.
OUTCOMES = {
    bounds.shared_parquet_string: (2, "expand to over 100 times"),
    bounds.new_key_on_each_line: (2, "over 10,000 different keys"),
    bounds.shared_parquet_string_as_a_dictionary: (2, "expand to over 100 times"),
    bounds.long_parquet_list: (2, "over 50,000,000 values"),
    bounds.long_idx: (2, "more bytes, where its header gives 1,584"),
    bounds.rare_keys: (2, "over 2,000 different keys"),
    bounds.long_yaml_list: (2, "120,000 items"),
    bounds.thin_png: (0, "a side has 120,000,000 pixels"),
    bounds.padded_class_id: (2, "numbers below 100,000"),
    bounds.long_yaml_path: (2, "at most 4,096 characters"),
    bounds.aliased_yaml_path: (2, "aliases expand to over"),
    bounds.aliased_yaml_path_within_the_limit: (0, "Warning: 'a/a/"),
    bounds.yaml_escape: (2, "names no character"),
    bounds.many_yolo_boxes: (0, "500,000 lines; the limit is 100,000"),
    bounds.nested_xml: (0, "over 2,000,000 tags"),
    bounds.coco_images_of_one_id: (1, "and 9,996 more has the same image id"),
    bounds.coco_image_listed_often: (1, "999 repeated_row"),
    bounds.coco_width: (1, "states a side of over 1,000,000"),
    bounds.gzip_record: (1, "over 30,000,000 values"),
    bounds.npz_header: (2, "do not fit in memory"),
    bounds.workers: (2, "--workers cannot be"),
    bounds.max_file_mb: (2, "--max-file-mb cannot be"),
    bounds.decode_timeout: (2, "--decode-timeout cannot be"),
    bounds.max_shrink: (2, "--max-shrink cannot be"),
    bounds.nested_job: (2, "nests its values too deeply"),
    bounds.beam_options: (2, "job.toml: beam_options cannot be [1]"),
    bounds.nul_in_output: (2, "no path has a NUL"),
    bounds.shard_mb: (2, "job.toml: shard_mb cannot be"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("write", OUTCOMES, ids=lambda write: write.__name__)
def test_a_small_input_cannot_take_the_machine(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done, (code, words) = run(*write(), preexec_fn=capped), OUTCOMES[write]
    said = done.stderr + "".join(map(Path.read_text, tmp_path.glob("out/latest/rejects.jsonl")))
    assert (done.returncode, words in said, "Traceback" in said) == (code, True, False), said


@pytest.mark.parametrize("largest", [sys.maxsize, LARGEST])
def test_the_largest_numbers_that_options_take_mean_no_limit(tmp_path, largest):
    names = ["max_pixels", "max_file_mb", "shard_mb", "keep", "max_per_class", "max_rejects"]
    names += ["max_shrink", "max_new_rejects", "max_relabelled"]
    options = dict.fromkeys(names, largest) | {"decode_timeout": 1e9, "workers": 4096}
    photos = class_folders(tmp_path / "photos", 2)
    assert build(photos, tmp_path / "out", **options).written == 4
    (photos / "cat" / "000.jpg").unlink()
    assert build(photos, tmp_path / "out", **options).written == 3


@pytest.mark.parametrize("path", ["a\0", "/a\ud800"])
def test_a_path_that_cannot_be_is_wrong_usage(path, tmp_path):
    calls = [shardmill.validate, shardmill.history, shardmill.inspect, shardmill.data_source]
    calls += [partial(build, output=tmp_path / "out"), partial(build, tmp_path)]
    for call in [*calls, lambda path: build(tmp_path, tmp_path / "out", exclude=path)]:
        with pytest.raises(shardmill.UsageError):
            call(path)
