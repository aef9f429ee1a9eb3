"""The libraries that the service imports, and their undocumented parts that it relies on.

setup.cfg caps those with such parts. Before raising a cap, run this file on the new release.
The tests use the libraries alone, so that a failure points at the library and not at our code.
"""

import configparser
import contextlib
import inspect
import re
import socket
import struct
import sys
import threading
from importlib import metadata
from pathlib import Path

import pytest
import sqlalchemy as sa

DRIVER = "placement/db/connection/driver.py"
ENGINES = "placement/db/connection/engines.py"
WORKER = "placement/wsgi/worker.py"
NUMBERS = sa.Table("numbers", sa.MetaData(), sa.Column("n", sa.Integer))


@contextlib.contextmanager
def relied_on(library, path):
    """Turn any failure into one that names the library and our file that depends on it."""
    try:
        yield
    except Exception as error:
        release = f"{library} {metadata.version(library)}"
        raise AssertionError(f"{release} has changed what {path} relies on: {error!r}") from error


@pytest.fixture
def silent_postgresql():
    """The port of a stand-in that lets one client log in, and then answers nothing."""
    logged_in = struct.pack("!cii", b"R", 8, 0) + struct.pack("!cic", b"Z", 5, b"I")

    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            client.settimeout(10)
            client.recv(4096)
            client.sendall(logged_in)
            while client.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        thread = threading.Thread(target=serve)
        thread.start()
        yield listener.getsockname()[1]
        thread.join()


@pytest.fixture
def sqlite():
    engine = sa.create_engine("sqlite://")
    with engine.connect() as connection:
        NUMBERS.create(connection)
        yield connection
    engine.dispose()


def test_every_library_that_is_imported_is_declared():
    def canonical(name):
        return re.sub(r"[-_.]", "-", name.lower())

    root, setup = Path(__file__).parents[1], configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    extras = [text for name, text in setup["options.extras_require"].items() if name != "dev"]
    requirements = "\n".join([setup["options"]["install_requires"], *extras])
    declared = set(map(canonical, re.findall(r"(?m)^[\w.-]+", requirements)))
    installed = "placement/**/*.py", "migrations/**/*.py", "bin/*"
    source = "\n".join(path.read_text() for each in installed for path in root.glob(each))
    imports = re.findall(r"(?m)^ *(?:from (\w+)\S* import |import (\w+)\S*(?: as \w+)?$)", source)
    libraries = set(map("".join, imports)) - sys.stdlib_module_names - {"placement"}
    packages = metadata.packages_distributions()

    assert "sqlalchemy" in libraries
    assert {e for e in libraries if declared.isdisjoint(map(canonical, packages[e]))} == set()


def test_psycopg_converts_values_and_errors_without_a_cursor():
    with relied_on("psycopg", "placement/db/connection/pipeline.py"):
        from psycopg import adapt, errors, pq, waiting

        converter = adapt.Transformer()
        assert list(converter.dump_sequence(["a", None], [adapt.PyFormat.AUTO] * 2)) == [b"a", None]
        assert (len(converter.types), len(converter.formats)) == (2, 2)
        result = pq.PGconn.connect_start(b"port=none").make_empty_result(pq.ExecStatus.FATAL_ERROR)
        assert isinstance(errors.error_from_result(result), errors.DatabaseError)
        assert waiting.Wait.RW & waiting.Ready.R
        assert pq.version() >= 140000  # for the pipeline mode


def test_psycopg_waits_through_a_method_that_can_be_replaced(silent_postgresql):
    """While the server is silent, `wait` must keep resuming its generator with a false value."""
    with relied_on("psycopg", DRIVER):
        import psycopg

        address = f"host=127.0.0.1 port={silent_postgresql} sslmode=disable gssencmode=disable"
        with contextlib.closing(psycopg.connect(address, autocommit=True)) as connection:
            wait, silences = connection.wait, []

            def hanging_up(steps):
                awaited = next(steps)
                while True:
                    if not (ready := (yield awaited)):
                        silences.append(ready)
                        with socket.socket(fileno=socket.dup(connection.fileno())) as duplicate:
                            duplicate.shutdown(socket.SHUT_RDWR)
                    awaited = steps.send(ready)

            connection.wait = lambda steps, *args, **kw: wait(hanging_up(steps), *args, **kw)
            with contextlib.suppress(psycopg.OperationalError):
                connection.execute("SELECT 1")

            assert silences, "connection.wait was not called, or did not report the silence"
            assert connection.closed


@pytest.mark.parametrize(
    ("url", "style", "placeholders"),
    [
        ("sqlite+pysqlite://", "qmark", "?"),
        ("mysql+pymysql://", "format", "%s"),
        ("postgresql+psycopg://", "numeric_dollar", "$"),
    ],
)
def test_sqlalchemy_expands_a_statement_to_positional_parameters(url, style, placeholders):
    with relied_on("SQLAlchemy", DRIVER):
        from sqlalchemy.sql.compiler import SQLCompiler

        n = NUMBERS.c.n
        keys = sa.bindparam("keys", expanding=True)
        statement = sa.select(n).where(n > sa.bindparam("least"), n != 7, n.in_(keys))

        compiled = statement.compile(dialect=sa.make_url(url).get_dialect()(paramstyle=style))
        state = compiled.construct_expanded_state({"least": 1, "keys": [2, 3]})

        values = dict(zip(state.positiontup, state.positional_parameters, strict=True))
        assert isinstance(compiled, SQLCompiler)
        assert {name for name, bind in compiled.binds.items() if bind.required} == {"least", "keys"}
        assert state.statement.count(placeholders) == len(values) == 4
        assert values["least"] == 1
        assert [values[name] for name in state.parameter_expansion["keys"]] == [2, 3]


def test_sqlalchemy_lets_its_listeners_be_called_by_hand(sqlite):
    with relied_on("SQLAlchemy", DRIVER):
        heard = []
        sa.event.listen(sqlite.engine, "before_cursor_execute", lambda *args: heard.append(args[2]))

        for listener in sqlite.dispatch.before_cursor_execute:
            listener(sqlite, None, "SELECT 1", (), None, False)

        assert heard == ["SELECT 1"]


def test_sqlalchemy_wraps_a_drivers_error(sqlite):
    with relied_on("SQLAlchemy", DRIVER):
        dialect, dbapi = sqlite.dialect, sqlite.dialect.loaded_dbapi
        error = dbapi.ProgrammingError("Cannot operate on a closed database.")

        is_lost = dialect.is_disconnect(error, sqlite.connection, None)
        wrapped = sa.exc.DBAPIError.instance("SQL", None, error, dbapi.Error, True, True, dialect)

        assert is_lost
        assert isinstance(wrapped, sa.exc.ProgrammingError)
        assert (wrapped.orig, wrapped.statement) == (error, "SQL")
        assert (wrapped.hide_parameters, wrapped.connection_invalidated) == (True, True)


def test_sqlalchemy_has_a_flag_that_joins_inserts(sqlite):
    with relied_on("SQLAlchemy", ENGINES):
        postgresql = sa.make_url("postgresql+psycopg://").get_dialect()()
        sent = []
        sa.event.listen(sqlite, "before_cursor_execute", lambda *args: sent.append(args[2]))

        sqlite.dialect.use_insertmanyvalues_wo_returning = True
        sqlite.execute(NUMBERS.insert(), [{"n": 1}, {"n": 2}])

        assert sent == ["INSERT INTO numbers (n) VALUES (?), (?)"]
        assert postgresql.use_insertmanyvalues
        assert hasattr(postgresql, "use_insertmanyvalues_wo_returning")


# method: (its parameters, the method that must call it)
OVERRIDDEN = {
    "get_thread_pool": (["self"], "init_process"),
    "load_wsgi": (["self"], "init_process"),
    "notify": (["self"], "run"),
    "wait_for_and_dispatch_events": (["self", "timeout"], "run"),
    "handle": (["self", "conn"], "enqueue_req"),
}


def names_used_by(cls, method):
    """Return the global and attribute names in a method, and in those that it overrides."""
    versions = (vars(base)[method] for base in cls.__mro__ if method in vars(base))
    return {name for function in versions for name in function.__code__.co_names}


@pytest.mark.parametrize("method", OVERRIDDEN)
def test_gunicorn_calls_the_methods_that_the_worker_overrides(method):
    with relied_on("gunicorn", WORKER):
        from gunicorn.workers.gthread import ThreadWorker

        parameters, caller = OVERRIDDEN[method]

        assert list(inspect.signature(getattr(ThreadWorker, method)).parameters) == parameters
        assert method in names_used_by(ThreadWorker, caller)


def test_gunicorn_exposes_the_application_the_socket_and_a_lingering_close():
    with relied_on("gunicorn", WORKER), socket.socket() as client:
        from gunicorn import config, util
        from gunicorn.workers.gthread import TConn, ThreadWorker

        assert "wsgi" in names_used_by(ThreadWorker, "load_wsgi")
        assert "wsgi" in names_used_by(ThreadWorker, "handle_request")
        assert TConn(config.Config(), client, None, None).sock is client
        inspect.signature(util.close_graceful).bind(client, max_drain=1)


def test_gunicorn_closes_idle_connections_by_their_timeout():
    with relied_on("gunicorn", WORKER):
        from gunicorn.config import Config
        from gunicorn.workers.gthread import ThreadWorker

        for method, names in {
            "run": {"murder_keepalived", "murder_pending", "nr_conns", "worker_connections"},
            "murder_keepalived": {"keepalived_conns", "timeout"},
            "murder_pending": {"pending_conns", "timeout"},
            "handle_request": {"max_keepalived"},
        }.items():
            assert names <= names_used_by(ThreadWorker, method)
        assert Config().settings["keepalive"].default == Config().keepalive


def test_gunicorn_parses_an_address_and_lists_its_listeners():
    with relied_on("gunicorn", "placement/cmd/server.py"):
        from gunicorn.arbiter import Arbiter
        from gunicorn.util import parse_address

        assert parse_address("127.0.0.1:80") == ("127.0.0.1", 80)
        assert "LISTENERS" in names_used_by(Arbiter, "start")


def test_prometheus_client_counts_on_in_files_whose_names_we_choose(tmp_path, monkeypatch):
    with relied_on("prometheus-client", "placement/api/metrics/multiprocess.py"):
        from prometheus_client import Counter, Histogram, values
        from prometheus_client.multiprocess import MultiProcessCollector

        names = {"counter_7.db", "histogram_7.db"}
        for name in names:
            (tmp_path / name).write_bytes(bytes(4096))  # ours are preallocated too
        monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
        for _ in range(2):
            monkeypatch.setattr(values, "ValueClass", values.MultiProcessValue(lambda: 7))
            Counter("calls", "Help.", registry=None).inc()
            Histogram("time", "Help.", registry=None).observe(2)

        families = MultiProcessCollector(None, tmp_path).collect()
        found = {sample.name: sample.value for family in families for sample in family.samples}
        assert (found["calls_total"], found["time_sum"]) == (2, 4)
        assert {path.name for path in tmp_path.iterdir()} == names


def test_cliff_takes_entry_points_in_its_table_of_commands():
    with relied_on("cliff", "placement/cmd/main.py"):
        from cliff.app import App
        from cliff.command import Command
        from cliff.commandmanager import CommandManager

        entry_point = metadata.EntryPoint("a_b", "cliff.command:Command", "group")

        class Commands(CommandManager):
            def load_commands(self, namespace):
                self.commands["a b"] = entry_point

        manager = Commands("group")
        application = App("", "1", manager, deferred_help=True)

        assert manager.find_command(["a", "b"]) == (Command, "a b", [])
        assert ("a b", entry_point) in list(manager)
        assert application.parser.parse_args(["--help"]).deferred_help is True


def test_marshmallow_keeps_a_schemas_declared_fields():
    with relied_on("marshmallow", "placement/api/schemas/bodies.py"):
        from marshmallow import Schema, fields

        schema = Schema.from_dict({"kept": fields.String(), "excluded": fields.String()})

        declared = fields.Nested(schema(exclude=["excluded"])).schema.declared_fields

        assert list(declared) == ["kept", "excluded"]


def test_keystonemiddleware_exposes_its_cache_and_its_calls_to_keystone():
    with relied_on("keystonemiddleware", "placement/api/auth/keystone.py"):
        from keystonemiddleware import auth_token
        from oslo_config import cfg

        conf = cfg.ConfigOpts()
        conf([], default_config_files=[])
        protocol = auth_token.AuthProtocol(None, {"oslo_config_config": conf})

        protocol._token_cache.initialize({})
        protocol._token_cache.set("key", {"a": 1})
        assert protocol._token_cache.get("key") == {"a": 1}
        assert callable(protocol._identity_server.verify_token)
        assert {"_auth", "_session"} <= set(vars(protocol))


def test_lightkube_keeps_its_client_and_the_timeout_of_a_watch_where_they_can_be_set(tmp_path):
    import lightkube

    from tests.support.processes.control_plane import write_kubeconfig

    path = write_kubeconfig(tmp_path / "kubeconfig", {"server": "http://127.0.0.1:1"}, "token")
    with relied_on("lightkube", "placement/kubernetes/connection.py"):
        client = lightkube.Client(lightkube.KubeConfig.from_file(path))
        assert client._client._watch_timeout.read is None
        assert client._client._client.base_url == "http://127.0.0.1:1"


def test_oslo_config_takes_another_parser_and_lists_its_options(tmp_path, monkeypatch):
    with relied_on("oslo.config", "placement/conf"):
        from oslo_config import cfg, iniparser

        class Parser(cfg.ConfigParser):
            def parse(self):
                iniparser.BaseParser.parse(self, ["[a]", "b = 1"])

        monkeypatch.setattr(cfg, "ConfigParser", Parser)
        conf = cfg.ConfigOpts()
        conf.register_opt(option := cfg.IntOpt("b"), "a")
        conf([], default_config_files=[str(tmp_path / "absent")], default_config_dirs=[])

        assert conf.a.b == 1
        assert [(e["opt"], group.name) for e, group in conf._all_opt_infos() if group] == [
            (option, "a")
        ]


def test_oslo_policy_logs_a_rule_that_it_does_not_understand(caplog):
    with relied_on("oslo.policy", "placement/api/auth/policy_files.py"):
        from oslo_policy import policy

        policy.Rules.from_dict({"a": "admin", "b": "role:a or"})

        assert [each.name for each in caplog.records] == ["oslo_policy._parser"] * 2
