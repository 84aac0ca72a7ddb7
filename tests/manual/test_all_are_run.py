"""No block of commands, code or data enters the manual without a test that takes it."""

import ast
import re
import shlex

from shardmill.cli.main import _parse
from tests.manual.blocks import PAGES, ROOT, block, blocks

# By page and phrase. In the other blocks, only `pip install` and `./run_local.sh test` are skipped.
NOT_RUN = {
    ("benchmarks.md", "python -m benchmarks."): "They take hours, and need a quiet machine",
    ("frameworks.md", "pip install ./reader"): "test_reader_install.py does so, with pins",
    ("scheduling.md", "airflow db migrate"): "Airflow needs an environment of its own",
}
EVERY_BLOCK = [one for page in PAGES for one in blocks(page.name)]


def taken_by_tests():
    finders = {"block": lambda *arguments: [block(*arguments)], "blocks": blocks}
    for folder in ("manual", "consumers", "cluster"):
        for file in (ROOT / "tests" / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if (
                    isinstance(node, ast.Call)
                    and (find := finders.get(getattr(node.func, "id", None)))
                    and all(isinstance(argument, ast.Constant) for argument in node.args)
                ):
                    yield from find(*(argument.value for argument in node.args))


def is_a_picture(one):
    """Tells a tree of files or a diagram from commands that lack their tag."""
    has_command = re.search(r"^(\$ |\./|shardmill |python |pip |import )", one.code, re.M)
    return one.language in ("", "text") and not has_command


def test_every_block_is_run_or_has_a_reason():
    left = {one for one in EVERY_BLOCK if not is_a_picture(one)} - set(taken_by_tests())
    for page, phrase in NOT_RUN:
        excepted = {one for one in left if one.page == page and phrase in one.code}
        assert excepted, f"The exception for {phrase!r} is no longer needed"
        left -= excepted
    assert not left


def test_the_parser_takes_every_command():
    shells = [one for one in EVERY_BLOCK if one.language in ("sh", "console")]
    lines = [line for one in shells for line in one.commands() if line.startswith("shardmill ")]
    assert len(lines) > 50
    for line in lines:
        arguments = shlex.split(line, comments=True)[1:]
        assert _parse(arguments).command == arguments[0]
