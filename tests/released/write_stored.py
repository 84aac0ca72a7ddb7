"""Writes the archives in `stored/` with the release: `python -m tests.released.write_stored`.

Each holds `source/`, with the times that its fingerprints are made of, and `dataset/`. Write them
again only when the pinned imaging libraries change, since only the same give the same bytes.
"""

import tarfile
import tempfile
from pathlib import Path

from tests.released.cases import STORED
from tests.released.sources import fix_times
from tests.released.trees import RELEASE, build_with, released_tree

FOLDER = Path(__file__).parent / "stored" / RELEASE


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        release = released_tree(Path(scratch))
        for name, (count, build) in STORED.items():
            folder = Path(scratch, name)
            source = build.source(folder / "source", count)
            fix_times(folder / "source")
            result = build_with(release, folder, source, build.options)
            assert result["status"] == "ok", result
            (folder / "dataset" / ".shardmill" / "lock").write_text("")  # it names the machine
            with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(folder, ".")
            print(name, {key: result[key] for key in ("written", "rejections", "splits")})


if __name__ == "__main__":
    main()
