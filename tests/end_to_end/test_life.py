"""Builds, rollbacks, purges, deletions and damage in any order, beside a model of the outcome.

`LIFE_STEPS=1000 pytest -m slow tests/end_to_end/test_life.py -k long` runs it at length, with
kills. `LIFE_SEED` chooses another order.
"""

import io
import os
import random
import shutil
from dataclasses import dataclass, field, replace

import pytest
from PIL import Image

import shardmill
from tests.support import build, draw, leftovers, metadata, records, run, shard_bytes, signal_at
from tests.versions.traces import traces

OPTIONS = {"encoding": "png", "split": "train=0.7,test=0.3", "stratify": True}
OPTIONS |= {"max_shrink": "100%", "max_relabelled": "100%", "max_new_rejects": "100%"}


@dataclass(frozen=True)
class Kept:
    """A version: the label and the pixels of each id, and what has been done to its files."""

    rows: dict[str, tuple[str, bytes]]
    purged: int | None = None
    damage: str = ""


@dataclass
class Life:
    root: object
    chance: random.Random
    kills: bool
    rows: dict = field(default_factory=dict)
    versions: dict[str, Kept] = field(default_factory=dict)
    purged: set = field(default_factory=set)
    class_ids: dict = field(default_factory=dict)
    splits: dict = field(default_factory=dict)
    last: int = 0
    drawn: int = 0
    killed: int = 0

    @property
    def output(self):
        return self.root / "out"

    def pick(self, among):
        return self.chance.choice(sorted(among))

    def paint(self, name, label):
        """Every file has one size and one time."""
        self.drawn += 1
        os.utime(draw(self.root / name, self.drawn, (16, 16)), (5, 5))
        self.rows[name] = label, Image.open(self.root / name).tobytes()

    def label(self):
        return f"class {self.chance.randrange(3 + self.drawn // 12)}"

    def change_the_source(self):
        kind, name = self.chance.randrange(6), self.pick(self.rows)
        other = self.pick(self.rows.keys() - {name})
        if kind < 2 or len(self.rows.keys() - self.purged) < 12:
            self.paint(f"row-{self.drawn:04d}.bmp", self.label())
        elif kind == 2:
            del self.rows[name]
        elif kind == 3:
            self.paint(name, self.label())
        elif kind == 4:
            self.rows[name] = self.label(), self.rows[name][1]
        elif self.purged.isdisjoint((name, other)):
            for old, new in ((name, "aside"), (other, name), ("aside", other)):
                (self.root / old).rename(self.root / new)
            (a, one), (b, two) = self.rows[name], self.rows[other]
            self.rows[name], self.rows[other] = (a, two), (b, one)

    def kill(self, *arguments):
        """Now and then, runs the command first, and kills it as it changes some file."""
        if self.kills and self.chance.random() < 0.25:
            event = self.chance.choice(["os.rename", "os.remove"])
            hook = signal_at(self.root / "hook", event, "/out/", self.chance.randint(1, 45))
            done = run(*arguments, env=hook)
            assert done.returncode in (0, 1, -9), done.stderr
            self.killed += done.returncode == -9

    def publish(self, name, kept):
        if name in self.versions:
            assert name == max(self.versions)
            assert self.versions[name].rows == kept.rows
        else:
            self.last += 1
            assert name == f"v{self.last:04d}"
            self.versions[name] = kept

    def build(self):
        for _ in range(self.chance.randint(0, 4)):
            self.change_the_source()
        manifest = self.root / "list.csv"
        listed = (f"{name},{label}\n" for name, (label, _) in self.rows.items())
        manifest.write_text("path,label\n" + "".join(listed))
        options = OPTIONS | {"shards": self.chance.choice([1, 2, 2, 3])}
        options["compression"] = self.chance.choice(["none", "none", "gzip"])
        flags = (f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in options.items())
        self.kill("build", manifest, self.output, *flags)
        result = build(manifest, self.output, **options)
        wanted = {name: row for name, row in self.rows.items() if name not in self.purged}
        self.publish(result.version, Kept(wanted))
        assert (result.rows, result.written) == (len(self.rows), len(wanted))
        assert shardmill.validate(self.output).ok
        assert leftovers(self.output) == []

    def roll_back(self):
        name = self.pick(self.versions)
        if self.versions[name].damage == "shard":
            if metadata(self.output / max(self.versions)).get("restored_from") != name:
                with pytest.raises(shardmill.DataError, match="missing or damaged"):
                    shardmill.rollback(self.output, name, quiet=True)
            return
        self.kill("rollback", self.output, name)
        result = shardmill.rollback(self.output, name, quiet=True)
        self.publish(result.version, replace(self.versions[name], damage=""))
        assert shard_bytes(result.path) == shard_bytes(self.output / name)

    def purge(self):
        for name in [name for name, kept in self.versions.items() if kept.damage == "shard"]:
            self.delete(name)
        known = {name for kept in self.versions.values() for name in kept.rows} or self.rows
        ids = {self.pick(known) for _ in range(self.chance.randint(1, 2))} - self.purged
        if not ids or len(self.rows.keys() - self.purged - ids) < 6:
            return
        (self.root / "ids.txt").write_text("\n".join(ids))
        self.kill("purge", self.output, "--ids", self.root / "ids.txt", "--yes")
        shardmill.purge(self.output, ids=ids, yes=True, quiet=True)
        self.purged |= ids
        for name, kept in self.versions.items():
            left = {id: row for id, row in kept.rows.items() if id not in ids}
            self.versions[name] = Kept(left, (kept.purged or 0) + len(kept.rows) - len(left))
            assert shardmill.validate(self.output / name).ok

    def delete(self, name=None):
        name = name or self.chance.choice([max(self.versions), self.pick(self.versions)])
        shutil.rmtree(self.output / name)
        del self.versions[name]

    def damage(self):
        name, kind = self.pick(self.versions), self.chance.choice(["shard", "index", "metadata"])
        folder, kept = self.output / name, self.versions[name]
        if kept.damage:
            return
        if kind == "metadata" and name == f"v{self.last:04d}":
            while len(self.versions) > 1:
                self.delete(min(self.versions))
            (folder / "dataset.json").unlink()
            self.build()
        elif kind != "metadata":
            file = self.pick(folder.glob("*.tfrecord*" if kind == "shard" else "index/*"))
            if file.stat().st_size and self.chance.random() < 0.5:
                file.write_bytes(file.read_bytes()[:-9])
            else:
                file.unlink()
            self.versions[name] = replace(kept, damage=kind)

    def step(self):
        steps = {self.build: 5, self.roll_back: 2, self.purge: 2, self.damage: 2}
        steps[self.delete] = 1 if len(self.versions) < 6 else 9
        (step,) = self.chance.choices(list(steps), list(steps.values()))
        (step if self.versions else self.build)()
        self.compare()

    def compare(self):
        assert [version.version for version in shardmill.history(self.output)] == [*self.versions]
        if self.purged:
            assert traces(self.output, self.purged) == []
        for name, kept in self.versions.items():
            stored = metadata(self.output / name)
            assert stored.get("purged", {}).get("rows") == kept.purged
            if kept.damage != "shard":
                assert self.read(self.output / name, stored["splits"]) == kept.rows
        assert len(set(self.class_ids.values())) == len(self.class_ids)

    def read(self, version, splits):
        rows = {}
        for split in splits:
            for id, record in records(version, split).items():
                (number,), (label,) = record["image/class/label"], record["image/class/text"]
                assert self.class_ids.setdefault(label, number) == number
                assert self.splits.setdefault(id, split) == split
                pixels = Image.open(io.BytesIO(record["image/encoded"][0])).tobytes()
                rows[id] = label.decode(), pixels
        return rows


def live(root, seed, steps, *, kills):
    life = Life(root, random.Random(seed), kills)
    for number in range(16):
        life.paint(f"row-{number:04d}.bmp", life.label())
    for _ in range(steps):
        life.step()
    return life


@pytest.mark.slow
def test_a_short_life(tmp_path):
    life = live(tmp_path, 1, 25, kills=False)
    assert life.purged and life.last > len(life.versions)


@pytest.mark.slow
@pytest.mark.skipif("LIFE_STEPS" not in os.environ, reason="set LIFE_STEPS, such as to 1000")
def test_a_long_life_with_kills(tmp_path):
    seed, steps = int(os.environ.get("LIFE_SEED", "0")), int(os.environ["LIFE_STEPS"])
    assert live(tmp_path, seed, steps, kills=True).killed
