"""Marks every test that takes a database fixture as `engine`. The others need to run only once."""

import pytest

_DATABASE_FIXTURES = {"session_database_url", "empty_database_url"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _DATABASE_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.engine)
