import socket
import stat
import sys
import urllib.error
import urllib.parse
import urllib.request

import pytest
import sqlalchemy as sa

from placement.cmd import manage
from placement.conf.loading import load
from placement.db import tables
from placement.model.errors import SetupError
from placement.wsgi.assembly import assemble
from tests.support import commands

PLACEMENT = commands.BIN / "placement"


def configure(folder, url, more=""):
    path = folder / "placement.conf"
    path.write_text(f"[placement_database]\nconnection = {url}\n{more}")
    return str(path)


@pytest.fixture
def run_manage(tmp_path, capsys):
    def run(url, *arguments):
        status = manage.main(["--config-file", configure(tmp_path, url), *arguments])
        return status, *capsys.readouterr()

    return run


def status_of(server, token):
    request = urllib.request.Request(f"{server.url}/resource_providers")
    if token:
        request.add_header("X-Auth-Token", token)
    try:
        with urllib.request.urlopen(request, timeout=commands.PATIENCE_SECONDS) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_sync_then_the_life_of_a_token(run_manage, tmp_path, empty_database_url):
    status, _, error = run_manage(empty_database_url, "token", "list")
    assert status == 1
    assert "db sync" in error
    assert run_manage(empty_database_url, "db", "sync")[0] == 0

    _, secret, _ = run_manage(empty_database_url, "token", "create", "--role=admin", "--name=[b]")
    client = assemble(load([configure(tmp_path, empty_database_url)])).test_client()
    headers = {"X-Auth-Token": secret.strip()}
    assert client.get("/resource_providers", headers=headers).status_code == 200

    _, listing, _ = run_manage(empty_database_url, "token", "list")
    assert "| 1  | [b]  | admin |" in listing
    assert secret.strip() not in listing

    assert run_manage(empty_database_url, "token", "revoke", "1")[0] == 0
    assert client.get("/resource_providers", headers=headers).status_code == 401


BAD_DATABASES = {
    "a malformed URL": ("nonsense", "malformed"),
    "another engine": ("oracle://host/name", "oracle is not supported"),
    "a missing folder": ("sqlite:///{folder}/absent/x.db", "unable to open"),
    "a file of another kind": ("sqlite:///{folder}/placement.conf", "not a database"),
    "a server that is down": ("postgresql://me:hunter2@127.0.0.1:{port}/x", "refused"),
}


@pytest.mark.parametrize(("url", "message"), BAD_DATABASES.values(), ids=list(BAD_DATABASES))
def test_a_bad_database_gets_one_line(run_manage, tmp_path, url, message):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = url.format(folder=tmp_path, port=deaf.getsockname()[1])
        status, output, error = run_manage(url, "db", "sync")

    assert (status, output, error.count("\n")) == (1, "", 1)
    assert message in error
    assert "hunter2" not in error


def test_start_up_needs_the_schema_or_leave_to_make_it(tmp_path, empty_database_url):
    with pytest.raises(SetupError, match="placement-manage db sync"):
        assemble(load([configure(tmp_path, empty_database_url)]))

    app = assemble(load([configure(tmp_path, empty_database_url, "sync_on_startup = true")]))

    assert app.test_client().get("/resource_providers").status_code == 401


def test_start_up_adds_standard_names_and_keeps_no_connection(tmp_path, database, database_url):
    avx = tables.traits.c.name == "HW_CPU_X86_AVX"
    database.write(sa.Connection.execute, sa.delete(tables.traits).where(avx))
    events = []
    listeners = {name: lambda *_, name=name: events.append(name) for name in ("connect", "close")}
    for name, listener in listeners.items():
        sa.event.listen(sa.Pool, name, listener)
    try:
        assemble(load([configure(tmp_path, database_url)]))
    finally:
        for name, listener in listeners.items():
            sa.event.remove(sa.Pool, name, listener)

    assert events.count("connect") == events.count("close") > 0
    assert database.read(sa.Connection.scalar, sa.select(tables.traits.c.id).where(avx))


def imported_by(home, code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    result = commands.run(home, sys.executable, "-c", script)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split())


def test_a_worker_imports_only_what_it_uses(run_manage, tmp_path):
    run_manage(f"sqlite:///{tmp_path}/x.db", "db", "sync")

    modules = imported_by(tmp_path, "from placement.wsgi.api import application")

    assert "flask" in modules
    assert not modules & {"alembic", "cliff", "psycopg", "pymysql", "rich"}


def test_help_lists_commands_without_importing_the_server(tmp_path):
    words = imported_by(tmp_path, "from placement.cmd.main import main; main(['--help'])")

    assert {"serve", "placement.cmd.serve"} <= words
    assert not words & {"flask", "gunicorn", "oslo_config", "sqlalchemy"}


def test_serve_writes_one_private_token_and_never_prints_it(tmp_path):
    path = tmp_path / ".local/share/placement" / socket.gethostname() / "admin-token"
    path.parent.mkdir(parents=True)
    path.write_text("from another database\n")

    with commands.serving(tmp_path, "--workers=1") as server:
        token = path.read_text().strip()
        address = urllib.parse.urlsplit(server.url)
        with socket.create_connection((address.hostname, address.port)):  # an idle client
            assert (status_of(server, None), status_of(server, token)) == (401, 200)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert str(path) in server.output
    assert token not in server.output

    commands.run(tmp_path, commands.BIN / "placement-manage", "token", "revoke", "1")
    with commands.serving(tmp_path, "--workers=1") as server:
        assert status_of(server, token) == 401
    assert path.read_text().strip() == token


BAD_STARTS = {
    "a misspelt strategy": ("[api]\nauth_strategy = tokn", "127.0.0.1:0", "'tokn'"),
    "a port out of range": ("", "127.0.0.1:99999", "99999 is not a valid port"),
}


@pytest.mark.parametrize(("config", "bind", "message"), BAD_STARTS.values(), ids=list(BAD_STARTS))
def test_serve_refuses_to_start_in_one_line(tmp_path, config, bind, message):
    (tmp_path / "placement.conf").write_text(config)

    result = commands.run(tmp_path, PLACEMENT, "serve", "--bind", bind)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
