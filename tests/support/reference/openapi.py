"""Checks an answer against what the OpenAPI document says of its route and microversion."""

import functools
import json
from urllib.parse import unquote, urlsplit

import jsonschema_rs
from werkzeug.datastructures import Headers
from werkzeug.exceptions import NotFound
from werkzeug.routing import Map, Rule

from placement.api import versions
from placement.api.reference.document import openapi
from placement.api.reference.microversions import BY_NUMBER, at

# What a request can get that reaches no operation.
UNROUTED = ("400", "401", "404", "405", "406", "503")


def version_of(headers):
    """The microversion that an answer names. None if the request failed before one was agreed."""
    return Headers(headers).get(versions.HEADER, "").partition(" ")[2] or None


def validate_response(method, path, version, status, headers, body):
    """`path` may be a URL or have a query, `version` is as in "1.39", and `body` is not parsed."""
    if (method, status) == ("OPTIONS", 200):
        return  # a CORS preflight, which is answered before it reaches the API
    version = version or versions.FIRST.number
    where = f"{method} {path} at {version} gave {status}, but the API reference"
    expected = _expected(
        "get" if method == "HEAD" else method.lower(), _template(path), version, str(status)
    )
    assert expected, f"{where} has no such answer. See placement/api/reference/__init__.py."
    header_checks, body_checks = expected
    headers = Headers(headers)

    for name, check in header_checks.items():
        assert name in headers, f"{where} has the header {name}."
        _require(check, headers[name], f"{where} differs on {name}")
    if status < 400:
        extra = [n for n in openapi()["components"]["headers"] if n in headers]
        assert set(extra) <= set(header_checks), f"{where} lacks one of the headers {extra}."

    media_type = headers.get("Content-Type", "").partition(";")[0]
    if not body_checks:
        assert not body, f"{where} has no body."
        return
    assert media_type in body_checks, f"{where} has no body of type {media_type!r}."
    if media_type == "application/json" and method.upper() != "HEAD":
        _require(body_checks[media_type], json.loads(body), f"{where} differs")


def validator(schema, version):
    """Of any schema in the document, as the microversion `version` has it."""
    whole = at(schema, BY_NUMBER[version]) | {"components": {"schemas": _schemas(version)}}
    return jsonschema_rs.Draft202012Validator(whole, validate_formats=True)


def _require(check, value, message):
    try:
        check.validate(value)
    except jsonschema_rs.ValidationError as error:
        raise AssertionError(f"{message} at {error.instance_path}: {error.message[:500]}") from None


@functools.cache
def _schemas(version):
    return at(openapi()["components"]["schemas"], BY_NUMBER[version])


@functools.cache
def _router():
    rules = [Rule(p.replace("{", "<").replace("}", ">"), endpoint=p) for p in openapi()["paths"]]
    return Map(rules, merge_slashes=False).bind("")


def _template(path):
    try:
        return _router().match(unquote(urlsplit(path).path.replace("%2F", "-")))[0]
    except NotFound:
        return None


@functools.cache
def _expected(method, template, version, status):
    operation = at(openapi()["paths"].get(template, {}), BY_NUMBER[version]).get(method)
    if operation:
        response = _resolved(operation["responses"].get(status))
    else:
        response = openapi()["components"]["responses"][status] if status in UNROUTED else None
    return response and (
        _validators(response["headers"], version),
        _validators(response.get("content", {}), version),
    )


def _validators(parts, version):
    return {
        name: validator(_resolved(part).get("schema", {}), version) for name, part in parts.items()
    }


def _resolved(node):
    if not node or "$ref" not in node:
        return node
    *_, section, name = node["$ref"].split("/")
    return openapi()["components"][section][name]
