"""How closely the saved graph's pixels agree with those that a build stores.

    python -m benchmarks.serving PHOTOS [--size 224] [--fit crop] [--encoding jpeg]

PHOTOS is a folder of images. It is built with `--transform`, and each source file is then given to
the graph's `prepare_images`. Differences are in levels of 255.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import shardmill
from shardmill.processes.tensorflow_import import import_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--size", default="224")
    parser.add_argument("--fit", default="crop")
    parser.add_argument("--encoding", default="jpeg")
    options = vars(parser.parse_args())
    photos = options.pop("photos")
    with tempfile.TemporaryDirectory() as output:
        built = shardmill.build(photos, output, transform=True, quiet=True, **options)
        graph = import_tensorflow().saved_model.load(f"{built.path}/transform/transform_fn")
        means = {}
        for record in shardmill.open(output):
            served = graph.prepare_images([(photos / record.filename).read_bytes()]).numpy()[0]
            means[record.id] = np.abs(served.astype(int) - record.pixels).mean()
    median, high = np.percentile(list(means.values()), [50, 99])
    worst = max(means, key=means.get)
    print(f"Mean difference within an image, over {len(means):,} images:")
    print(f"median {median:.2f}, 99th percentile {high:.2f}, most {means[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
