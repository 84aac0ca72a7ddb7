"""The manual's fenced blocks. Only the standard library is used, so any environment can run them.

test_all_are_run.py finds the calls of `block` and `blocks`, so give them literal arguments.
"""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    code: str

    def commands(self):
        """Returns the lines of a shell, with the continued ones joined."""
        lines = self.code.replace("\\\n", "").splitlines()
        if self.language == "console":
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return [line for line in lines if line.strip()]

    def with_ours(self, theirs, ours):
        """Returns it with the test's own server or file in place of the page's."""
        assert theirs in self.code
        return replace(self, code=self.code.replace(theirs, str(ours)))

    def run(self, names):
        """Runs Python among `names`. A literal in a comment must equal the expression before it."""
        lines = self.code.splitlines()
        for statement in ast.parse(self.code).body:
            comment = lines[statement.end_lineno - 1].partition("  # ")[2]
            stated = []
            with suppress(SyntaxError, ValueError):
                stated.append(ast.literal_eval(comment))
            if stated and isinstance(statement, ast.Expr):
                found = eval(compile(ast.Expression(statement.value), self.page, "eval"), names)
                assert [found] == stated, f"{self.page} says {comment}, but it is {found!r}"
            else:
                exec(compile(ast.Module([statement], []), self.page, "exec"), names)
        return names


def blocks(page):
    (path,) = (path for path in PAGES if path.name == page)
    fenced = re.findall(r"^ *```(\w*)\n(.*?)^ *```", path.read_text(), re.M | re.S)
    return [Block(page, language, code) for language, code in fenced]


def block(page, phrase):
    """Returns the one block of the page that has the phrase."""
    found = [one for one in blocks(page) if phrase in one.code]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {phrase!r}"
    return found[0]
