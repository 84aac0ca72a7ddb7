"""Which image a table's cell names: by its id, its path, or the end of it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardmill.sources.paths.files import plain_path, without_image_suffix
from shardmill.sources.paths.names import is_image_name, split_in, stem_of

_FOREIGN = re.compile(r"/|\.\./|[A-Za-z][A-Za-z0-9+.-]*:/")


def _last_two(path: str) -> str:
    return "/".join(without_image_suffix(path).split("/")[-2:])


class ImageNames:
    """An index of paths. The extension may be left out, and so may any of the first folders."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            for key in {stem_of(path), _last_two(path)}:
                self._paths[key].append(path)

    def find(self, cell: str, split: str | None = None, folder: str = "") -> list[str]:
        """Returns the paths that it may mean. The table's `split` and `folder` settle a clash."""
        name = plain_path(cell)
        has_suffix = is_image_name(name)

        def spelt(path: str) -> str:
            return path if has_suffix else without_image_suffix(path)

        near = [*self._paths.get(_last_two(name), ())]
        found = [path for path in near if f"/{spelt(path)}".endswith(f"/{name}")]
        if not found and "/" in name:  # it has more folders than the source
            near = self._paths.get(stem_of(name), [])
            found = [path for path in near if name.endswith(f"/{spelt(path)}")]
            if not found and _FOREIGN.match(name):
                found = [p for p in near if name.endswith("/" + spelt(p).rpartition("/")[2])]
                found = [p for p in found if _last_two(p) == _last_two(name)] or found
        for fits in (
            lambda path: spelt(path) == folder + name,
            lambda path: split is not None and split_in(path.rpartition("/")[0]) == split,
            lambda path: path.startswith(folder),
            lambda path: spelt(path) == name,
        ):
            found = [*filter(fits, found)] or found if len(found) > 1 else found
        return found

    def share(self, cells: Sequence[str]) -> float:
        """Returns the share of distinct cells that name an image."""
        distinct = set(cells)
        return sum(bool(self.find(cell)) for cell in distinct) / max(len(distinct), 1)
