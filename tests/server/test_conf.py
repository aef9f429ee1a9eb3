import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from placement.conf import loading, options, spelling
from placement.conf.descriptions import HELP
from placement.model import local
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings, Limits, PlacementSettings, Settings

ROOT = Path(__file__).parents[2]
MINIMAL = "[placement_database]\nconnection = sqlite:///x.db\n"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data $1"))
    monkeypatch.setattr(loading, "SYSTEM_FOLDER", tmp_path / "system")


def write(folder, text):
    folder.mkdir(exist_ok=True)
    path = folder / "placement.conf"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return str(path)


def connection(*files, **how):
    return loading.load(files, **how).settings.database.connection


@pytest.mark.parametrize(
    "text", [MINIMAL, MINIMAL.replace("\n", " \r\n"), f"# é\n{MINIMAL}max_pool_size ="]
)
def test_defaults_are_those_of_the_settings(tmp_path, text):
    settings = loading.load([write(tmp_path, text)]).settings

    assert settings == Settings(DatabaseSettings("sqlite:///x.db"))


def test_every_section_is_read_and_the_options_of_openstack_pass(tmp_path, caplog):
    text = f"""{MINIMAL}max_overflow = -1
max_retries = -1
slave_connection = sqlite:///other.db
connection_trace = true
[api]
auth_strategy = noauth2
[placement]
randomize_allocation_candidates = True
allocation_conflict_retry_count = 3
[DEFAULT]
auth_strategy = keystone
logdir = /var/log
[placement_auth]
auth_type = password
[limits]
max_groups = 3
[workarounds]
optimize_for_wide_provider_trees = true
[cache]
backend = oslo_cache.memcache_pool
[profiler]
enabled = false
"""

    assert loading.load([write(tmp_path, text)]).settings == Settings(
        DatabaseSettings("sqlite:///x.db", max_overflow=-1, max_retries=-1),
        auth_strategy="noauth2",
        placement=PlacementSettings(randomize_allocation_candidates=True),
        limits=Limits(max_groups=3),
    )
    assert [each for each in caplog.records if each.name == spelling.LOG.name] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[limits]\nmax_group = 3", "[limits] has no option max_group. The nearest is max_groups."),
        ("[Limits]\nMax-Groups = 3", "no option Max-Groups. The nearest is max_groups."),
        ("[api]\nauth_stratgey = keystone", "The nearest is auth_strategy."),
        ("[placement_database]\nconection = mysql://u:secret@h/d", "The nearest is connection."),
        *((f"[history]\n{e} = 3650", "The nearest is days.") for e in ("day", "dayz", "dyas")),
        ("[histroy]\ndays = 3650", "Did you mean [history]?"),
        ("[apis]\nauth_strategy = keystone", "Did you mean [api]?"),
        ("[limit]\nmax_groups = 3", "there is no section [limit]. Did you mean [limits]?"),
        ("[placement-database]\nconnection = secret", "Did you mean [placement_database]?"),
    ],
)
def test_a_slip_stops_start_up_even_in_a_drop_in(tmp_path, text, words):
    drop_in = write(tmp_path / "placement.conf.d", text)

    for path in write(tmp_path, ""), drop_in:
        with pytest.raises(SetupError) as refusal:
            loading.load([path], local_database=True)
        assert f"{drop_in}, line 2: " in str(refusal.value)
        assert words in str(refusal.value)
        assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("db_max_retries = 3", "no option db_max_retries. The nearest is max_retries."),
        ("min_pool_size = 1", "no option min_pool_size."),
        ("db_retry_interval = 1", "no option db_retry_interval."),
        ("[placement]\npolicy_file = x", "no option policy_file.\n"),
        ("[placement]\nmax_groups = 3", "max_groups is not read. It belongs in [limits]."),
        ("[DEFAULT]\nmax_groups = 3", "It belongs in [limits]."),
        ("[database]\nconnection = x", "It belongs in [placement_database]."),
        ("[keystone_authtokn]\nauth_type = password", "Did you mean [keystone_authtoken]?"),
        ("[default]\ndebug = true", "Did you mean [DEFAULT]?"),
    ],
)
def test_any_other_unread_name_gets_a_warning(tmp_path, caplog, text, words):
    assert connection(write(tmp_path, MINIMAL + text)) == "sqlite:///x.db"
    assert words in caplog.text


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("OS_LIMITS__MAX_GROUP", "max_groups"),
        ("OS_LIMITS__max_groups", "max_groups"),
        ("OS_LIMIT__MAX_GROUPS", "limits"),
        ("OS_PLACEMENT_DATABASE_CONNECTION", "OS_PLACEMENT_DATABASE__CONNECTION"),
    ],
)
def test_a_slip_in_a_variable_stops_start_up(monkeypatch, caplog, variable, meant):
    for name in "OS_PLACEMENT_API_VERSION", "OS_AUTH_URL", "OS_DEFAULT__DEBUG", variable:
        monkeypatch.setenv(name, "1")

    with pytest.raises(SetupError, match=rf"used\. \${variable}: [^$]*{meant}[^$]*$"):
        connection(local_database=True)
    assert caplog.text == ""


def test_the_tools_report_names_on_standard_error(tmp_path):
    path = write(tmp_path, "[limits]\nmax_group = 3\n[api]\ncolour = red")
    scripts = Path(sys.executable).parent

    for command in "placement-manage db sync", "placement serve --bind 127.0.0.1:0":
        line = [*f"{scripts}/{command}".split(), "--config-file", path]
        done = subprocess.run(line, capture_output=True, text=True, timeout=60, check=False)

        assert done.returncode == 1
        assert "The nearest is max_groups." in done.stderr
        assert "[api] has no option colour." in done.stderr


def test_each_source_wins_over_the_one_before(tmp_path, monkeypatch):
    def source(name):
        return write(tmp_path / name, f"[placement_database]\nconnection = {name}\n")

    assert connection(local_database=True) == f"sqlite:///{local.database_path()}"
    source("system")
    assert connection(local_database=True) == "system"
    monkeypatch.setenv("OS_PLACEMENT_CONFIG_DIR", str(Path(source("folder")).parent))
    assert connection() == "folder"
    assert connection(source("first")) == "first"
    assert connection(source("first"), source("second")) == "second"
    monkeypatch.setenv("OS_PLACEMENT_DATABASE__CONNECTION", "variable")
    assert connection(source("first")) == "variable"


def test_a_wsgi_server_needs_a_connection(tmp_path):
    with pytest.raises(SetupError, match=r"connection is not set in .*placement\.conf"):
        connection(write(tmp_path, "[api]\n"))


def test_a_file_that_was_asked_for_must_exist(tmp_path, monkeypatch):
    with pytest.raises(SetupError, match=r"absent\.conf"):
        connection(str(tmp_path / "absent.conf"), local_database=True)
    monkeypatch.setenv("OS_PLACEMENT_CONFIG_DIR", str(tmp_path / "nowhere"))
    with pytest.raises(SetupError, match="nowhere"):
        connection(local_database=True)


def test_every_option_has_help_and_is_in_the_docs():
    page = (ROOT / "docs/configuration.md").read_text()
    known = {section: {option.name for option in found} for section, found in options.list_opts()}

    assert known == {section: set(texts) for section, texts in HELP.items()}
    assert [name for names in known.values() for name in names if f"`{name}`" not in page] == []


def test_the_docs_have_the_defaults_of_the_sample():
    page, sample = ((ROOT / e).read_text() for e in ("docs/configuration.md", "etc/placement.conf"))
    defaults = dict(re.findall(r"^#(\w+) = (?!<None>)(.+)$", sample, re.MULTILINE))
    documented = dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \|", page, re.MULTILINE))

    assert defaults["default_strategy"] == "tight"
    assert {name: documented[name] for name in defaults} == defaults
