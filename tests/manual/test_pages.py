"""The manual names only what exists."""

import re

import pytest

from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from tests.manual.blocks import PAGES
from tests.manual.options_page import PAGE, options_page


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_every_option_is_in_the_manual_and_every_page_in_the_readme():
    manual = "".join(page.read_text() for page in PAGES if page != PAGE)
    assert [name for name in BuildOptions.declarations() if flag(name) not in manual] == []
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []


def test_the_page_of_options_is_what_their_declarations_say():
    assert PAGE.read_text() == options_page(), "Run python -m tests.manual.options_page"
