import html
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import shardmill
from shardmill.report import write_report
from shardmill.versions.version import open_version
from tests.health.workers import Apart
from tests.report.conftest import QUOTED, SCRIPT


def report(dataset):
    return Path(dataset.path, "report.html")


@contextmanager
def opened(browser, dataset, **settings):
    """Gives the page, and fails if it logs, asks for anything or opens a dialog."""
    page, events = browser.new_page(**settings), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)
    page.on("request", lambda request: events.append(request.url))
    page.goto(report(dataset).as_uri())
    yield page
    assert page.url.endswith("/report.html")
    assert events == [page.url]
    page.close()


def widths(page, selector):
    return page.eval_on_selector_all(f"{selector} img", "all => all.map(one => one.naturalWidth)")


def test_attention_comes_first_and_users_text_stays_text(browser, classified):
    with opened(browser, classified) as page:
        assert page.locator("#attention li b").all_inner_texts() == [
            "1 image leaks between splits",
            "1 picture with conflicting labels",
            "1 of 18 rows rejected",
            "1 rare class",
            "2 poor images",
            "1 blank image",
            "1 tiny image",
            "1 group of duplicates",
            "Since v0001",
        ]
        assert page.locator("script, [onerror]").count() == 0
        assert SCRIPT in page.locator("#classes td.name").all_inner_texts()
        assert page.locator("#samples").get_by_alt_text(QUOTED, exact=True).count() == 1
        assert page.locator("#rejections dt").all_inner_texts() == ["<i>broken.jpg"]
        assert [len(widths(page, part)) for part in ("#samples", "#duplicates", "#odd")] == [
            13,
            2,
            2,
        ]
        assert all(widths(page, "main"))
        targets = page.eval_on_selector_all("a", "all => all.map(one => one.hash)")
        assert all(page.locator(target).count() == 1 for target in targets)


@pytest.mark.parametrize("name", ["classified", "detected"])
def test_a_dark_phone_needs_no_sideways_scrolling(browser, request, name):
    settings = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with opened(browser, request.getfixturevalue(name), **settings) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 17, 22)"


def test_boxes_and_masks_are_shown(browser, detected):
    with opened(browser, detected) as page:
        assert widths(page, "#samples") == [288, 288]
        assert page.locator("#samples .legend").inner_text() == "dog 2"
        assert page.locator("#annotations dt").all_inner_texts() == ["b.jpg"]


@pytest.mark.parametrize(("name", "records"), [("classified", 11), ("detected", 2)])
def test_the_loading_code_runs(request, name, records):
    page = report(request.getfixturevalue(name)).read_text("utf-8")
    names = {}
    for code in re.findall(r"<pre><code>(.*?)</code>", page, re.DOTALL):
        exec(html.unescape(code), names)
    assert len(next(iter(names["batches"]))["image"]) == records
    assert len(list(names["examples"])) == records


def test_a_worker_writes_the_page(classified, tmp_path):
    version = open_version(shutil.copytree(classified.path, tmp_path / "v0002"))
    (tmp_path / "v0002" / "report.html").unlink()
    write_report(version, str(Path(classified.path).parent), workers := Apart())
    assert (tmp_path / "v0002" / "report.html").read_bytes() == report(classified).read_bytes()
    assert workers.stages == [("Writing the report", 1, 18, 18)]


def test_a_thousand_classes_of_noise_fit_in_five_megabytes(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1100, 48, 48, 3), np.uint8)
    labels = np.array([f"{n:04d} " + "long name " * 12 for n in range(len(noise))])
    shardmill.build((noise, labels), tmp_path / "out", encoding="raw")
    page = report(shardmill.open(tmp_path / "out")).read_bytes()
    assert page.count(b"<img ") == 1000
    assert len(page) < 5_000_000
