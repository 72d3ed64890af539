"""The manual's links lead somewhere, and every page and picture is linked."""

import re
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from tests.support.paths import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub and Gitea make them from the headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links():
    for page in PAGES:
        for child in (child for each in tokens(page) for child in each.children or ()):
            address = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "x:")
            if not address.scheme:
                target = (page.parent / address.path).resolve() if address.path else page
                yield page, target, address.fragment


def test_every_link_and_anchor_exists():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links()
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked():
    linked = {target for page, target, _ in links() if target != page}
    assert set(PROJECT.glob("docs/*")) - linked == set()
