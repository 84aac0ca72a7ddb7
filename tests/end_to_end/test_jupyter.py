"""Building and loading in a real Jupyter kernel."""

import pytest

from tests.jupyter import kernel
from tests.support import build, class_folders, shard_bytes


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_build_and_load_in_a_notebook(tmp_path):
    source = class_folders(tmp_path / "source")
    with kernel(tmp_path) as execute:
        printed = execute("""
            import shardmill
            result = shardmill.build("source", "out", size=32, shards=2)
            batches = shardmill.load("out", "train", batch_size=20, as_supervised=True)
            images, labels = next(iter(batches))
            print(result.written, images.shape, int(sum(labels)))
        """)
        assert "Writing: 20 of 20" in printed
        assert printed.endswith("20 (20, 32, 32, 3) 10\n")
        # Rows that cannot leave the kernel, a user's error from a DoFn, and Beam's own sink.
        printed = execute("""
            rows = ({"id": str(n), "image": b"junk", "label": "a"} for n in range(3000))
            try:
                shardmill.build(rows, "junk", id_column="id", quiet=True)
            except shardmill.DataError as error:
                print(str(error)[:13])
            print(shardmill.build("source", "runner", sharding="runner", quiet=True).written)
        """)
        assert printed == "Stopped early\n20\n"
    expected = build(source, tmp_path / "script", size=32, shards=2)
    assert shard_bytes(tmp_path / "out" / "v0001") == shard_bytes(expected.path)
