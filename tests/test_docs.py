import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest

from gateway.core.errors import Reason

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
FRONT = [ROOT / name for name in ("README.md", "SECURITY.md", "CONTRIBUTING.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*FRONT, *PAGES, *sorted(ROOT.glob("docs/*/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = INDEX.read_text()
    assert [page.name for page in PAGES if page != INDEX and f"({page.name})" not in index] == []


@pytest.mark.parametrize("reason", [reason for reason in Reason if reason is not Reason.ALLOWED])
def test_every_reason_is_listed_with_its_status_a_cause_and_a_fix(reason):
    text = (ROOT / "docs/denials.md").read_text()
    row = rf"^\| [^|]*{reason.status}[^|]* \| `{reason}` \| [^|]+ \| [^|]+ \|$"
    assert re.search(row, text, re.MULTILINE)


def test_each_function_that_enforces_a_promise_exists():
    page = (ROOT / "docs/security.md").read_text()
    named = re.findall(r"\[`([\w.]+)`\]\(\.\./(gateway/[\w/]+)\.py\)", page)
    assert len(named) >= 7
    for name, path in named:
        assert callable(attrgetter(name)(import_module(path.replace("/", "."))))


def test_each_file_that_the_architecture_names_exists():
    files = [path.as_posix() for path in (ROOT / "gateway").rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [name for name in named if not any(f.endswith(f"/{name}") for f in files)] == []
