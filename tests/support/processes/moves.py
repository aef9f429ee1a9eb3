"""A small fleet whose consumers are moved by commands, and the words for those commands."""

import shlex

import pytest

from tests.support.calls.api import uuid_of
from tests.support.processes import commands

PLACEMENT = shlex.quote(str(commands.BIN / "placement"))


class Fleet:
    """Hosts h1 to h3 with 4 VCPU each. A consumer's uuid is that of its name."""

    def __init__(self, api, client):
        self._client = client
        for number in (1, 2, 3):
            api.provider(f"h{number}", VCPU=4)

    def place(self, name, host, cpus, project="lab", kind="VM", **fields):
        who = {"project_id": project, "user_id": "ann", "consumer_type": kind}
        self._client.schedule(
            {
                "groups": {"vm": {"resources": {"VCPU": cpus}}},
                "hosts": [host],
                "consumers": [{"uuid": uuid_of(name), "name": name, **who}],
                **fields,
            }
        )

    def where(self):
        """{name: host}, with `old>new` for one that is moving."""
        found = {}
        for each in self._client.consumers():
            new = [each["moving_to"]["host"]] if each["moving_to"] else []
            found[each["name"]] = ">".join(host["name"] for host in each["hosts"] + new)
        return found


@pytest.fixture
def fleet(api, client, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # where the commands leave their files
    return Fleet(api, client)
