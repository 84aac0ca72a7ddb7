"""A manifest among its images: what the folders add to its rows, and the images it leaves out."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b

from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TEST
from shardmill.model.text import count
from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers, report_progress, with_progress
from shardmill.sources.base import Item, OpenedSource, Remarks, SourcePart
from shardmill.sources.doubts import Choice, Doubt, are_many
from shardmill.sources.folders.layout import FOLDERS
from shardmill.sources.folders.listing import ImageList, Tree
from shardmill.sources.paths.names import is_aside, row_id
from shardmill.storage import Location


def completed(
    source: OpenedSource, tree: Tree, bare: list[str], options: SourceOptions
) -> OpenedSource:
    """`bare` has the folders of splits that have no manifest, which are read like any folder."""
    cut, finish, tree = source.parts, source.finish, replace(tree, walker=tree.walker.anew())
    takes_labels = tree.layout.has_classes and not (source.has_labels or options.label_column)
    source.has_labels |= takes_labels
    source.has_splits |= any(branch.split for branch in tree.layout.branches.values())

    def parts(workers: Workers, folder: Location) -> list[SourcePart]:
        return [
            replace(part, rows=_Placed(part, tree, takes_labels, folder / f"named-{number}"))
            for number, part in enumerate(cut(workers, folder))
        ]

    def further(remarks: Remarks, workers: Workers, folder: Location) -> list[SourcePart]:
        finish(remarks, workers, folder)
        # Competitions label their train images and say nothing of those in test/.
        tests = [f for f, branch in tree.layout.branches.items() if branch.split == TEST]
        tests = tests if remarks.named_files and TEST not in remarks.folder_splits else []
        annotated = source.has_boxes or source.has_masks
        unlisted = () if annotated else tuple(bare or tests)
        if remarks.named_files or unlisted:
            total, first = _left_out(tree, unlisted, annotated, remarks, workers, folder / "all")
            # A rejected row may well have named one of them.
            if total > remarks.rejections:
                cause = (
                    f"{count(total, 'image')} that no good row of the manifest names, such as "
                    f"{row_id(first)}"
                )
                lost = (b.split for f, b in tree.layout.branches.items() if f not in unlisted)
                if {*lost} - {None, TEST, *remarks.folder_splits} or are_many(
                    total - remarks.rejections, remarks.named_rows
                ):
                    alone = Choice("the folders alone", {"source_format": FOLDERS})
                    source.doubts.append(Doubt(f"{cause}, would be left out.", [alone]))
                else:
                    source.warnings.append(
                        f"Left out {cause}. To read the folders alone, pass "
                        f"--source-format {FOLDERS}."
                    )
        return tree.parts(workers, folder, unlisted, remarks.last_row) if unlisted else []

    source.parts, source.finish = parts, further
    return source


@dataclass
class _Placed:
    """Streams a part's rows with what their folders say, and writes down the files they name."""

    part: SourcePart
    tree: Tree
    takes_labels: bool
    run: Location

    def __call__(self, remarks: Remarks) -> Iterator[Item]:
        import numpy as np

        root, keys = self.tree.walker.prefix, bytearray()
        for item in self.part.rows(remarks):
            if isinstance(item, Rejection):
                remarks.last_row, remarks.rejections = item.row, remarks.rejections + 1
            elif isinstance(item, Row):
                remarks.last_row, split = item.row, None
                keys += b"".join([_key(f) for f in (item.image, item.mask) if isinstance(f, str)])
                if isinstance(item.image, str) and item.image.startswith(root):
                    folder = item.image[len(root) :].rpartition("/")[0] + "/"
                    split, labels = self.tree.layout.place(folder)
                    item.split = item.split or split
                    item.labels = labels if self.takes_labels else item.labels
                remarks.folder_splits.update(filter(None, (split, item.split)))
            yield item
        remarks.named_rows += len(np.unique(np.frombuffer(keys, np.uint64)))
        remarks.named_files += _write_keys(self.run, keys, bytes(len(keys)))


def _key(path: str) -> bytes:
    return blake2b(path.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def _write_keys(file: Location, keys: bytearray, numbers: bytes) -> list[Location]:
    """Writes a sorted run of files. Each has its number in the tree, or 0 where a row names it."""
    import pyarrow as pa

    from shardmill.storage.sorted_runs import KEY, write_run

    buffers = ([None, pa.py_buffer(data)] for data in (keys, numbers))
    columns = [pa.Array.from_buffers(pa.uint64(), len(keys) // 8, pair) for pair in buffers]
    return [run.file for run in write_run(file, pa.Table.from_arrays(columns, [KEY, "number"]))]


def _left_out(
    tree: Tree,
    read: tuple[str, ...],
    asides: bool,
    remarks: Remarks,
    workers: Workers,
    folder: Location,
) -> tuple[int, str]:
    """Counts the images that no row names, outside the folders `read`, and returns the first.

    With `asides`, masks and test images are not counted.
    """
    lists = tree.lists(workers, folder)
    rows = sum(images.count for images in lists)
    workers = workers if rows >= workers.fewest_rows else Workers()
    stage = partial(_write_listed, tree.walker.prefix, read, asides, folder)
    runs = remarks.named_files + workers.map("Comparing the folders", stage, lists, None)
    ranges = [(number, len(lists)) for number in range(len(lists))]
    counts = workers.map("Counting images left out", partial(_unnamed, runs), ranges, None)
    first = min(counts, default=0)
    images = (image for own in lists if 0 < first - own.before <= own.count for image in own)
    return sum(counts.values()), next((path for n, (path, _) in images if n == first), "")


def _write_listed(
    root: str, read: tuple[str, ...], asides: bool, folder: Location, images: ImageList
) -> list[Location]:
    keys, numbers = bytearray(), array("Q")
    for number, (path, _) in with_progress(images):
        if not path.startswith(read) and not (asides and is_aside(path)):
            keys += _key(root + path)
            numbers.append(number)
    return _write_keys(folder / f"listed-{images.before}", keys, numbers.tobytes())


def _unnamed(files: list[Location], share: tuple[int, int]) -> dict[int, int]:
    """Returns how many images of one share of the keys no row names, under the first's number."""
    import numpy as np

    from shardmill.storage.sorted_runs import KEY, KeyRange, SortedRun, read_range

    runs = [SortedRun(file, 0, 0, *KeyRange()) for file in files]
    table = read_range(runs, KeyRange().cut(share[1])[share[0]])
    if table is None:
        return {}
    keys, numbers = (np.from_dlpack(table[name].combine_chunks()) for name in (KEY, "number"))
    left = numbers[~np.isin(keys, keys[numbers == 0])]
    report_progress(int(np.count_nonzero(numbers)))
    return {int(left.min()): len(left)} if len(left) else {}
