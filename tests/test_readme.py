import json
import re
from pathlib import Path

from placement.model.local import DEFAULT_ADDRESS
from tests.support import commands

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def first_block(language):
    return re.search(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)[1]


def test_the_first_screen_finds_and_claims_the_slot(tmp_path):
    script = first_block("bash")
    assert f"http://{DEFAULT_ADDRESS}" in script

    with commands.serving(tmp_path) as server:
        script = script.replace(f"http://{DEFAULT_ADDRESS}", server.url)
        result = commands.run(tmp_path, "bash", "-e", "-c", script)

    assert (result.returncode, result.stderr) == (0, "")
    answers = [json.loads(line) for line in result.stdout.splitlines() if line]
    assert [answer for answer in answers if "errors" in answer] == []
    before, after = (answer["allocation_requests"] for answer in answers[-2:])
    assert before == [json.loads(first_block("json"))]
    assert after == []


def test_the_table_of_docs_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", README))

    assert linked == {page.name for page in ROOT.glob("docs/*.md")}
