import json
import socket
import stat
import sys
import urllib.error
import urllib.parse
import urllib.request
from contextlib import closing

import pytest
import sqlalchemy as sa

from placement.cmd import manage
from placement.conf.loading import load
from placement.db import schema, tables
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings
from placement.wsgi.assembly import assemble
from tests.commands.conftest import configure
from tests.support.processes import commands
from tests.support.storage.openstack_database import OpenStackDatabase

PLACEMENT = commands.BIN / "placement"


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


def test_a_token_can_expire_and_a_role_that_no_rule_names_gets_a_warning(run_manage, synced_url):
    def create(*options):
        return run_manage(synced_url, "token", "create", *options)

    assert "no policy rule names the role schedular" in create("--role=schedular")[2]
    assert create("--role=tenant", "--project=lab", "--expires=2100-01-01T01:00+01:00")[2] == ""
    assert "2100-01-01 00:00:00" in run_manage(synced_url, "token", "list")[1]
    assert "needs --project" in create("--role=tenant")[2]
    assert "neither a duration" in create("--role=admin", "--expires=soon")[2]


def test_a_deployment_from_nothing(run_manage, upgrade_check, empty_database_url):
    url = empty_database_url
    assert run_manage(url, "db", "version") == (0, "None\n", "")
    assert upgrade_check(url)[0] == 2
    assert run_manage(url, "db", "online_data_migrations")[0] == 2
    assert "no schema to stamp" in run_manage(url, "db", "stamp", "head")[2]

    assert run_manage(url, "db", "sync")[0] == 0

    assert run_manage(url, "db", "stamp", schema.NEWEST_REVISION)[0] == 0
    assert run_manage(url, "db", "version") == (0, f"{schema.NEWEST_REVISION}\n", "")
    assert run_manage(url, "db", "online_data_migrations")[0] == 0
    assert run_manage(url, "db", "online_data_migrations", "--max-count", "50")[0] == 0
    status, table, _ = upgrade_check(url)
    assert (status, table.count("Result: Success")) == (0, 2)
    assert "The database has no providers." in table


@pytest.fixture
def synced_url(run_manage, tmp_path):
    url = f"sqlite:///{tmp_path}/synced.db"
    run_manage(url, "db", "sync")
    return url


def alter(url, statement):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(statement)


def test_stamp_restores_a_lost_revision_but_takes_no_foreign_one(run_manage, synced_url):
    alter(synced_url, f"DROP TABLE {schema.VERSION_TABLE}")

    for revision, message in [("b4ed3a175331", "id of OpenStack Placement"), ("7", "no revision")]:
        status, _, error = run_manage(synced_url, "db", "stamp", revision)
        assert (status, message in error) == (1, True)
    assert run_manage(synced_url, "db", "version")[1] == "None\n"

    assert run_manage(synced_url, "db", "stamp", "head")[0] == 0
    assert run_manage(synced_url, "db", "version")[1] == f"{schema.NEWEST_REVISION}\n"


@pytest.mark.parametrize("count", ["0", "-1", "many", ""])
def test_a_bad_max_count_exits_with_127(run_manage, tmp_path, count):
    url = f"sqlite:///{tmp_path}/x.db"

    assert run_manage(url, "db", "online_data_migrations", "--max-count", count)[0] == 127


@pytest.mark.parametrize(("revision", "result"), [("0000", 1), ("9999", 2)])
def test_an_older_schema_warns_and_a_newer_one_fails(upgrade_check, synced_url, revision, result):
    alter(synced_url, f"UPDATE {schema.VERSION_TABLE} SET version_num = '{revision}'")

    status, output, _ = upgrade_check(synced_url, "--json")

    results = {each["check"]: each["result"] for each in json.loads(output)["checks"]}
    assert (status, results) == (result, {"Schema": result, "Policy": 0})


def test_a_broken_policy_fails_the_check_and_a_lost_database_aborts_it(
    upgrade_check, synced_url, tmp_path
):
    (tmp_path / "policy.yaml").write_text('"admin_api": [')

    status, table, _ = upgrade_check(synced_url)

    assert (status, "policy cannot be loaded" in table) == (2, True)
    assert upgrade_check(f"sqlite:///{tmp_path}/absent/x.db")[0] == 255


def test_an_absent_policy_file_is_noted(upgrade_check, synced_url):
    status, report, _ = upgrade_check(synced_url, "--json", more="[oslo_policy]\npolicy_file = x")

    assert (status, "names x, which does not exist" in report) == (0, True)


def test_a_half_made_schema_is_explained(run_manage, empty_database_url):
    with closing(Database(DatabaseSettings(empty_database_url))) as database:
        database.write(tables.resource_classes.create)

    for command in (["sync"], ["import", "sqlite:///old.db"]):
        status, _, error = run_manage(empty_database_url, "db", *command)
        assert (status, "creation was interrupted" in error) == (1, True)


def test_a_database_of_openstack_placement_is_left_as_it_is(
    run_manage, upgrade_check, tmp_path, empty_database_url
):
    url = empty_database_url
    engine = OpenStackDatabase(url).engine

    def state():
        return sa.inspect(engine).get_table_names(), [
            p.read_bytes() for p in tmp_path.glob("*.db*")
        ]

    before = state()
    for command, expected in {
        "db sync": 1,
        "db version": 1,
        "db stamp head": 1,
        "db stamp b4ed3a175331": 1,
        "db online_data_migrations": 2,
        "token create --role admin": 1,
    }.items():
        status, _, error = run_manage(url, *command.split())
        assert (status, "db import" in error) == (expected, True), command
    status, report, _ = upgrade_check(url, "--json")
    assert (status, "db import" in report) == (2, True)
    for more in ("", "sync_on_startup = true"):
        with pytest.raises(SetupError, match="db import"):
            assemble(load([configure(tmp_path, url, more)]))

    assert state() == before


LINES = {
    "--config-file a/placement.conf db sync": "a",
    "db --config-file a/placement.conf sync": "a",
    "db sync --config-file=a/placement.conf --debug": "a",
    "--config-file a/placement.conf db sync --config-dir b": "b",
    "--config-dir b db sync --config-file a/placement.conf": "a",
    "--config-dir b --config-dir a db sync": "a",
    "--config-dir empty db sync": "usual",
}


@pytest.mark.parametrize(("line", "winner"), LINES.items(), ids=list(LINES))
def test_configuration_is_named_anywhere_and_the_last_wins(tmp_path, monkeypatch, line, winner):
    for name in ("a", "b", "usual"):
        (tmp_path / name).mkdir()
        configure(tmp_path / name, f"sqlite:///{name}.db")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OS_PLACEMENT_CONFIG_DIR", "usual")

    assert manage.main(line.split()) == 0
    assert [path.stem for path in tmp_path.glob("*.db")] == [winner]


def test_a_missing_config_folder_is_named(run_manage, tmp_path):
    status, _, error = run_manage("nonsense", "db", "sync", f"--config-dir={tmp_path}/absent")

    assert (status, f"folder {tmp_path}/absent: No such" in error) == (1, True)


def test_the_installed_status_command_lists_what_a_topic_offers(tmp_path):
    result = commands.run(tmp_path, commands.BIN / "placement-status", "upgrade")

    assert (result.returncode, "check" in result.stdout) == (0, True)


BAD_DATABASES = {
    "a malformed URL": ("nonsense", "malformed"),
    "another engine": ("oracle://host/name", "oracle is not supported"),
    "a missing folder": ("sqlite:///{folder}/absent/x.db", "unable to open"),
    "a file of another kind": ("sqlite:///{folder}/placement.conf", "not a database"),
    "a server that is down": ("postgresql://me:hunter2@127.0.0.1:{port}/x", "refused"),
    "an @ in a password": ("mysql://me:a@hunter2@127.0.0.1:{port}/x", "write it as %40"),
    "an unknown parameter": ("mysql://me:hunter2@127.0.0.1:{port}/x?colour=red", "colour"),
    "a word for a number": ("mysql://127.0.0.1:{port}/x?connect_timeout=soon", "soon"),
    "a missing plugin": ("mysql://127.0.0.1:{port}/x?plugin=absent", "absent"),
    "a missing certificate": ("mysql://127.0.0.1:{port}/x?ssl_ca={folder}/ca", "No such file"),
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
    "a fault after the log has gone to a file": (
        "[DEFAULT]\nlog_dir = .\n[oslo_policy]\nenforce_new_defaults = nope",
        "127.0.0.1:0",
        "line 4: [oslo_policy] enforce_new_defaults is 'nope', but must be true or false.\n",
    ),
    "a port out of range": ("", "127.0.0.1:99999", "99999 is not a valid port"),
}


@pytest.mark.parametrize(("config", "bind", "message"), BAD_STARTS.values(), ids=list(BAD_STARTS))
def test_serve_refuses_to_start_in_one_line(tmp_path, config, bind, message):
    (tmp_path / "placement.conf").write_text(config)

    result = commands.run(tmp_path, PLACEMENT, "serve", "--bind", bind)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
