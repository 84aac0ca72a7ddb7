"""The time and memory that `shardmill.data_source` takes for a dataset of very many records.

    python -m benchmarks.opening [--records 10000000] [--shards 2000]

One small shard and its index are built, and linked under every shard's name. So the metadata and
the offsets have their real size, and the disk holds one shard. It is measured in a new process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import shardmill
from shardmill.versions import layout

_MEASURED = """
import pickle, sys, time
import psutil

def step(title, started=[time.perf_counter()]):
    seconds, memory = time.perf_counter() - started[0], psutil.Process().memory_info().rss
    print(f"| {title} | {seconds:.2f} | {memory / 1e6:.0f} |")
    started[0] = time.perf_counter()

from shardmill import data_source
step("Importing")
source = data_source(sys.argv[1])
step(f"Opening {len(source):,} records, which pickle to {len(pickle.dumps(source)) / 1e6:.1f} MB")
source[len(source) // 2]
step("The first record")
for position in range(0, len(source), int(sys.argv[2])):
    source[position]
step("A record of every shard")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--shards", type=int, default=2000)
    arguments = parser.parse_args()
    each = arguments.records // arguments.shards
    rows = [{"id": f"item-{n:09d}", "label": f"class {n % 1000}"} for n in range(each)]
    with tempfile.TemporaryDirectory() as output:
        options = {"no_image": True, "id_column": "id", "shards": 1, "quiet": True}
        version = Path(shardmill.build(rows, output, **options).path)
        metadata = json.loads((version / layout.METADATA).read_text())
        (shard,) = metadata["shards"]
        names = [
            layout.shard_name("train", n, arguments.shards, "none") for n in range(arguments.shards)
        ]
        for name in set(names) - {shard["name"]}:
            os.link(version / shard["name"], version / name)
            os.link(version / layout.index_name(shard["name"]), version / layout.index_name(name))
        metadata["shards"] = [shard | {"name": name} for name in names]
        (version / layout.METADATA).write_text(json.dumps(metadata, indent=1))
        print("| Step | Seconds | Memory after it (MB) |\n|---|--:|--:|", flush=True)
        subprocess.run([sys.executable, "-c", _MEASURED, version, str(each)], check=True)


if __name__ == "__main__":
    main()
