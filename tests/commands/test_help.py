"""The --help of every command has one layout."""

import argparse
import re
from importlib import metadata

import pytest

from placement.cli.connection import ClientCommand
from placement.client.options import DEFAULT_TIMEOUT
from placement.cmd import manage, status
from placement.cmd.main import Placement
from tests.support.processes import commands

COMMANDS = {
    each.name.replace("_", " "): each for each in metadata.entry_points(group="placement.commands")
}
# The groups that come last, in their order, and options that may be in no other.
SHARED = {
    "pods": {"--container", "--init-container", "--sidecar", "--adopt", "--kubelet-dir"},
    "output format": {"-f", "-c", "--quote", "--noindent", "--max-width", "--sort-column"},
    "connection": {"--url", "--token-file", "--os-cloud", "--insecure", "--timeout"},
    "configuration": {"--config-file", "--config-dir"},
}


@pytest.fixture(autouse=True)
def _usual_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def groups_in(text):
    """Return the first name of each option, by its group's title, in the order shown."""
    _, *parts = re.split(r"^(?<=\n\n)(\S.*):\n", text, flags=re.MULTILINE)
    return {
        title: re.findall(r"^  (-[\w-]+)", body, re.MULTILINE)
        for title, body in zip(parts[::2], parts[1::2], strict=True)
    }


def check_layout(text):
    groups = groups_in(text)
    last = [title for title in SHARED if title in groups]
    assert last and list(groups)[-len(last) :] == last
    for title, options in groups.items():
        assert [e for home in SHARED if home != title for e in SHARED[home] if e in options] == []
    assert text.partition("\n\n")[0].count("\n") < 3  # the usage
    assert [e for e in text.splitlines() if len(e) > 80 and not e.startswith("Example:")] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_own_options_come_first_and_each_is_described(name):
    parser = COMMANDS[name].load()(Placement(), None).get_parser(f"placement {name}")

    check_layout(text := parser.format_help())

    shown = [each for each in parser._actions if each.help != argparse.SUPPRESS]
    assert [each.dest for each in shown if not each.help] == []
    listed = [option for options in groups_in(text).values() for option in options]
    assert {each.option_strings[0] for each in shown if each.option_strings} <= set(listed)
    assert f"\nExample: placement {name}" in text


def test_the_help_has_the_clients_timeout():
    assert ClientCommand.usual_timeout == DEFAULT_TIMEOUT


def test_openstack_shows_the_same_groups(tmp_path):
    own, plugin = (
        commands.run(tmp_path, commands.BIN / program, *more, "schedule", "--help").stdout
        for program, *more in (["placement"], ["openstack", "placement"])
    )

    assert list(groups_in(own))[-3:] == ["pods", "output format", "connection"]
    assert list(groups_in(plugin).items()) == list(groups_in(own).items())


@pytest.mark.parametrize("main", [manage.main, status.main])
def test_every_screen_of_a_tool_ends_with_the_configuration(main, capsys):
    screens = [[]]
    for words in screens:
        with pytest.raises(SystemExit, match="0"):
            main([*words, "--help"])
        check_layout(text := capsys.readouterr().out)

        assert groups_in(text)["configuration"] == ["--config-file", "--config-dir", "-d"]
        screens += ([*words, each] for each in re.findall(r"^    (\w+)", text, re.MULTILINE))
    assert len(screens[-1]) == 2
