"""The commands on /docs, copied from the page and run by a shell on the sample fleet."""

import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from placement.api import routes
from placement.api.reference import answers, curl, document, page
from placement.api.reference.examples import all_examples
from tests.support.reference.examples import answer_from, comparable, sample_service

EXAMPLES = all_examples()
RECORD = "Run `python -m tests.support.reference.examples`, and then `make api-ref`."


def blocks(rendered, kind):
    """The text of each example's <pre> of this class, by the example's name."""
    parts = re.findall(r'<div id="example-(.*?)">(.*?)</div>', rendered, re.DOTALL)
    return {
        name: html.unescape(found[1])
        for name, part in parts
        if (found := re.search(f'<pre class="{kind}">(.*?)</pre>', part, re.DOTALL))
    }


@pytest.fixture(scope="module")
def commands():
    return blocks(page.render("http://service"), "command")


@pytest.fixture(scope="module")
def shown():
    return blocks(page.render("http://service"), "answer")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    if not shutil.which("curl"):
        pytest.skip("There is no curl on PATH.")
    with sample_service(tmp_path_factory.mktemp("sample")) as running:
        yield running


def test_every_route_has_a_command(commands):
    assert {endpoint.handler.__name__ for endpoint in routes.ALL} <= set(commands)


@pytest.mark.parametrize("name", [name for name, each in EXAMPLES.items() if not each.excerpt])
def test_the_command_gets_the_answer_shown(service, commands, shown, name):
    answer = answer_from(service, EXAMPLES[name], commands)

    assert comparable(answer) == comparable(json.loads(shown.get(name, "null"))), RECORD


@pytest.mark.parametrize("name", [name for name, each in EXAMPLES.items() if each.excerpt])
def test_an_excerpt_is_part_of_the_answer(service, commands, shown, name):
    answer = answer_from(service, EXAMPLES[name], commands)

    if isinstance(answer, dict):
        for key, part in json.loads(shown[name]).items():
            assert answer[key][: len(part)] == part
    else:
        assert shown[name] in answer


def test_the_documents_answers_are_recorded_ones():
    made_up = [
        (operation["operationId"], status)
        for methods in document.openapi()["paths"].values()
        for newest in methods.values()
        for operation in (newest, *newest.get("x-older", []))
        for status, response in operation["responses"].items()
        for content in response.get("content", {}).values()
        if "example" in content
        and content["example"] != answers.newest_answer(operation["operationId"], int(status))
    ]

    assert not made_up, "Each needs an example in placement/api/reference/examples.py."


def test_the_dates_follow_the_day_on_which_the_page_is_read():
    a_year_later = page.render_shifted("", 365)

    for kind in ("command", "answer"):
        assert '"end": "2028-01-07T09:00:00Z"' in blocks(a_year_later, kind)["move_reservation_end"]


def test_a_shell_expands_nothing_but_the_two_variables():
    awkward = "it's $HOME `pwd` \\ \" ! & é"
    example = replace(
        EXAMPLES["replace_pool"], target="a$b", query={"q": '"$x`'}, body={"hosts": awkward}
    )
    script = "curl() { printf '%s\\n' \"$@\"; }\n" + curl.command(example, 0)
    variables = {"PLACEMENT_URL": "/prefix", "PLACEMENT_TOKEN": "two words"}

    arguments = subprocess.check_output(["/bin/sh", "-c", script], env=variables, text=True)

    address, _, token, *_, body = arguments.splitlines()[3:]
    assert address == "/prefix/pools/a%24b?q=%22%24x%60"
    assert token == "X-Auth-Token: two words"
    assert json.loads(body) == {"hosts": awkward}
