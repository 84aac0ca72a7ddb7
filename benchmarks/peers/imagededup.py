"""The pairs between `test/` and `train/` that a hash of imagededup finds, with its defaults."""

import json
import sys

from imagededup import methods
from imagededup.handlers.search.retrieval import HashEval

_DISTANCE = 10  # the default of find_duplicates, which would compare within each split too


def main(source: str, method: str) -> None:
    hasher = getattr(methods, method)(verbose=False)
    hashes = hasher.encode_images(source, recursive=True)
    train, test = ({k: v for k, v in hashes.items() if k.startswith(s)} for s in ("train", "test"))
    search = HashEval(train, test, hasher.hamming_distance, False, _DISTANCE, "brute_force_cython")
    found = search.retrieve_results()
    print(json.dumps({"groups": [[one, other] for one in found for other in found[one]]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
