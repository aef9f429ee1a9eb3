"""The public surface, one line for each thing that a user's program can depend on.

`python -m tests.released.surface` adds what is new to surface.txt. No line is ever taken out.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
from importlib import metadata
from pathlib import Path
from unittest import mock

import placement.client
from placement.cmd import manage, status
from placement.cmd.main import Placement
from placement.cmd.tool import Tool
from placement.conf.options import list_opts

RELEASED = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]


def lines():
    return {*_routes(), *_commands(), *_options(), *_python()}


def _routes():
    document = json.loads((ROOT / "api-ref/openapi.json").read_text())
    yield from (
        f"code {code}" for code in re.findall(r'"(placement\.[a-z_.]+)"', json.dumps(document))
    )
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield route
            if policy := operation.get("x-policy"):
                yield f"{route} rule {policy['rule']}"
            queries = (each for each in operation["parameters"] if each.get("in") == "query")
            yield from (f"{route} ?{each['name']}" for each in queries)
            answer = operation["responses"].get("200", {})
            bodies = {"takes": operation.get("requestBody", {}), "gives": answer}
            for verb, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from (f"{route} {verb} {field}" for field in _fields(schema))


def _fields(schema, path=""):
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(inner, f"{path}.{name}")
    for inner in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _fields(inner, f"{path}[]")
    for alternative in schema.get("anyOf", ()):
        yield from _fields(alternative, path)


def _commands():
    application = Placement()
    for entry_point in metadata.distribution("fleet-placement").entry_points:
        yield f"entry point {entry_point.group} {entry_point.name}"
        if entry_point.group == "placement.commands":
            parser = entry_point.load()(application, None).get_parser("")
            yield from _arguments(f"placement {entry_point.name.replace('_', ' ')}", parser)
    for tool in (manage, status):
        with mock.patch.object(Tool, "run", lambda self, argv: self._parser):
            parser = tool.main()
        yield from _arguments(parser.prog, parser)


def _arguments(command, parser):
    yield f"command {command}"
    positions = [each for each in parser._actions if not each.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _arguments(f"{command} {name}", inner)
        elif not action.option_strings:
            yield f"command {command} argument {positions.index(action) + 1}"
        elif "formatter" not in action.container.title.lower():  # those options are cliff's
            yield from (f"command {command} {flag}" for flag in action.option_strings)


def _options():
    for section, options in list_opts():
        yield from (f"option [{section}] {option.name}" for option in options)


def _python():
    client = pkgutil.iter_modules(placement.client.__path__, "placement.client.")
    yield from (f"python placement.client.{name}" for name in placement.client.__all__)
    for module_name in (*(each.name for each in client), "placement.model.errors"):
        for name, thing in vars(importlib.import_module(module_name)).items():
            if not name.startswith("_") and getattr(thing, "__module__", None) == module_name:
                yield from _described(f"python {module_name}.{name}", thing)


def _described(name, thing):
    if inspect.isfunction(thing):
        yield from _signature(name, thing)
        return
    yield name
    if inspect.isclass(thing):
        if issubclass(thing, Exception):
            yield from (f"{name} is {base.__name__}" for base in thing.__mro__[1:-3])
        yield from (f"{name}.{field}" for field in getattr(thing, "__annotations__", ()))
        for member, value in vars(thing).items():
            if member == "__init__" or not member.startswith("_"):
                yield from _described(f"{name}.{member}", value)


def _signature(name, function):
    """One line has the required parameters, so that a new one shows as a break."""
    parameters = inspect.signature(function).parameters.values()
    plain = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    required = [each.name for each in plain if each.default is each.empty]
    yield f"{name}({', '.join(required)})"
    for position, each in enumerate(parameters):
        if each.name not in required:
            place = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            yield f"{name} takes {each.name}{place}"


if __name__ == "__main__":
    earlier = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(lines().union(earlier))))
