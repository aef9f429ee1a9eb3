"""The samples in etc/. Their content is checked, and their layout is left to oslo's generators."""

import configparser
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
from placement.conf.loading import load
from placement.conf.options import list_opts
from placement.model.settings import DatabaseSettings, Settings
from tests.support.processes import commands

ROOT = Path(__file__).parents[2]
ETC = ROOT / "etc"
URL = "sqlite:///x.db"
STALE = "Run `make samples`."


@pytest.fixture(params=["committed", "generated"])
def uncommented(request, tmp_path):
    """Return a function that gives a sample's text, with its options or rules in force."""

    def read(name, generator):
        path = ETC / name
        if request.param == "generated":
            path = tmp_path / f"generated-{name}"
            arguments = "--namespace=placement", f"--output-file={path}"
            result = commands.run(tmp_path, commands.BIN / generator, *arguments)
            assert result.returncode == 0, result.stderr
        return re.sub(r'(?m)^#(?=[\w"])', "", path.read_text())

    return read


def test_the_configuration_has_every_option_with_its_default(uncommented, tmp_path):
    text = uncommented("placement.conf", "oslo-config-generator")
    sample = configparser.ConfigParser(interpolation=None)
    sample.read_string(text)
    path = tmp_path / "uncommented.conf"
    path.write_text(f"{text}\n[placement_database]\nconnection = {URL}\n")

    shown = {section: set(sample[section]) for section in sample.sections()}
    own = {section: {option.name for option in found} for section, found in list_opts()}
    assert shown == own, STALE
    assert load([str(path)]).settings == Settings(DatabaseSettings(URL)), STALE


def test_the_policy_has_every_rule_with_its_default(uncommented):
    rules = parse_file_contents(uncommented("policy.yaml", "oslopolicy-sample-generator"))

    assert rules == {rule.name: rule.check_str for rule in default_rules()}, STALE


def test_the_libraries_know_the_options_that_the_docs_show():
    sections = [("keystone_authtoken", get_auth_plugin_conf_options("password"))]
    for library in (auth_token, log_options, middleware_options, policy_options):
        sections += library.list_opts()
    known = {(section or "DEFAULT", option.dest) for section, found in sections for option in found}
    page = (ROOT / "docs/configuration.md").read_text()

    shown = {
        (section, name)
        for section, table in re.findall(r"(?ms)^### \[(\w+)\]$(.*?)(?=^#)", page)
        for name in re.findall(r"(?m)^\| `(\w+)`", table)
    }

    assert shown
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
