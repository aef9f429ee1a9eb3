"""A command of `placement run` does not get the credentials that `run` itself has."""

import json
import os
import sys

import pytest

from tests.support.processes.jobs import finish

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="placement run needs Linux")

OPENSTACK = {"OS_CLOUD": "lab", "OS_PASSWORD": "secret"}
CASES = {
    "a token": ("", {"OS_CLOUD", "OS_PASSWORD"}),
    "a cloud": ("--os-cloud=lab", set()),
    "asked for": ("--os-cloud=lab --keep-credentials", {"PLACEMENT_TOKEN", *OPENSTACK}),
}


@pytest.fixture(autouse=True)
def host(api):
    api.provider("host", MEMORY_MB=64)


@pytest.mark.parametrize(("options", "kept"), CASES.values(), ids=list(CASES))
def test_the_variables_that_it_inherits(start, gateway, tmp_path, options, kept):
    cloud = {"auth_type": "admin_token", "auth": {"endpoint": gateway.url, "token": "admin"}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"lab": cloud}}))
    launcher = ["env", *map("=".join, OPENSTACK.items())]

    _, output, errors = finish(
        start("env", resources="MEMORY_MB=1", options=options, launcher=launcher)
    )

    names = {line.partition("=")[0] for line in output.splitlines()}
    assert names & {"PLACEMENT_TOKEN", *OPENSTACK} == kept
    assert "PLACEMENT_URL" in names, errors


def test_it_inherits_neither_an_open_token_file_nor_a_readable_parent(start, tmp_path):
    (tmp_path / "token").write_text("admin")
    # Root reads any process's environment, but only by its capabilities.
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    process = start(
        *("sh", "-c", "cat /dev/fd/7 /proc/$PPID/environ; echo ran"),
        resources="MEMORY_MB=1",
        options="--token-file=/dev/fd/7",
        launcher=[*powerless, "sh", "-c", 'exec "$@" 7<token', "sh"],
    )

    assert finish(process)[:2] == (0, "ran\n")
