"""Fixtures for every test.

PLACEMENT_TEST_ENGINE is sqlite (the default), postgresql, mariadb or mysql.
PLACEMENT_TEST_POSTGRESQL, PLACEMENT_TEST_MARIADB and PLACEMENT_TEST_MYSQL each give the URL of a
server on which the tests may create databases.
"""

import contextlib
import gc
import logging
import signal

import pytest

from placement.db import schema
from placement.db.connection.database import Database
from placement.db.connection.transaction import Wariness
from placement.model.settings import DatabaseSettings
from placement.service import verify
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.processes import servers
from tests.support.storage import databases


def pytest_configure():
    if databases.ENGINE not in databases.ENGINES:
        raise pytest.UsageError(f"PLACEMENT_TEST_ENGINE must be one of {databases.ENGINES}.")
    # At Python's default of 700, collecting garbage takes a tenth of the tests' own CPU time.
    gc.set_threshold(50_000)
    # A run that was started in the background ignores SIGINT, and would pass that on to programs.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Spare each garbage collection the modules and the tests, which last for the whole run."""
    gc.freeze()


def pytest_report_header():
    return f"database engine: {databases.ENGINE}"


@pytest.fixture(autouse=True)
def _root_logger():
    """Undo what a command that runs in this process does to logging, for the next test's sake."""
    before = logging.root.level, set(logging.root.handlers)
    yield
    logging.root.setLevel(before[0])
    for handler in set(logging.root.handlers) - before[1]:
        logging.root.removeHandler(handler)


@pytest.fixture(scope="session")
def session_database_url(tmp_path_factory):
    with databases.scratch_database(tmp_path_factory.mktemp("database")) as url:
        yield url


@pytest.fixture(scope="session")
def session_database(session_database_url):
    with contextlib.closing(Database(DatabaseSettings(session_database_url))) as database:
        database.write(schema.sync)
        yield database


@pytest.fixture
def database(session_database):
    """A synced database that holds only the standard names."""
    session_database.write(databases.wipe)
    session_database.wariness = Wariness()
    return session_database


@pytest.fixture
def verified(database):
    """For tests that race: at the end, `db verify` finds nothing."""
    yield
    assert database.read(verify.find_differences) == []


@pytest.fixture
def database_url(database, session_database_url):
    """The URL of `database`."""
    return session_database_url


@pytest.fixture
def empty_database_url(tmp_path):
    """The URL of a new database without a schema."""
    with databases.scratch_database(tmp_path) as url:
        yield url


@pytest.fixture
def make_api(database, database_url):
    """Each call is one more worker on `database`: `make_api(max_groups=2)`."""

    def make(**overrides):
        return Api(apps.build_app(apps.settings_for(database_url, **overrides), database))

    return make


@pytest.fixture
def api(make_api):
    return make_api()


@pytest.fixture
def statements(database):
    """The SQL that `database` has run. Clear the list before the request that is counted."""
    with databases.recorded_statements(database) as recorded:
        yield recorded


@pytest.fixture
def server(database_url, tmp_path_factory):
    """`server(workers=2)` starts gunicorn on `database` with noauth2, and returns its URL.

    `config` is more text for placement.conf.
    """
    with contextlib.ExitStack() as running:

        def start(workers=1, config=""):
            folder = tmp_path_factory.mktemp("server")
            return running.enter_context(
                servers.gunicorn_server(folder, database_url, workers, config)
            )

        yield start
