"""Marks every test that takes a database fixture as `engine`. The others need to run only once."""

import pytest

_DATABASE_FIXTURES = {"session_database_url", "empty_database_url"}
# These test a client or a web server, and meet the database only through routes tested elsewhere.
_ABOVE_THE_DATABASE = (
    "tests/agent/test_command.py",
    "tests/client/",
    "tests/api/surface/test_api_reference",
    "tests/api/surface/test_generated_requests.py",
    "tests/server/test_hosting.py",
    "tests/server/test_middleware.py",
    "tests/api/surface/test_routes.py",
    "tests/api/access/test_tenants.py",
    "tests/api/surface/test_ui.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(_ABOVE_THE_DATABASE):
            continue
        if _DATABASE_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.engine)
