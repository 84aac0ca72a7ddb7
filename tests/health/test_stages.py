"""However the search is cut into parts, it gives what a plain search of everything gives."""

import hashlib
import json
import random
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from shardmill.health.duplicates import groups, likeness, stages
from shardmill.health.duplicates.pictures import number_pictures, read_hashes
from shardmill.imaging.prepared import ImageFacts
from shardmill.model.errors import DataError
from shardmill.model.hashes import order_key
from shardmill.processes import shuffle
from shardmill.storage import locate, sorted_runs
from shardmill.storage.sorted_runs import KeyRange, read_range
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries
from tests.health.workers import Apart

SPLITS = ["test", "validation", "extra", "other", "train"]  # in the order in which they keep a copy
WAYS = ["alone", "in stages", "in stages, merged"]


def entry(id, content, cells, split="train", labels=(), side=9, blank=False):
    hashed = np.clip(cells, 0, 255).astype(np.uint8).tobytes() + bytes(12)
    facts = ImageFacts(8, 8, b"", side, 9, 1, "png", content, hashed, blank)
    return Entry(id, split, 0, labels, "shard", 0, 0, "", b"", b"", [], facts)


def digest(name):
    return hashlib.sha256(str(name).encode()).digest()


def made_up(seed):
    """Crowds and chains at the edge of matching, so that each pair of neighbours counts."""
    draw, choose, pictures = np.random.default_rng(seed), random.Random(seed), []
    for _ in range(choose.randint(1, 9)):
        cells, noise = draw.uniform(60, 190, (16, 16)), choose.choice([0, 2, 4, 4.5, 5, 20])
        on_white, drifts = choose.random() < 0.3, choose.random() < 0.3
        for _ in range(choose.choice([1, 2, 3, 10, 60])):
            own = cells + draw.normal(0, noise, cells.shape)
            cells = own if drifts else cells
            lit = np.pad(cells[3:13, 3:13] * choose.choice([1, 1.1, 1.2]), 3, constant_values=255)
            pictures.append(lit if on_white else own)
    pictures += [np.zeros((16, 16)), np.zeros((3, 3))]  # flat, and not a hash at all
    entries = [Entry("no image", "train", 0, (), "", 0, 0, "", b"", b"", [])]
    for number, cells in enumerate(pictures):
        # Some contents agree in all the bytes that a key holds.
        content = choose.choice([b"", b"", bytes(8), b"\xff" * 8]) + digest((seed, number))
        side, blank = choose.randint(8, 10), choose.random() < 0.05
        for _ in range(choose.choice([1, 1, 1, 2, 5])):
            id = choose.choice("az\xe9\uffff\U0001f600") + str(len(entries))
            labels = choose.choices("ab", k=choose.randint(0, 2))
            entries.append(entry(id, content, cells, choose.choice(SPLITS), labels, side, blank))
    choose.shuffle(entries)
    return entries


def plain_search(entries, dedupe):
    """Returns the lines, drops and leaks that docs/duplicates.md describes."""
    entries = [e for e in entries if e.facts]
    facts = {e.facts.content_hash: e.facts for e in entries}
    place = {content: number for number, content in enumerate(sorted(facts))}
    pictures = np.zeros(len(place), likeness.PICTURE)
    for content, own in facts.items():
        if len(own.perceptual_hash) == 268 and not own.blank:
            pictures["hash"][place[content]] = list(own.perceptual_hash)
    likeness.add_sketches(pictures)
    pairs, words = set(), pictures["sketch"]["words"].tolist()
    for start in range(0, 256, 16):
        bits = ["".join(f"{word:064b}" for word in own * 2)[start : start + 64] for own in words]
        order = sorted(np.flatnonzero(pictures["sketch"]["edges"]).tolist(), key=bits.__getitem__)
        pairs |= {(one, other) for n, one in enumerate(order) for other in order[n + 1 : n + 5]}
    root, pairs = list(range(len(place))), np.array(list(pairs), int).reshape(-1, 2)
    for one, other in pairs[likeness.match(pictures, *pairs.T)].tolist():
        low, high = sorted((root[one], root[other]))
        root = [low if own == high else own for own in root] if low != high else root
    linked = defaultdict(list)
    for e in sorted(entries, key=lambda e: (SPLITS.index(e.split), -e.facts.source_width, e.id)):
        linked[root[place[e.facts.content_hash]]].append(e)
    found, drops, leaks = [], {}, 0
    for _, group in sorted(linked.items()):
        same, kept = defaultdict(list), []
        for e in group:
            same[place[e.facts.content_hash]].append(e)
        for picture, own in same.items():
            matched = likeness.match(pictures, np.array(kept, int), np.full(len(kept), picture))
            best = kept[matched.argmax()] if dedupe == "near" and matched.any() else picture
            kept += [picture] if best == picture else []
            drops |= {e.id: same[best][0].id for e in own if e is not same[best][0]}
        stored = [e.split for e in group if dedupe == "off" or e.id not in drops]
        leaks += 0 if dedupe == "near" else sum(split != stored[-1] for split in stored)
        found += [("exact", own) for own in same.values() if len(own) > 1]
        found += [("near", group)] if len(same) > 1 else []
    drops = {} if dedupe == "off" else drops
    lines = [
        {
            "kind": kind,
            "ids": [e.id for e in own],
            "splits": [e.split for e in own],
            "labels": [sorted(set(e.labels)) for e in own],
            "crosses_splits": len({e.split for e in own}) > 1,
            "label_conflict": len({frozenset(e.labels) for e in own if e.labels}) > 1,
            "dropped": [e.id for e in own if e.id in drops],
        }
        for kind, own in found
    ]
    return lines, drops, leaks


@pytest.fixture
def cut(monkeypatch):
    """Returns workers with which even a few entries take that way through the stages."""

    def workers(way, count=2, sketches=40):
        if way == "alone":
            return Apart(count)
        monkeypatch.setattr(stages, "_PART_SKETCHES", sketches)
        monkeypatch.setattr(groups, "_BATCH", 10)
        monkeypatch.setattr(shuffle, "PART_BYTES", 40_000)
        monkeypatch.setattr(shuffle, "_RUNS_FOR_A_RANGE", 2 if "merged" in way else 200)
        return Apart(count, fewest_rows=1)

    return workers


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("way", WAYS)
def test_every_cutting_gives_the_plain_result(find, cut, way, seed):
    entries, dedupe = made_up(seed), ("off", "exact", "near")[seed % 3]
    lines, drops, leaks = plain_search(entries, dedupe)
    workers = cut(way, count=1 + seed // 3)
    found = find(entries, dedupe, files=1 + seed, workers=workers, seed=seed)
    assert found.text == "".join(json.dumps(line) + "\n" for line in lines)
    assert found.drops == drops
    assert found.counts == {
        "groups": len(lines),
        **{kind: sum(line["kind"] == kind for line in lines) for kind in ("exact", "near")},
        "leaks": leaks,
        "label_conflicts": sum(line["label_conflict"] for line in lines),
        "dropped": len(drops),
        "similar": 0,
        "similar_leaks": 0,
    }
    keys = {id: int.from_bytes(order_key(id, seed)[:8], "big") for id in drops}
    table = read_range(found.copies.drops, KeyRange())
    assert {row["id"]: row["key"] for row in (table.to_pylist() if table else [])} == keys
    assert (found.copies.dropped, found.copies.drops_sum) == (len(keys), sum(keys.values()) % 2**64)


@pytest.mark.parametrize("way", WAYS[:2])
def test_progress_adds_up_in_every_stage(find, cut, way):
    workers = cut(way)
    find([e for e in made_up(1) if e.facts], workers=workers, files=4)
    assert [s.reported for s in workers.stages] == [s.rows for s in workers.stages]
    parts = {stage.title: stage.parts for stage in workers.stages}
    assert (parts["Finding duplicates"] > 1) == (way != "alone") == (len(parts) > 1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("facts", ["none", "flat", "one"])
def test_nothing_to_compare_gives_no_groups(find, cut, way, facts):
    entries = [entry(str(n), digest(n), np.zeros((16, 16))) for n in range(7)]
    if facts == "one":
        entries[0] = entry("0", digest(0), np.eye(16) * 200)
    for one in entries if facts == "none" else ():
        one.facts = None
    found = find(entries, "near", workers=cut(way))
    assert (found.text, set(found.counts.values()), found.copies.drops) == ("", {0}, [])


@pytest.mark.parametrize("way", WAYS[:2])
def test_thousands_of_blank_or_identical_images_are_not_all_pairs(find, cut, way, monkeypatch):
    compared, match = [], likeness.match
    monkeypatch.setattr(
        likeness, "match", lambda p, a, b: compared.append(len(a)) or match(p, a, b)
    )
    cells = np.eye(16) * 200
    entries = [entry(f"blank {n}", digest(n), cells, blank=True) for n in range(2000)]
    entries += [entry(f"exact {n}", digest("same"), cells.T[::-1]) for n in range(2000)]
    entries += [entry(f"near {n}", digest(-1 - n), cells) for n in range(2000)]
    found = find(entries, "near", workers=(workers := cut(way, sketches=500)))
    sizes = sorted((line["kind"], len(line["ids"])) for line in found.lines)
    assert (sizes, len(found.drops)) == ([("exact", 2000), ("near", 2000)], 2 * 1999)
    assert sum(compared) < 2 * len(entries)
    assert max(stage.rows for stage in workers.stages) <= 64 * 2000


def test_no_text_has_32_bit_offsets(find, tmp_path):
    """Those end at 2 GiB, which the ids of one group, or of all drops, may pass."""
    entries = made_up(0)
    write_entries(file := locate(str(tmp_path / "index.parquet")), entries)
    table, [drops] = pa.Table.from_batches(read_hashes([file])), find(entries, "near").copies.drops
    tables = table, number_pictures(table, None).entries, read_range([drops], KeyRange())
    small = {pa.string(), pa.binary(), pa.list_(pa.string()), pa.list_(pa.large_string())}
    assert not small & {kind for table in tables for kind in table.schema.types}


@pytest.mark.parametrize("way", WAYS[1:])
def test_runs_that_are_too_large_for_one_file_change_nothing(find, cut, way, monkeypatch):
    expected = find(made_up(1), "near")
    monkeypatch.setattr(sorted_runs, "_MOST_BYTES", 1500)
    assert find(made_up(1), "near", workers=cut(way))[:3] == expected[:3]


@pytest.mark.parametrize("way", WAYS)
def test_a_damaged_index_is_named(tmp_path, cut, way):
    folder = locate(str(tmp_path))
    (folder / "index.parquet").write_bytes(b"no Parquet")
    with pytest.raises(DataError, match=r"index\.parquet is damaged"):
        stages.find_copies(
            [(folder / "index.parquet", 9)], "off", 0, cut(way), folder, folder / "d"
        )
