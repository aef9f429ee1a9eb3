"""The [placement_database] options and URLs of existing files."""

import logging
import math
import socket
from contextlib import closing

import pytest
import sqlalchemy as sa

from placement.conf.loading import load
from placement.db import readiness
from placement.db.connection import driver, engines
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.model.settings import DatabaseSettings
from tests.support.storage import databases

URLS = {
    "postgresql+psycopg2://u:p%40@h/d?sslmode=require": (
        "postgresql+psycopg://u:p%40@h/d?sslmode=require"
    ),
    "mysql+pymysql://u:p@h/d?charset=utf8&ssl_ca=ca.pem": (
        "mysql+pymysql://u:p@h/d?charset=utf8mb4&ssl_ca=ca.pem"
    ),
    "mysql://me@site:p@h/d?use_unicode=0": "mysql+pymysql://me%40site:p@h/d?charset=utf8mb4",
    "mysql+pymysql://u@h/d?charset=utf8&plugin=dbcounter": "mysql+pymysql://u@h/d?charset=utf8mb4",
    "sqlite:////home/me@site/x.db": "sqlite+pysqlite:////home/me@site/x.db",
}


@pytest.mark.parametrize(("written", "used"), URLS.items())
def test_an_existing_url_gets_our_driver_and_keeps_its_parameters(written, used):
    assert engines.parse_url(written) == sa.make_url(used)


# Parameters for the URL, a question about the session, and its right answer.
SESSIONS = {
    "sqlite": ("", "SELECT * FROM pragma_synchronous, pragma_journal_mode", (2, "wal")),
    "postgresql": (
        "application_name=books&client_encoding=utf8",
        "SHOW application_name",
        ("books",),
    ),
    "mysql": (
        "charset=utf8&collation=utf8_general_ci&use_unicode=0&autocommit=1&binary_prefix=true",
        "SELECT @@character_set_client, @@autocommit, @@sql_mode LIKE '%STRICT_ALL_TABLES%'",
        ("utf8mb4", 0, 1),
    ),
}


def test_no_option_weakens_the_session(database_url, tmp_path):
    parameters, question, answer = SESSIONS[databases.BACKEND]
    path = tmp_path / "placement.conf"
    path.write_text(
        f"[placement_database]\nconnection = {database_url}\nconnection_parameters = {parameters}\n"
        "mysql_sql_mode =\nsqlite_synchronous = false\n"
    )

    with closing(Database(load([str(path)]).settings.database)) as database:
        assert database.write(lambda each: each.execute(sa.text(question)).one()) == answer


def test_connection_debug_logs_statements(tmp_path, caplog):
    caplog.set_level(logging.NOTSET, "sqlalchemy.engine")  # and restores it afterwards
    settings = DatabaseSettings(f"sqlite:///{tmp_path}/x.db", connection_debug=50)

    with closing(Database(settings)) as database:
        database.read(sa.Connection.scalar, sa.text("SELECT 42"))

    assert "SELECT 42" in caplog.messages


class TooManyWaits(Exception):
    pass


@pytest.fixture
def pauses(monkeypatch):
    """Return a list that gains each wait in place of sleeping. The twentieth raises an error."""
    taken = []

    def sleep(seconds):
        taken.append(seconds)
        if len(taken) == 20:
            raise TooManyWaits

    monkeypatch.setattr(readiness.time, "sleep", sleep)
    return taken


@pytest.fixture(params=["postgresql", "mysql"])
def dead_url(request):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        yield f"{request.param}://me@127.0.0.1:{not_listening.getsockname()[1]}/x"


@pytest.mark.parametrize("retries", [0, 3])
def test_a_server_that_is_down_is_tried_again(dead_url, pauses, retries):
    readiness.wait_for_server(DatabaseSettings(dead_url, max_retries=retries, retry_interval=7))

    assert pauses == [7] * retries


def test_minus_one_never_gives_up(dead_url, pauses):
    with pytest.raises(TooManyWaits):
        readiness.wait_for_server(DatabaseSettings(dead_url, max_retries=-1))


@pytest.mark.parametrize("suffix", ["", "_absent"], ids=["a good URL", "a wrong name"])
def test_a_server_that_answers_is_not_waited_for(database_url, pauses, suffix):
    readiness.wait_for_server(DatabaseSettings(database_url + suffix, max_retries=-1))

    assert pauses == []


@pytest.mark.skipif(databases.ENGINE != "postgresql", reason="only PostgreSQL keeps plans")
def test_a_slow_transaction_makes_its_session_plan_again(database_url, monkeypatch):
    with closing(Database(DatabaseSettings(database_url))) as database:

        def first_step(scans):
            """Return the first step of a prepared statement's plan, made under that setting."""
            with database.reader.connect() as connection:
                run = connection.connection.driver_connection.execute
                run(f"SET enable_seqscan = {scans}")
                run(f"SET enable_indexscan = {not scans}")
                return run("EXPLAIN EXECUTE kept", prepare=False).fetchone()[0].split()[0]

        monkeypatch.setattr(driver, "_SLOW_SECONDS", math.inf)
        database.read_autocommit(
            sa.Connection.exec_driver_sql, "PREPARE kept AS SELECT * FROM trees WHERE id = 1"
        )
        assert [first_step(True), first_step(False)] == ["Seq", "Seq"]

        monkeypatch.setattr(driver, "_SLOW_SECONDS", 0)
        assert [first_step(False), first_step(False)] == ["Seq", "Index"]


def test_a_prepared_statement_runs_again_after_a_table_is_dropped(database):
    one = Prepared(sa.select(sa.literal_column("1")))

    with database.transaction() as connection:
        for _ in range(3):  # so that psycopg prepares one of its own
            connection.execute(sa.text("SELECT 2"))
        assert one.rows(connection) == [(1,)]
        connection.execute(sa.text("CREATE TABLE passing (id INTEGER)"))
        connection.execute(sa.text("DROP TABLE passing"))

        assert one.rows(connection) == [(1,)]
