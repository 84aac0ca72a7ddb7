"""The copies and poor images that CleanVision finds in a folder, with its defaults."""

import json
import os
import sys
from contextlib import redirect_stdout

from cleanvision import Imagelab

_ISSUES = ("blurry", "dark", "light", "low_information", "odd_aspect_ratio")


def main(source: str) -> None:
    with redirect_stdout(sys.stderr):
        lab = Imagelab(data_path=source)
        lab.find_issues(verbose=False)
    sets = [*lab.info["exact_duplicates"]["sets"], *lab.info["near_duplicates"]["sets"]]
    poor = lab.issues.index[lab.issues[[f"is_{issue}_issue" for issue in _ISSUES]].any(axis=1)]
    *groups, names = ([os.path.relpath(path, source) for path in own] for own in (*sets, poor))
    print(json.dumps({"groups": groups, "poor": names}))


if __name__ == "__main__":
    main(*sys.argv[1:])
