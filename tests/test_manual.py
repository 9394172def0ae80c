"""The README and docs/: their links lead somewhere, and they stay short."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_has_its_file_and_its_heading():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_names_every_page_and_the_whole_is_under_27_000_words():
    assert [page for page in PAGES if f"({page.relative_to(ROOT)})" not in PAGES[ROOT / "README.md"]] == [
        ROOT / "README.md"
    ]
    assert sum(len(text.split()) for text in PAGES.values()) < 27_000
