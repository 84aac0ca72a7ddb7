import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.model.errors import UsageError
from shardmill.model.rows import Row
from shardmill.options import SourceOptions
from shardmill.sources.tables.columns import ColumnSurvey, ColumnTypes
from tests.sources.reading import gathered, sent


def observed(cells, others=None, parts=1, **given):
    options, surveys = SourceOptions(**given), [ColumnSurvey() for _ in range(parts)]
    for number, cell in enumerate(cells, 1):
        row = Row("id", number, columns={"x": cell} | (others or {}))
        surveys[number % parts].observe(row, options)
    columns = sent(ColumnTypes(gathered(surveys, ColumnSurvey), options))
    kind = columns.types["x"]
    return kind, [columns.convert({"x": cell}).get("x") for cell in cells], columns.warnings


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", " -2 "], ("int64", "scalar"), [[1], [-2]]),
        (["1", "", "NA", None], ("int64", "optional"), [[1], None, None, None]),
        (["1", "2.5", "1e3"], ("float", "scalar"), [[1.0], [2.5], [1000.0]]),
        (["1,5", "1.200,25"], ("float", "scalar"), [[1.5], [1200.25]]),
        (["1,234,567", "12"], ("int64", "scalar"), [[1234567], [12]]),
        (["007", "12"], ("bytes", "scalar"), [[b"007"], [b"12"]]),
        ([str(2**63)], ("bytes", "scalar"), [[str(2**63).encode()]]),
        ([str(2**63 - 1)], ("int64", "scalar"), [[2**63 - 1]]),
        (["12e345"], ("bytes", "scalar"), [[b"12e345"]]),
        (["192.168.100.200"], ("bytes", "scalar"), [[b"192.168.100.200"]]),
        (["NA", "EU"], ("bytes", "scalar"), [[b"NA"], [b"EU"]]),
        (["TRUE", "false"], ("int64", "scalar"), [[1], [0]]),
        ([True, False], ("int64", "scalar"), [[1], [0]]),
        ([b"12"], ("bytes", "scalar"), [[b"12"]]),
        (["[1, 2]", "[3.5 4]", "[]"], ("float", "list"), [[1.0, 2.0], [3.5, 4.0], []]),
        (["['a', 'b']", ""], ("bytes", "list"), [[b"a", b"b"], None]),
        (["[1]", "see [2]"], ("bytes", "scalar"), [[b"[1]"], [b"see [2]"]]),
        ([[1, 2], 3], ("int64", "list"), [[1, 2], [3]]),
        ([""], ("bytes", "optional"), [None]),
    ],
)
def test_a_column_is_typed_from_all_its_cells(cells, kind, values):
    found = observed(cells)
    assert found[:2] == (kind, values)
    assert repr(found[1]) == repr(values)  # since 1 == 1.0


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["0.1", "1234.5"], None),
        (["48.8583701"], "48.8583701 becomes 48.8583717"),
        (["0.5", "16777217"], "loses digits"),
        (["1", "about 3"], "'about 3'"),
        (["1,234"], "--decimal-mark"),
    ],
)
def test_warnings(cells, warning):
    warnings = observed(cells)[2]
    assert warning in warnings[0] if warning else warnings == []


def test_other_columns_or_a_flag_settle_the_decimal_mark():
    assert observed(["1,234"], {"y": "1,5"})[1] == [[1.234]]
    assert observed(["1,234"], {"y": "1.5"})[1] == [[1234]]
    assert observed(["1 234"], {"y": "1,5"})[1] == [[1234]]
    assert observed(["1.234"], decimal_mark="comma")[1] == [[1234]]
    assert "--decimal-mark comma" in observed(["1.234"], {"y": "1,5"})[2][0]


def test_a_named_type():
    assert observed(["007", "3.0", b"4"], column_type="X=int64")[1] == [[7], [3], [4]]
    assert observed(["1", 2], column_type="x=bytes")[1] == [[b"1"], [b"2"]]
    with pytest.raises(UsageError, match=r"x=int64 cannot hold '2\.5', in row 2"):
        observed(["1", "2.5"], column_type="x=int64")
    with pytest.raises(UsageError, match="int64, float and bytes"):
        SourceOptions(column_type="x=date")


CELLS = ["1", "2.5", "1,5", "1,234", "1 200", "007", "NA", "", "true", "[1]", "['a']", "1.23456789"]
CELLS += [
    "1.234",
    "16777217",
    "a",
    "b",
    "c",
    "d",
    b"1",
    b"",
    1,
    0.5,
    2**70,
    True,
    None,
    [1],
    [b"a"],
    [],
]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=7), st.randoms())
def test_order_and_cutting_do_not_matter_and_values_have_the_type(cells, random):
    kind, values, warnings = observed(cells)
    shuffled = observed(random.sample(cells, len(cells)), parts=random.randint(1, 4))
    assert (shuffled[0], shuffled[2]) == (kind, warnings)
    expected = {"int64": int, "float": float, "bytes": bytes}[kind[0]]
    assert all(type(value) is expected for cell in values for value in cell or ())
    assert kind[1] != "scalar" or all(len(cell) == 1 for cell in values)
