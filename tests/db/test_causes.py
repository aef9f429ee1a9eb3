"""Only an outage is reported as one. Any other failure of the database names its cause."""

import sqlite3
import sys
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

from placement.db.connection import engines, versions
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings
from tests.support.storage import databases

on_a_server = pytest.mark.skipif(databases.ENGINE == "sqlite", reason="needs a server")


def ask(url, question="SELECT 1"):
    with closing(Database(DatabaseSettings(url))) as database:
        return database.read(sa.Connection.scalar, sa.text(question))


def changed(url, **parts):
    return sa.make_url(url).set(**parts).render_as_string(hide_password=False)


def test_a_faulty_statement_is_no_outage(database_url):
    with pytest.raises(sa.exc.DBAPIError, match="no_such_column"):
        ask(database_url, "SELECT no_such_column FROM providers")


def test_a_database_that_does_not_exist_is_named(database_url):
    absent = f"{sa.make_url(database_url).database}_absent/x"

    with pytest.raises(SetupError, match="_absent/x cannot be opened"):
        ask(changed(database_url, database=absent))


@on_a_server
def test_an_unknown_account_is_named(database_url):
    with pytest.raises(SetupError, match="nobody_at_all"):
        ask(changed(database_url, username="nobody_at_all", password="wrong"))


@on_a_server
def test_an_unusable_certificate_is_named(database_url, tmp_path):
    if databases.BACKEND == "postgresql" and ask(database_url, "SHOW ssl") == "off":
        pytest.skip("libpq reads certificates only once the server offers TLS")
    path = tmp_path / "client.pem"
    path.write_text("not a certificate")
    keys = "sslmode=require&sslcert" if databases.BACKEND == "postgresql" else "ssl_cert"

    with pytest.raises(SetupError, match=r"client\.pem"):
        ask(f"{database_url}?{keys}={path}")


@pytest.mark.skipif(databases.ENGINE != "mariadb", reason="only MariaDB has such accounts")
def test_an_ed25519_account_works_or_names_its_package(database_url, monkeypatch):
    user = f"test_{uuid.uuid4().hex[:12]}"
    url = changed(database_url, username=user, password="secret")
    server = sa.create_engine(engines.parse_url(database_url), poolclass=sa.NullPool)
    with server.connect() as root:
        if not root.scalar(sa.text("SELECT count(*) FROM mysql.plugin WHERE name = 'ed25519'")):
            pytest.skip("the server has no ed25519 plugin")
        root.exec_driver_sql(
            f"GRANT SELECT ON * TO {user}@localhost IDENTIFIED VIA ed25519 USING PASSWORD('secret')"
        )
        try:
            assert ask(url) == 1
            monkeypatch.setattr("pymysql._auth._nacl_bindings", False)
            monkeypatch.setitem(sys.modules, "nacl", None)
            with pytest.raises(SetupError, match="needs the package pynacl"):
                ask(url)
        finally:
            root.exec_driver_sql(f"DROP USER {user}@localhost")


def test_an_engine_that_is_too_old_is_named(database_url, monkeypatch):
    monkeypatch.setattr(versions, "OLDEST", dict.fromkeys(versions.OLDEST, (99, 1)))

    with pytest.raises(SetupError, match=rf"(?i){databases.ENGINE} [\d.]+ is too old.* 99\.1 or"):
        ask(database_url)


@pytest.mark.parametrize(
    ("backend", "version", "name"),
    [
        ("sqlite", "3.34.1", "SQLite"),
        ("sqlite", "3.26.0", None),
        ("postgresql", "15.14 (Debian 15.14-0+deb12u1)", "PostgreSQL"),
        ("postgresql", "18beta1", "PostgreSQL"),
        ("postgresql", "9.6.24", None),
        ("mysql", "5.5.5-10.11.6-MariaDB-log", "MariaDB"),
        ("mysql", "10.3.39-MariaDB", None),
        ("mysql", "8.0.36-28.1", "MySQL"),  # Percona
        ("mysql", "5.7.44-log", None),
    ],
)
def test_versions_as_servers_write_them(backend, version, name):
    class Cursor(sqlite3.Cursor):
        def execute(self, _question):
            return super().execute("SELECT ?", [version])

    with closing(sqlite3.connect(":memory:")) as connection:
        if name:
            assert versions.identify(backend, connection.cursor(Cursor)) == name
        else:
            with pytest.raises(SetupError, match="too old"):
                versions.identify(backend, connection.cursor(Cursor))
