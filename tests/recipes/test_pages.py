"""The manual's links, and the pages that are generated."""

import re
import sys

import pytest
from running import BUILD, SOURCE, run

PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    for link in re.findall(r"\]\((?!https:)([^) ]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
def test_its_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_each_page_can_be_reached():
    assert set(PAGES) <= {target for page in PAGES for target, _ in links(page)}


def test_the_generated_pages_are_current(tmp_path):
    run(sys.executable, SOURCE / "scripts/reference.py", BUILD, tmp_path)
    for name in ("commands.md", "types.md"):
        kept = (SOURCE / "docs/reference" / name).read_text()
        assert kept == (tmp_path / name).read_text(), "run scripts/reference.py build docs/reference"
