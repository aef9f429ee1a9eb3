"""Names come out of every format as they went in, and nothing runs them."""

import csv
import json
import subprocess
import sys

import pytest
import yaml

NAMES = [
    r"CORP\ml",
    r"\\server\share" + "\\",
    r'say \"hi", =1+1',
    "山田\N{IDEOGRAPHIC SPACE}太郎\N{NO-BREAK SPACE}می\N{ZERO WIDTH NON-JOINER}خواهم",
]


@pytest.fixture
def uuids(client):
    return [client.create_provider(name)["uuid"] for name in NAMES]


@pytest.mark.usefixtures("uuids")
@pytest.mark.parametrize(
    ("options", "read"),
    [
        *(
            (f"csv --quote {mode}", lambda text: [n for (n,) in csv.reader(text.splitlines()[1:])])
            for mode in ("nonnumeric", "all", "minimal", "none")
        ),
        ("value", str.splitlines),
        ("table", lambda text: [row.strip("| ") for row in text.splitlines()[3:-1]]),
        ("json", lambda text: [row["name"] for row in json.loads(text)]),
        ("yaml", lambda text: [row["name"] for row in yaml.safe_load(text)]),
    ],
)
def test_a_list_has_each_name_as_it_is(run, options, read):
    assert sorted(read(run(f"provider list -c name -f {options}"))) == sorted(NAMES)


def test_a_record_has_its_name_as_it_is(run, uuids):
    for name, uuid in zip(NAMES, uuids, strict=True):
        (row,) = csv.DictReader(run("provider show -f csv", uuid).splitlines())

        assert row["name"] == name


@pytest.mark.usefixtures("uuids")
def test_openstack_writes_the_same_csv(run):
    line = "provider list -f csv"
    command = [sys.executable, "-m", "openstackclient.shell", "placement", *line.split()]

    assert run(line) == subprocess.check_output(command, encoding="utf-8")


def test_what_would_steer_a_terminal_is_spelt_out(client, run):
    client.create_provider("a\x9b2J\N{RIGHT-TO-LEFT OVERRIDE}b\r")

    assert run("provider list -c name -f value") == r"a\x9b2J\u202eb\r" + "\n"
