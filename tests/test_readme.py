import json
import re
from pathlib import Path

from placement.model.local import DEFAULT_ADDRESS
from tests.support import commands

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def first_block(language, page=README):
    return re.search(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


def lines_printed_by(script, tmp_path):
    assert f"http://{DEFAULT_ADDRESS}" in script

    with commands.serving(tmp_path) as server:
        script = script.replace(f"http://{DEFAULT_ADDRESS}", server.url)
        result = commands.run(tmp_path, "bash", "-e", "-c", script)

    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_the_first_screen_finds_and_claims_the_slot(tmp_path):
    answers = [json.loads(line) for line in lines_printed_by(first_block("bash"), tmp_path) if line]

    assert [answer for answer in answers if "errors" in answer] == []
    before, after = (answer["allocation_requests"] for answer in answers[-2:])
    assert before == [json.loads(first_block("json"))]
    assert after == []


def test_the_story_of_an_fpga_slot_goes_as_told(tmp_path):
    script = first_block("bash", (ROOT / "docs/traits.md").read_text())

    lines = lines_printed_by(script, tmp_path)

    assert [line for line in lines if line.isdigit()] == re.findall(r"# (\d{3})", script)
    answers = [json.loads(line) for line in lines if line.startswith("{")]
    offers = [len(each["allocation_requests"]) for each in answers if "allocation_requests" in each]
    assert offers == [0, 1]
    refusal, history = answers[-2:]
    assert refusal["errors"][0]["code"] == "placement.trait.in_use"
    changes = [(each["added"], each["removed"]) for each in history["history"]]
    assert changes == [([], ["CUSTOM_FUNCTION_SSL"]), (["CUSTOM_FUNCTION_SSL"], [])]


def test_the_table_of_docs_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", README))

    assert linked == {page.name for page in ROOT.glob("docs/*.md")}
