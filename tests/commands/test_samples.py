import re
from pathlib import Path

import pytest
from keystoneauth1.loading import get_auth_plugin_conf_options
from keystonemiddleware import auth_token
from oslo_log import _options as log_options
from oslo_middleware import opts as middleware_options
from oslo_policy import opts as policy_options
from oslo_policy.policy import parse_file_contents

from placement.api.auth.policy import default_rules
from placement.cmd import samples
from placement.conf.descriptions import LIBRARY_EXAMPLES
from placement.conf.loading import load
from placement.model.settings import DatabaseSettings, Settings
from tests.support import commands

ETC = Path(__file__).parents[2] / "etc"
URL = "sqlite:///x.db"


def uncommented(name):
    return re.sub(r"(?m)^#(?=\S)", "", (ETC / name).read_text())


@pytest.mark.parametrize("name", ["placement.conf", "policy.yaml"])
def test_the_sample_is_current(name):
    assert (ETC / name).read_text() == samples.render()[name], "Run `make samples`."


def test_the_uncommented_configuration_gives_the_defaults(tmp_path):
    path = tmp_path / "placement.conf"
    path.write_text(uncommented(path.name).replace("\nconnection =", f"\nconnection = {URL}"))

    assert load([str(path)]).settings == Settings(DatabaseSettings(URL))


def test_the_uncommented_policy_gives_the_defaults():
    rules = parse_file_contents(uncommented("policy.yaml"))

    assert rules == {rule.name: rule.check_str for rule in default_rules()}


def test_the_libraries_know_the_options_that_the_sample_shows():
    sections = [("keystone_authtoken", get_auth_plugin_conf_options("password"))]
    for library in (auth_token, log_options, middleware_options, policy_options):
        sections += library.list_opts()
    known = {(section or "DEFAULT", option.dest) for section, found in sections for option in found}

    shown = {(section, name) for section, names in LIBRARY_EXAMPLES.items() for name in names}
    assert shown - known == set()


def test_gunicorn_loads_the_application_with_its_sample(tmp_path):
    (tmp_path / "placement.conf").write_text(
        f"[placement_database]\nconnection = {URL}\nsync_on_startup = true\n"
    )

    result = commands.run(
        tmp_path, commands.BIN / "gunicorn", "--check-config", "-c", ETC / "gunicorn.conf.py"
    )

    assert result.returncode == 0, result.stderr
    assert (tmp_path / "x.db").exists()
