"""The guides' commands give the output that they show, and the manual's links lead somewhere.

Each `sh` block of a guide runs in a shell of its own. A `text` block after it is its standard output, in which `…`
stands for any part of a line.
"""

import re

import pytest
from conftest import ROOT

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
USUAL_URL = "http://127.0.0.1:8470"


def steps(guide):
    """Each script, and the output shown for it or None."""
    found = []
    for language, text in BLOCK.findall(guide.read_text()):
        assert language in ("sh", "text"), f"this block would go untested:\n{text}"
        if language == "sh":
            found.append((text, None))
        else:
            script, shown = found.pop()
            assert shown is None, f"two outputs for one script:\n{script}"
            found.append((script, text))
    return found


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_as_shown(guide, mill, unstarted):
    mill.env["no_proxy"] = "127.0.0.1"
    # Nothing listens here, so a guide that forgets its server cannot reach another on the usual port.
    url = "http://127.0.0.1:0"
    for script, shown in steps(guide):
        if script == "lakemill serve\n":
            url = unstarted.start().url
            continue
        printed, _ = mill.call("bash", "-euo", "pipefail", "-c", script.replace(USUAL_URL, url))
        if shown is not None:
            pattern = ".*".join(map(re.escape, shown.rstrip().split("…")))
            assert re.fullmatch(pattern, printed.rstrip()), f"{script}\nprinted:\n{printed}\nnot:\n{shown}"


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page))


def test_links_lead_somewhere():
    def is_sound(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [f"{page.name}: {link}" for page in PAGES for link in links(page) if not is_sound(page, link)] == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_a_readme_lists_every_page(readme):
    pages = {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")}
    assert pages - set(links(ROOT / readme)) == set()
