from dataclasses import dataclass

import pytest

from shardmill.model.rejections import Rejection
from shardmill.model.rows import Row
from shardmill.options import SourceOptions
from shardmill.sources import OpenedSource, open_source
from shardmill.sources.tables.columns import ColumnSurvey, ColumnTypes
from tests.sources.reading import read_items


@dataclass
class Read:
    """A source, read to its end as the planner does."""

    source: OpenedSource
    rows: list[Row]
    rejections: list[Rejection]
    columns: ColumnTypes
    types: dict

    @property
    def labels(self):
        return {row.id: row.labels for row in self.rows}

    @property
    def placed(self):
        return {row.id: (row.split, *row.labels) for row in self.rows}

    @property
    def images(self):
        return [row.image for row in self.rows]

    @property
    def values(self):
        return [self.columns.convert(row.columns) for row in self.rows]

    @property
    def rejected(self):
        return [(rejection.row, rejection.reason) for rejection in self.rejections]

    @property
    def warnings(self):
        return "\n".join(self.source.warnings + self.columns.warnings)


def _read(source, exclude=None, **given):
    options = SourceOptions(**given)
    opened = open_source(source, options, exclude=exclude)
    items = read_items(opened)
    rows = [item for item in items if isinstance(item, Row)]
    survey = ColumnSurvey()
    for row in rows:
        survey.observe(row, options)
    columns = ColumnTypes(survey, options)
    rejections = [item for item in items if isinstance(item, Rejection)]
    return Read(opened, rows, rejections, columns, columns.types)


@pytest.fixture(scope="session")
def read():
    return _read


@pytest.fixture
def root(tmp_path):
    """A folder with no other test's files beside it."""
    folder = tmp_path / "source"
    folder.mkdir()
    return folder


@pytest.fixture
def write(root):
    """Writes a file. Sources never decode, so an image may be empty."""

    def write(name, content=b""):
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


@pytest.fixture
def tree(root, write):
    def tree(*names):
        for name in names:
            write(name)
        return root

    return tree
