import os
from pathlib import Path

import pytest

from placement.conf import loading, options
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


def test_every_section_is_read_and_unknown_options_pass(tmp_path):
    text = f"""{MINIMAL}max_overflow = -1
max_retries = -1
slave_connection = sqlite:///other.db
connection_trace = true
[api]
auth_strategy = noauth2
[placement]
randomize_allocation_candidates = True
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


BAD_FILES = {
    "no connection": ("[api]\n", r"\[placement_database\] connection is not set"),
    "a word for a number": (f"{MINIMAL}max_pool_size = many", "max_pool_size"),
    "a word for a flag": (f"{MINIMAL}sync_on_startup = perhaps", "sync_on_startup"),
    "a negative wait": (f"{MINIMAL}retry_interval = -1", "retry_interval"),
    "a limit of zero": (f"{MINIMAL}[limits]\nmax_groups = 0", "max_groups"),
    "a line that is no option": (f"{MINIMAL}oops", "placement.conf:3"),
    "a bare dollar sign": ("[placement_database]\nconnection = mysql://u:a$b@h/d", r"\$\$"),
    "a byte order mark": (f"\ufeff{MINIMAL}", "byte order mark"),
    "UTF-16": (MINIMAL.encode("utf-16"), "UTF-8"),
}


@pytest.mark.parametrize(("text", "message"), BAD_FILES.values(), ids=list(BAD_FILES))
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(SetupError, match=message):
        loading.load([write(tmp_path, text)])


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
