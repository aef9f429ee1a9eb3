"""The manual's examples print what it shows, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import pytest

from placement.model.local import DEFAULT_ADDRESS
from tests.support.processes import commands

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/*.md"))

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_NAMED_PAGE = re.compile(r"docs/[\w-]+\.md(?:#[\w-]+)?")
_SEPARATOR = "--- the next script ---"


def blocks(language, page):
    return [text for found, text in _FENCED.findall(page.read_text()) if found == language]


def printed_by(scripts, home):
    """What a terminal shows for each script, when one shell runs them all on an empty service."""
    (home / "etc").symlink_to(ROOT / "etc")
    with commands.serving(home) as server:
        [token] = home.rglob("admin-token")
        set_up = f"""
            exec 2>&1
            export PATH={shlex.quote(str(commands.BIN))}:$PATH PYTHONUNBUFFERED=1
            export PLACEMENT_URL={server.url} PLACEMENT_TOKEN=$(cat {shlex.quote(str(token))})
        """
        whole = f"\necho {_SEPARATOR}\n".join([set_up, *scripts])
        whole = whole.replace(f"http://{DEFAULT_ADDRESS}", server.url)
        result = commands.run(home, "bash", "-c", whole)
    return result.stdout.split(f"{_SEPARATOR}\n")[1:]


@pytest.mark.parametrize(
    "page",
    [README, *(page for page in PAGES if blocks("console", page))],
    ids=lambda page: page.name,
)
def test_commands_print_what_the_page_shows(page, tmp_path):
    """The README loads the example fleet, and every other page starts from it."""
    shown = _COMMAND.findall("".join(blocks("console", page)))
    typed = [command for command, _ in shown]
    loading = "true" if page == README else "placement apply etc/fleet.yaml"

    _, *printed = printed_by([loading, *typed], tmp_path)

    assert shown
    assert list(zip(typed, printed, strict=True)) == shown


def test_the_http_tour_gets_the_answers_that_it_shows(tmp_path):
    """A json block shows some keys of the last answer to the script before it."""
    scripts, shown = [], {}
    for language, text in _FENCED.findall((ROOT / "docs/http-tour.md").read_text()):
        if language == "bash":
            scripts.append(text)
        else:
            shown[len(scripts) - 1] = json.loads(text)

    printed = printed_by(scripts, tmp_path)

    answers = [[json.loads(line) for line in each.splitlines() if line] for each in printed]
    assert [answer for each in answers for answer in each if "errors" in answer] == []
    assert shown
    assert {at: {key: answers[at][-1][key] for key in shown[at]} for at in shown} == shown


def test_the_story_of_an_fpga_slot_goes_as_told(tmp_path):
    [script] = blocks("bash", ROOT / "docs/traits.md")

    lines = printed_by([script], tmp_path)[0].splitlines()

    assert [line for line in lines if line.isdigit()] == re.findall(r"# (\d{3})", script)
    answers = [json.loads(line) for line in lines if line.startswith("{")]
    offers = [len(each["allocation_requests"]) for each in answers if "allocation_requests" in each]
    assert offers == [0, 1]
    refusal, history = answers[-2:]
    assert refusal["errors"][0]["code"] == "placement.trait.in_use"
    changes = [(each["added"], each["removed"]) for each in history["history"]]
    assert changes == [([], ["CUSTOM_FUNCTION_SSL"]), (["CUSTOM_FUNCTION_SSL"], [])]


def test_the_tables_of_docs_list_every_page():
    _, tables = README.read_text().split("\n## Docs\n")
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", tables))

    assert linked == {page.name for page in PAGES}


def prose(page):
    return _FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, folder):
    path, _, anchor = link.partition("#")
    target = folder / path
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES, *ROOT.glob("api-ref/*.md")]:
        for link in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"]+)', prose(page)):
            if not resolves(page.name + link if link.startswith("#") else link, page.parent):
                broken.append(f"{page.name}: {link}")

    assert broken == []


def test_every_page_that_the_source_names_exists():
    files = [ROOT / "Makefile", ROOT / "api-ref/openapi.json", *ROOT.glob("etc/**/*.*")]
    files = [each for each in files if each.suffix != ".pyc"]
    for folder in ("placement", "benchmarks", "tests"):
        files += (ROOT / folder).rglob("*.py")
    named = {link for file in files for link in _NAMED_PAGE.findall(file.read_text())}

    assert "docs/concepts.md" in named
    assert [link for link in sorted(named) if not resolves(link, ROOT)] == []
