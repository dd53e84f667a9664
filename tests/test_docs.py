"""The README and docs/: their links lead somewhere, and their examples are ones that the exporter takes."""

import re
import textwrap
from pathlib import Path

import pytest

from exporter.agent.config import load

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def snippets(page, language):
    blocks = FENCED.findall(page.read_text(encoding="utf-8"))
    return [textwrap.dedent(text) for kind, text in blocks if kind == language]


def links(page):
    """The relative ones, as (file, anchor)."""
    targets = (target.partition("#") for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_their_anchors_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def test_the_readme_links_every_page():
    assert {file for file, _ in links(PAGES[0])} >= set(PAGES[1:])


def test_each_toml_snippet_is_a_valid_config(tmp_path):
    found = [(page, text) for page in PAGES for text in snippets(page, "toml")]
    assert found
    for page, text in found:
        config = tmp_path / page.name  # an error then names the page
        config.write_text(text, encoding="utf-8")
        load(config)
