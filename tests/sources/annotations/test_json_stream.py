import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.sources.annotations.json_stream import BadJson, list_items

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


class Trickle(io.StringIO):
    """Gives a few characters at a time, so that every value is cut somewhere."""

    def read(self, size=-1):
        return super().read(7)


@given(st.dictionaries(st.text(), VALUES, max_size=4), st.sampled_from([None, 1]))
def test_items_are_those_of_the_whole_text(whole, indent):
    expected = [(key, item) for key, v in whole.items() if isinstance(v, list) for item in v]
    assert list(list_items(Trickle(json.dumps(whole, indent=indent)))) == expected


def test_a_text_cut_anywhere_is_refused_at_its_last_line():
    text = json.dumps({"info": {"a": 1.5}, "images": [{"id": "x"}, 10] * 9, "b": []}, indent=1)
    for end in range(len(text)):
        with pytest.raises(BadJson, match=f"on line {len(text[:end].split(chr(10)))}$"):
            list(list_items(Trickle(text[:end])))
