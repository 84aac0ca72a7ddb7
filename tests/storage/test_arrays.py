import subprocess
import sys

import pyarrow as pa
import pytest

from shardmill.storage.arrays import array_of


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([-1, 2**40], pa.int64()),
        ([5, -7], pa.int8()),
        ([True, False, True] * 5, pa.bool_()),
        (["é猫", ""], pa.string()),
        ([b"\0a\0", b""], pa.binary()),
        ([("a", "猫"), (), ["b"]], pa.list_(pa.string())),
        (["a", "bc"], pa.large_string()),
        ([2**64 - 1], pa.uint64()),
        ([(0.1, 1.0), ()], pa.list_(pa.float32())),
    ],
)
def test_it_is_what_arrow_makes(values, kind):
    for some in (values, [], [None, *values, None], [None]):
        made = array_of(some, kind)
        made.validate(full=True)
        assert made.equals(pa.array(some, kind))


def test_a_number_that_does_not_fit_is_no_other_number():
    with pytest.raises(OverflowError):
        array_of([300], pa.int8())


def test_an_index_is_made_without_pandas():
    code = """
import sys
from shardmill.versions.entry import Entry
from shardmill.writing import chunk
chunk.packed(chunk.as_table([Entry("a", "train", 0, ["cat"], "", 0, 0, "", b"", b"", [0.5])]))
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
