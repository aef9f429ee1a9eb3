"""Extensions are listed, and have no microversion of their own."""

import dataclasses

import pytest

from placement.api import routes
from placement.api.extensions import Extension
from placement.api.http.parameters import Parameter
from placement.api.reference import areas, document
from placement.api.reference.operations import operation
from tests.support.calls.api import error_of
from tests.support.reference.openapi import version_of


def listed(api):
    found = api.get("/extensions", expect=200).json["extensions"]
    return {each["name"]: each["routes"] for each in found}


def test_each_extension_is_listed_with_its_routes(api):
    provider = "/resource_providers/{uuid}"
    expected = {
        "extensions": ["GET /extensions"],
        "status": [f"GET {provider}/status", f"PUT {provider}/status"],
        "heartbeat": [f"POST {provider}/heartbeat", f"DELETE {provider}/heartbeat"],
        "trait-history": [f"GET {provider}/traits/history"],
    }

    found = listed(api)

    assert {name: found.get(name) for name in expected} == expected


def test_the_reference_marks_the_same_routes(api):
    marked = {
        (built["x-extension"], f"{method.upper()} {path}")
        for path, methods in document.openapi()["paths"].items()
        for method, built in methods.items()
        if "x-extension" in built
    }

    assert marked == {(n, r) for n, found in listed(api).items() for r in found if "?" not in r}


def test_a_query_key_can_be_an_extension(api, monkeypatch):
    key = Parameter("colour", "A colour.", "red", extension=Extension("paint", "Paints."))
    endpoint = dataclasses.replace(routes.root.route[0], query=(key,))
    monkeypatch.setattr(routes, "ALL", (endpoint,))

    built = operation(endpoint, areas.discovery.area.routes[endpoint.handler], "Discovery")

    assert built["parameters"][0]["x-extension"] == "paint"
    assert listed(api) == {"paint": ["GET /?colour"]}


@pytest.mark.parametrize("version", [None, "1.0", "1.22", "latest"])
def test_any_microversion_gets_the_newest_shapes(api, version):
    path = f"/resource_providers/{api.provider('host')}/heartbeat"

    answer = api.post(path, {"ttl": 9, "reporter": "a"}, version=version, expect=204)
    refusal = api.post(path, {"ttl": 9, "reporter": "b"}, version=version, expect=409)

    assert version_of(answer.headers) == "1.39"
    assert error_of(refusal)["code"] == "placement.heartbeat.conflict"


def test_a_microversion_that_does_not_exist_is_still_refused(api):
    api.get("/extensions", version="1.40", expect=406)
