"""A row comes back from Arrow columns exactly as it went in, whatever lay beside it."""

import pickle
from dataclasses import astuple, replace

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.model.annotations import Box, Objects
from shardmill.model.rows import Row
from shardmill.records.columns import to_rows, to_table
from shardmill.writing.batches import Batch

TEXT = st.text(st.sampled_from("aé\0\\: \udcff"), max_size=3)
SCALAR = TEXT | st.binary(max_size=3) | st.integers() | st.floats() | st.booleans()
NUMBER = st.integers(0, 9) | st.floats()
BOX = st.builds(Box, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, area=st.none() | NUMBER)
SIZE = st.none() | st.tuples(st.integers(), st.integers())
ARRAY = st.sampled_from([np.ones((2, 3), np.uint8), np.arange(24).reshape(2, 4, 3).T])
ROW = st.builds(
    Row,
    id=TEXT,
    row=st.integers(0, 9),
    image=st.none() | TEXT | st.binary(max_size=3) | ARRAY,
    labels=st.lists(TEXT, max_size=2).map(tuple),
    columns=st.dictionaries(TEXT, SCALAR | st.lists(SCALAR, max_size=2), max_size=3),
    objects=st.none() | st.builds(Objects, st.lists(BOX, max_size=2).map(tuple), SIZE),
    source_id=st.none() | st.integers(),
)


def exactly(row):
    """As text, in which 3 is not 3.0 or True, and NaN is itself."""
    return ascii(astuple(replace(row, columns=sorted(row.columns.items()))))


@settings(max_examples=200)
@given(st.lists(st.lists(ROW, min_size=1, max_size=3), min_size=1, max_size=3), st.randoms())
def test_rows_survive_being_joined_shuffled_cut_and_sent(parts, chance):
    rows = [row for part in parts for row in part]
    table = pa.concat_tables(map(to_table, parts), promote_options="permissive")
    order, start = chance.sample(range(len(rows)), len(rows)), chance.randrange(len(rows))
    sent = pickle.loads(pickle.dumps(Batch(table.take(order), None, [])[start:]))
    assert list(map(exactly, to_rows(sent.table))) == [exactly(rows[n]) for n in order[start:]]
    assert list(map(exactly, to_rows(table[start:]))) == list(map(exactly, rows[start:]))


def test_boxes_without_an_area_are_joined_to_rows_of_another_type():
    sized = Row("a", 1, objects=Objects((), (4, 3)))
    boxed = Row("b", 2, objects=Objects((Box("cat", 0, 0, 1, 1),) * 2))
    table = pa.concat_tables(map(to_table, [[sized], [boxed]]), promote_options="permissive")
    table.validate(full=True)
    assert to_rows(table.take([1, 0])) == [boxed, sized]
