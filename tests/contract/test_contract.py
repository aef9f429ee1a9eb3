"""Runs each YAML file of this folder with gabbi, over HTTP, on an empty database.

Three things are added to gabbi's format. `<name>` stands for that name's uuid, `at` is a request's
microversion, and `providers` lists what exists beforehand, as arguments to `Api.provider`. A file
is one pytest test, so its requests stay in order.
"""

import re
import unittest
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from gabbi import handlers, suitemaker

from tests.support.calls.api import credentials, uuid_of
from tests.support.processes.servers import threaded_server
from tests.support.reference.openapi import validate_response, version_of

FILES = sorted(Path(__file__).parent.glob("*.yaml"))


def load(path):
    suite = yaml.safe_load(re.sub(r"<([\w-]+)>", lambda name: uuid_of(name[1]), path.read_text()))
    headers = credentials() | {"Content-Type": "application/json"}
    suite["defaults"] = {
        "request_headers": {name.lower(): value for name, value in headers.items()},
        "cert_validate": False,  # loading the certificates takes longer than a request
    }
    for test in suite["tests"]:
        if version := test.pop("at", None):
            test.setdefault("request_headers", {})["openstack-api-version"] = f"placement {version}"
    return suite


class FitsTheReference(handlers.base.ResponseHandler):
    test_key_suffix = "reference"

    def __call__(self, test):
        headers = dict(test.response)
        method, status = test.test_data["method"], int(headers["status"])
        validate_response(method, test.url, version_of(headers), status, headers, test.output)


def failures(path, suite, url):
    address = urlsplit(url)
    tests = suitemaker.test_suite_from_dict(
        unittest.defaultTestLoader,
        path.stem,
        suite,
        str(path.parent),
        address.hostname,
        address.port,
        fixture_module=None,
        intercept=None,
        handlers=[handler() for handler in (*handlers.RESPONSE_HANDLERS, FitsTheReference)],
    )
    result = tests.run(unittest.TestResult())
    assert result.testsRun == len(suite["tests"])
    return [
        f"{test.test_data['name']}: {trace.rpartition('AssertionError: ')[2]}"
        for test, trace in result.failures + result.errors
    ]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_contract(path, api):
    suite = load(path)
    for name, arguments in suite.get("providers", {}).items():
        api.provider(name, **arguments)

    with threaded_server(api.app) as url:
        failed = failures(path, suite, url)

    assert not failed, "\n".join(failed)
