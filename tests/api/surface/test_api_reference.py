import html
import json
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import openapi_spec_validator
import pytest

from placement.api import routes, versions
from placement.api.reference import areas, document, page
from placement.api.reference.__main__ import files
from placement.api.reference.json_schema import example_of, record, text
from placement.api.reference.members import members
from placement.api.reference.microversions import BY_NUMBER, at, before
from placement.api.schemas import bodies
from tests.support.reference import shapes
from tests.support.reference.openapi import validate_response, validator

JSON = "application/json"
NEWEST = versions.LATEST.number


def operations():
    for path, methods in document.openapi()["paths"].items():
        for method, newest in methods.items():
            for operation in (newest, *newest.get("x-older", [])):
                yield method.upper(), path, operation


def contents(operation):
    for part in (operation.get("requestBody", {}), *operation["responses"].values()):
        yield from (each for each in part.get("content", {}).values() if "example" in each)


def request_schema(method, path):
    return document.openapi()["paths"][path][method]["requestBody"]["content"][JSON]["schema"]


def test_every_route_is_described():
    described = {
        handler for area in areas.ALL for handler, each in area.routes.items() if each.answers
    }

    missing = [f"{e.method} {e.path}" for e in routes.ALL if e.handler not in described]

    assert not missing, "placement/api/reference/__init__.py says how to describe a route."


def test_every_field_and_parameter_is_explained():
    unexplained = set()
    for method, path, operation in operations():
        named = [(each["name"], each) for each in operation["parameters"] if "$ref" not in each]
        for content in contents(operation):
            named += [(member.path, member.schema) for member in members(content["schema"])]
        unexplained |= {(method, path, name) for name, each in named if not each.get("description")}

    assert not unexplained


@pytest.mark.parametrize("name", ["openapi.json", "versions.md"])
def test_the_committed_file_is_current(name):
    read = json.loads if name.endswith(".json") else bytes  # releases of orjson spell 1e38 apart
    committed = (Path(__file__).parents[3] / "api-ref" / name).read_bytes()

    is_current = read(committed) == read(files()[name])

    assert is_current, "Run `make api-ref`."


def test_the_clients_types_are_current():
    is_current = shapes.FILE.read_text() == shapes.source(shapes.committed_document())

    assert is_current, "Run `make api-ref`."


def test_an_object_that_has_no_type_in_the_client_is_named():
    document = shapes.committed_document()
    answer = document["paths"]["/identity"]["get"]["responses"]["200"]["content"]
    answer["application/json"]["schema"]["properties"]["new"] = record(inner=text("x"))

    with pytest.raises(LookupError, match="`new` of `GET /identity 200` needs one name"):
        shapes.source(document)


def test_the_document_is_valid_openapi():
    openapi_spec_validator.OpenAPIV31SpecValidator(json.loads(files()["openapi.json"])).validate()


def test_every_example_fits_its_schema():
    misfits = [
        (method, path, error.message)
        for method, path, operation in operations()
        for content in contents(operation)
        for error in validator(content["schema"], NEWEST).iter_errors(content["example"])
    ]

    assert not misfits


def test_the_service_takes_every_request_example_at_its_version():
    endpoints = {(each.method, each.path, each.since.number): each for each in routes.ALL}
    for method, path, operation in operations():
        if body := endpoints[method, path, operation["x-since"]].body:
            content = operation["requestBody"]["content"][JSON]
            examples = {versions.LATEST: content["example"]} | {
                before(BY_NUMBER[old["x-until"]]): example_of(old)
                for old in content["schema"].get("x-older", [])
            }
            for version, example in examples.items():
                assert validator(content["schema"], version.number).is_valid(example), path
                bodies.load(example, body, version)


OWNED = {"allocations", "project_id", "user_id"}


@pytest.mark.parametrize(
    ("version", "kind", "required"),
    [
        ("1.7", "array", {"allocations"}),
        ("1.11", "array", OWNED),
        ("1.12", "object", OWNED),
        ("1.28", "object", OWNED | {"consumer_generation"}),
        ("1.38", "object", OWNED | {"consumer_generation", "consumer_type"}),
    ],
)
def test_a_claim_has_the_shape_of_its_version(version, kind, required):
    schema = at(request_schema("put", "/allocations/{consumer_uuid}"), BY_NUMBER[version])

    assert schema["properties"]["allocations"]["type"] == kind
    assert set(schema["required"]) == required


def test_a_field_is_no_older_than_the_shape_that_brought_it():
    schema = request_schema("put", "/resource_providers/{uuid}/aggregates")

    assert schema["properties"]["aggregates"]["x-since"] == "1.19"
    assert schema["properties"]["aggregates"]["description"].endswith("Since 1.19.")


def test_an_operation_has_the_form_of_its_version():
    methods = document.openapi()["paths"]["/resource_classes/{name}"]

    found = [at(methods, BY_NUMBER[v]).get("put", {}) for v in ("1.1", "1.6", "1.7")]

    assert [each.get("operationId") for each in found] == [None, "rename_class", "ensure_class"]


WRONG_ANSWERS = {
    "a field too many": ({"extra": 1}, {}, "'extra' was unexpected"),
    "a field of the wrong type": ({"generation": "0"}, {}, "not of type"),
    "a header before its version": ({}, {"version": "1.14"}, "lacks one of the headers"),
    "a header missing": ({}, {"headers": {}}, "has the header"),
    "a field missing": ({}, {"body": "{}"}, "required property"),
    "a status that the route lacks": ({}, {"status": 202}, "no such answer"),
    "a route that is not described": ({}, {"path": "/elsewhere"}, "no such answer"),
}


@pytest.mark.parametrize(
    ("fields", "changes", "complaint"), WRONG_ANSWERS.values(), ids=list(WRONG_ANSWERS)
)
def test_a_wrong_answer_is_noticed(api, fields, changes, complaint):
    path = f"/resource_providers/{api.provider('host')}"
    response = api.get(path)
    answer = {
        "method": "GET",
        "path": path,
        "version": NEWEST,
        "status": 200,
        "headers": response.headers,
        "body": json.dumps(response.json | fields),
    }

    with pytest.raises(AssertionError, match=complaint):
        validate_response(**answer | changes)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.links = set(), [], set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.links |= {value for name, value in attributes if name in ("href", "src")}


@pytest.mark.parametrize("prefix", ["", "/placement"])
def test_the_reference_is_open_and_needs_nothing_else(api, prefix):
    options = {"token": None, "version": None, "base_url": f"http://localhost{prefix}"}

    served = api.get("/openapi.json", expect=200, **options).json
    shown = Page(api.get("/docs", expect=200, **options).text)

    assert served == json.loads(files()["openapi.json"]) | {"servers": [{"url": prefix or "/"}]}
    elsewhere = shown.links - {f"#{each}" for each in shown.ids}
    assert elsewhere == {f"{prefix}/openapi.json", f"{prefix}/ui"}
    assert {endpoint.handler.__name__ for endpoint in routes.ALL} <= set(shown.ids)
    assert len(set(shown.ids)) == len(shown.ids)


def test_text_stays_text_on_the_page(monkeypatch):
    markup = '"><script>alert(1)</script>'
    info = {"title": markup, "description": markup}
    marked = document.openapi() | {"info": info}
    monkeypatch.setattr(document, "openapi", lambda: marked)

    assert "script" not in Page(page.render_shifted.__wrapped__(markup, 0)).tags


def test_the_address_of_the_service_stays_one_word_for_the_shell():
    url = "http://host:1/a b;$(pwd)'<i>"

    (word,) = re.findall("export PLACEMENT_URL=(.*)", page.render(url))

    assert "<" not in word
    assert shlex.split(html.unescape(word)) == [url]


def test_a_worker_starts_without_the_reference():
    code = "import sys, placement.api.app; print('placement.api.reference' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
