"""What is decided before any image is read: order, classes, splits and repeated rows."""

import random
import tempfile
from collections import Counter

import pytest
from google.protobuf import descriptor_pb2, text_format

from shardmill import UsageError
from shardmill.model import hashes as hashing
from shardmill.model.annotations import Box, Objects
from shardmill.model.labels import LabelMap
from shardmill.model.progress import Reporter
from shardmill.model.rows import Row
from shardmill.options import BuildOptions
from shardmill.planning.decisions import decide, report_decisions
from shardmill.planning.plan import make_plan
from shardmill.planning.read import read_source
from shardmill.planning.reuse import EarlierWork
from shardmill.records.columns import to_rows
from shardmill.records.planned import class_ids, only_class
from shardmill.sources.base import OpenedSource, SourcePart
from shardmill.storage import locate
from shardmill.versions.metadata import Metadata
from shardmill.versions.sidecars import write_label_files
from shardmill.versions.version import Version
from tests.sources.reading import Distant


class Planned:
    """Plans rows, given as dicts of `Row`'s fields, and keeps what a next version needs.

    They are read in three parts and planned in several ranges, as on a cluster.
    """

    def __init__(self, rows, after=None, folder=None, source=None, **options):
        rows = [Row(**{"row": n, "image": b"pixels", **row}) for n, row in enumerate(rows, 1)]
        parts = [SourcePart(lambda _, some=rows[n::3]: iter(some)) for n in range(3)]
        source = OpenedSource("test", lambda *_: parts, **source or {})
        options, reporter = BuildOptions.from_flat(options), Reporter(quiet=True)
        workers, previous = Distant(count=2, fewest_rows=1), after and after.version
        with tempfile.TemporaryDirectory() as name:
            scratch = locate(name)
            survey = read_source(source, options, workers, scratch)
            decided = decide(source, survey, options, previous, workers, scratch, reporter)
            plan = make_plan(survey, decided, EarlierWork(), workers, scratch / "planned")
            varying = plan.varying_columns
            report_decisions(source, survey, decided, varying, workers, scratch, reporter)
            shards = plan.shards(dict.fromkeys(plan.sizes, 3), "none")
            self.rows = {r.id: r for s in shards for table in s.tables() for r in to_rows(table)}
            self.rejected = sorted((item.row, item.reason) for item in plan.ledger.rejected_rows())
            if folder is not None:
                decided.splitter.assignments.copy_to(locate(folder) / "assignments.parquet")
        self.plan, self.warnings = plan, "\n".join(reporter.warnings)
        self.schema, self.problems = decided.spec(varying).schema, dict(plan.ledger.problems)
        self.classes = list(decided.classes.label_map.names)
        self.splits = {row.id: row.split for row in self.rows.values()}
        self.labels = {row.id: only_class(row) for row in self.rows.values()}
        metadata = Metadata(
            self.schema,
            tuple(self.classes),
            task=source.task,
            numbered_classes=decided.classes.numbered,
            options=options.to_flat(),
        )
        self.version = Version(locate(folder or "unused"), metadata)


def labelled(*labels):
    return [{"id": f"r{n}", "labels": (label,)} for n, label in enumerate(labels)]


def test_the_hashes_are_frozen():
    assert hashing.order_key("cat/001.jpg", 0).hex() == "0936313787d48b666361742f3030312e6a7067"
    assert hashing.order_key("é", 7).hex() == "72abe84405430391c3a9"
    assert hashing.split_hash("cat/001.jpg", 0) == 13900386280571261871
    assert hashing.numeric_id("cat/001.jpg") == 2413589946639363
    splits = Planned(labelled(*"a" * 20), split="train=0.5,validation=0.25,test=0.25").splits
    assert (
        " ".join(splits[f"r{n}"][:2] for n in range(20))
        == "te va va tr tr te tr va te tr te tr tr tr tr te tr va va te"
    )


@pytest.mark.parametrize(
    ("first", "then", "classes"),
    [
        (["dog", "cat"], ["ant", "dog"], ["cat", "dog", "ant"]),
        (["2", "0"], ["1", "4"], ["0", "1", "2", "__unused_3__", "4"]),
        (["1", "0"], ["other", "0"], ["0", "1", "other"]),
        (["b", "1"], ["0"], ["1", "b", "0"]),
        (["-1", "1"], ["1"], ["-1", "1"]),
        (["01", "1"], ["1"], ["01", "1"]),
        (["100000", "3"], ["3"], ["100000", "3"]),
    ],
)
def test_a_class_keeps_its_id(first, then, classes):
    one = Planned(labelled(*first))
    two = Planned(labelled(*then), after=one)
    assert two.classes == classes
    assert [two.labels[f"r{n}"] for n in range(len(then))] == [classes.index(c) for c in then]
    assert all(classes[only_class(row)] == row.labels[0] for row in one.rows.values())


def test_a_number_whose_slot_is_taken_is_appended_with_a_warning():
    two = Planned(labelled("0", "other"), after=Planned(labelled("0")))
    three = Planned(labelled("1"), after=two)
    assert three.classes == ["0", "other", "1"]
    assert "1 (id 2)" in three.warnings


def test_a_labels_file_fixes_classes_and_rejects_others(tmp_path):
    (tmp_path / "labels.txt").write_text("dog\r\ncat \r\nant\r\n\r\n", encoding="utf-16")
    before = Planned(labelled("cat", "dog"))
    planned = Planned(labelled("cat", "dog", "cta"), before, labels=tmp_path / "labels.txt")
    assert planned.classes == ["dog", "cat", "ant"]
    assert planned.rejected == [(3, "unknown_label")]
    assert "other ids than the last version" in planned.warnings


def test_labels_name_the_classes_of_a_source_that_has_only_numbers():
    planned = Planned(labelled("2", "0"), labels=["shirt", "hat", "boot"])
    assert (planned.rows["r0"].labels, planned.labels["r0"]) == (("boot",), 2)
    yolo = {"has_boxes": True, "classes": LabelMap.from_ids({"1": 2}, detection=True)}
    rows = [{"id": "x", "objects": Objects((Box("1", 0, 0, 1, 1),))}]
    assert class_ids(Planned(rows, source=yolo, labels=["car", "bus"]).rows["x"]) == {"bus": 2}
    for labels in (["1", "2"], ["Cat"]):
        with pytest.raises(UsageError, match="None of the source's labels"):
            Planned(labelled(*labels), labels=["cat", "dog"])


def test_lookalike_labels_get_a_warning():
    assert "'Sea lion' and 'sealion'" in Planned(labelled("sealion", "Sea lion", "x")).warnings


def test_decimal_labels_are_a_regression_target():
    planned = Planned(labelled("1.5", "2"))
    assert (planned.schema.label_kind, planned.classes) == ("float", [])
    assert Planned(labelled("2", "3"), after=planned).schema.label_kind == "float"
    mixed = labelled("n/a", *(f"{n}.5" for n in range(20)))
    with pytest.raises(UsageError, match="'n/a'"):
        Planned(mixed)
    assert Planned(mixed, source={"label_type": "float"}).rejected == [(1, "bad_row")]


def test_only_a_wholly_unlabelled_split_goes_without_labels():
    planned = Planned([*labelled("a"), {"id": "forgot"}, {"id": "exam", "split": "test"}])
    assert planned.rejected == [(2, "no_label")]
    assert planned.labels["exam"] == -1


@pytest.mark.parametrize(
    ("second", "rejected"),
    [
        ({}, [(2, "repeated_row")]),
        ({"labels": ("b",)}, [(1, "label_conflict"), (2, "label_conflict")]),
        ({"split": "test"}, [(1, "row_conflict"), (2, "row_conflict")]),
        ({"image": b"other"}, [(1, "row_conflict"), (2, "row_conflict")]),
        ({"columns": {"age": "3"}}, [(1, "row_conflict"), (2, "row_conflict")]),
    ],
)
def test_rows_that_share_an_id(second, rejected):
    first = {"id": "x", "labels": ("a",)}
    assert Planned([first, first | second]).rejected == rejected


def test_a_row_for_each_label_is_merged():
    rows = [{"id": "x", "labels": (c,), "columns": {"by": c, "age": "3"}} for c in "bab"]
    planned = Planned(rows, multi_label=True)
    assert planned.rows["x"].labels == ("a", "b")
    assert planned.rejected == [(3, "repeated_row")]
    assert [column.name for column in planned.schema.columns] == ["age"]
    assert "disagree on it: by" in planned.warnings
    one, other = (Planned(some, multi_label=True) for some in (rows[:2], rows[1:]))
    assert one.plan.digest == other.plan.digest


def test_a_row_for_each_box_is_merged_in_any_order():
    boxes = [Box("0", 0, 0, 5, 5), Box("1", 1, 1, 2, 2), Box("0", 0, 0, 5, 5)]
    rows = [{"id": "x", "objects": Objects((box,))} for box in boxes]
    source = {"has_boxes": True, "row_for_each_box": True}
    one, other = Planned(rows, source=source), Planned(rows[1:], source=source)
    assert one.rows["x"].objects == other.rows["x"].objects == Objects(tuple(boxes[:2]))
    assert one.classes == ["__background__", "0", "1"]
    assert one.problems == {"repeated": 1}
    assert Planned(rows[:2], source=source, labels=["1"]).problems == {"unknown_class": 1}


def test_a_rows_split_does_not_depend_on_other_rows_or_the_order_of_the_option():
    rows = labelled(*"ab" * 1000)
    everything = Planned(rows, split="train=0.8,test=0.2").splits
    assert Planned(rows[::3], split="test=20%,train=80%").splits.items() <= everything.items()
    assert 350 < Counter(everything.values())["test"] < 450
    assert Planned(rows, split="train=0.8,test=0.2", seed=1).splits != everything


def test_split_divides_only_the_sources_train():
    rows = [
        row | {"split": "test" if n < 50 else "train"} for n, row in enumerate(labelled(*"a" * 200))
    ]
    splits = Planned(rows, split="train=0.5,val=0.5").splits
    assert {splits[f"r{n}"] for n in range(50)} == {"test"}
    assert {splits[f"r{n}"] for n in range(50, 200)} == {"train", "validation"}


@pytest.mark.parametrize("stratify", [False, True])
def test_a_group_stays_in_one_split(stratify):
    rows = [row | {"group": f"g{n % 40}"} for n, row in enumerate(labelled(*"abc" * 100))]
    splits = Planned(rows, split="train=0.5,test=0.5", group_by="g", stratify=stratify).splits
    assert len({(row["group"], splits[row["id"]]) for row in rows}) == 40
    assert set(splits.values()) == {"train", "test"}


def test_groups_that_the_source_puts_in_several_splits_are_named():
    rows = [
        row | {"group": f"g{n % 9}", "split": "test" if n < 7 else "train"}
        for n, row in enumerate(labelled(*"a" * 30))
    ]
    warnings = Planned(rows, split="train=0.5,val=0.5", group_by="g").warnings
    assert "puts 7 groups in several splits: g0, g1, g2, g3, g4 and 2 more." in warnings


def test_equal_rows_that_are_all_kept_are_numbered_by_their_place():
    rows = [{"id": name, "labels": ("a",), "keeps_repeats": True} for name in "xyxxy"]
    planned = Planned(rows, split="train=0.6,test=0.4", stratify=True)
    assert {row.id: row.row for row in planned.rows.values()} == {
        "x": 1, "y": 2, "x-2": 3, "x-3": 4, "y-2": 5
    }  # fmt: skip
    assert Counter(planned.splits.values()) == {"train": 3, "test": 2}


def test_stratify_holds_the_shares_and_moves_no_row(tmp_path):
    options = {"split": "train=0.8,validation=0.1,test=0.1", "stratify": True}
    rows = labelled(*"a" * 100, *"b" * 20, "rare", *"a" * 100, *"b" * 10)

    def counts(planned, label):
        splits = Counter(row.split for row in planned.rows.values() if row.labels == (label,))
        return [splits[name] for name in ("train", "validation", "test")]

    one = Planned(rows[:121], folder=tmp_path / "1", **options)
    assert [counts(one, c) for c in ("a", "b", "rare")] == [[80, 10, 10], [16, 2, 2], [1, 0, 0]]
    assert Planned(random.Random(0).sample(rows[:121], 121), **options).splits == one.splits
    two = Planned(rows[60:121], one, tmp_path / "2", **options)
    three = Planned(rows, two, tmp_path / "3", **options)
    assert two.splits.items() <= one.splits.items() <= three.splits.items()
    assert [counts(three, c) for c in "ab"] == [[160, 20, 20], [24, 3, 3]]


@pytest.mark.parametrize("each", [2, 3, 5, 15])
def test_stratify_holds_the_shares_over_many_small_classes(each):
    rows = labelled(*(f"c{n}" for n in range(100) for _ in range(each)))
    planned = Planned(rows, split="train=0.8,validation=0.1,test=0.1", stratify=True)
    wanted = {"train": 80 * each, "validation": 10 * each, "test": 10 * each}
    assert Counter(planned.splits.values()) == pytest.approx(wanted, abs=2)
    assert len({row.labels for row in planned.rows.values() if row.split == "train"}) == 100


def test_a_typo_does_not_turn_classes_into_a_regression():
    with pytest.raises(UsageError, match=r"fraction: 2\.5"):
        Planned(labelled("0", "2.5"), after=Planned(labelled("0", "2")))


def test_background_is_a_class_like_any_other_without_boxes():
    assert Planned(labelled("__background__", "cat")).labels["r0"] == 0


def test_class_names_stay_text_in_the_label_files(tmp_path):
    names = ('say "hi" \\', "two\nlines", "é }")
    write_label_files(locate(tmp_path), LabelMap(names))
    assert len((tmp_path / "labels.txt").read_text().splitlines()) == 3
    # Any message with repeated (name, number) entries will do for protobuf's own parser.
    text = (
        (tmp_path / "label_map.pbtxt")
        .read_text()
        .replace("item {", "value {")
        .replace(" id:", " number:")
    )
    items = text_format.Parse(text, descriptor_pb2.EnumDescriptorProto()).value
    assert [(item.number, item.name) for item in items] == list(enumerate(names))
