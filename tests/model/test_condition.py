"""The condition of --where."""

import pickle

import numpy as np
import pytest

from shardmill import UsageError
from shardmill.model.condition import Condition

ROW = {
    "id": "2021/a.jpg",
    "age": 20,
    "site": b"A",
    "score": np.float32(0.1),
    "label": "3",
    "tags": [b"cat", b"dog"],
    "none": [],
    "gap": float("nan"),
    "seen on": "2021-03-04",
    "class": "caf\u0065\u0301",
    "ok": 1,
}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("age >= 18 and site != 'B'", True),
        ("age < 18 or not site == 'A'", False),
        ("18 <= age < 20", False),
        ("  age == '20'\n and label == 3 and label > 2.5", True),
        ("score == 0.1 and score <= 0.1", True),
        ("site in ('B', 'C')", False),
        ("site not in ['B', 'C'] and age in {20, 21}", True),
        ("tags == 'cat' and 'dog' in tags and tags in ('dog', 'fox')", True),
        ("tags != 'cat'", False),
        ("'ca' in tags", False),
        ("tags == ['dog', 'cat'] and tags != ['dog']", True),
        ("len(tags) == 2 and len(none) == 0 and none == None and len(absent) == 0", True),
        ("gap is None and absent == '' and absent == null and age is not None", True),
        ("gap > 0 or gap <= 0 or gap + 1 > 0 or gap == 0", False),
        ("absent != 'B'", True),
        ("`seen on` >= '2021-03-01' and `class` == 'café'", True),
        ("site != '`x`' and site != \"it's #1\"", True),
        ("id.startswith('2021/') and id.endswith(('.png', '.jpg')) and 'a.j' in id", True),
        ("site.lower() == 'a'", True),
        ("abs(-age * 2 + 1) == 39 and age % 3 == 2 and age / 8 == 2.5", True),
        ("age / 0 > 0", False),
        ("ok and ok == true and ok == True and ok == 'true'", True),
    ],
)
def test_what_holds(text, holds):
    assert pickle.loads(pickle.dumps(Condition(text))).holds(ROW) is holds


def test_it_knows_its_names():
    condition = Condition("len(tags) > 1 and `seen on` < 'x' and ok == true")
    assert condition.names == {"tags", "seen on", "ok"}
    condition.check_names(ROW)
    with pytest.raises(UsageError, match=r"no column 'agee'\. Did you mean 'age'"):
        Condition("agee > 1").check_names(ROW)
    with pytest.raises(UsageError, match="write 'B' in quotes"):
        Condition("site == B").check_names(ROW)


@pytest.mark.parametrize("text", ["label == 'catt'", "'catt' != label", "label in ('3', 'catt')"])
def test_a_value_that_no_row_has(text):
    Condition("label == 3 or label == None or site == 'x'").check_values("label", ["3", "cat"])
    with pytest.raises(UsageError, match=r"no row has the label 'catt'\. Did you mean 'cat'"):
        Condition(text).check_values("label", ["3", "cat"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot be read"),
        ("site = 'A'", "Compare with =="),
        ("age > 1 AND age < 3", "cannot be read"),
        ("(age > 1) & (age < 3)", "in place of &"),
        ("site == 'A' or 'B'", "'B' tests nothing"),
        ("age > 1, age < 3", "tests nothing"),
        ("day == 2021-10-10", "date in quotes"),
        ("site == A#1", "must be in quotes"),
        ("open('x')", "cannot use open"),
        ("site.__class__", "cannot use site.__class__"),
        ("`seen on`[0] == 1", "cannot use `seen on`"),
        ("[x for x in tags]", "cannot use"),
        ("9 ** 9 ** 9 > 1", "cannot use"),
        ("age" + " + 1" * 500, "too deeply"),
        ("(" * 500 + "age" + ")" * 500, "cannot be read"),
        ("age\0", "cannot be read"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        Condition(text)


@pytest.mark.parametrize("text", ["site > 3", "site * 1000000000 == 1"])
def test_text_is_no_number(text):
    with pytest.raises(UsageError, match=r"number is needed in place of 'A' in the row '2021/a"):
        Condition(text).holds(ROW)
