"""osc-placement and openstacksdk, over HTTP. They are the same on any engine, so only SQLite."""

import json
import os
import shlex
import uuid
from contextlib import closing

import openstack
import pytest
from openstack import exceptions
from openstackclient.common.clientmanager import ClientManager
from openstackclient.shell import OpenStackShell

from placement.db import schema
from placement.db.connection.database import Database
from tests.support.calls import apps
from tests.support.processes import servers

HOST, NUMA, RACK, GUEST = (str(uuid.UUID(int=number)) for number in range(1, 5))
# The clients warn of their own deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::Warning")


@pytest.fixture
def url(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    settings = apps.settings_for(f"sqlite:///{tmp_path}/clients.db")
    with closing(Database(settings.database)) as database:
        database.write(schema.sync)
        with servers.threaded_server(apps.build_app(settings, database)) as address:
            yield address


class Refused(Exception):
    pass


@pytest.fixture
def osc(url, capsys, monkeypatch):
    """Runs `openstack LINE`, and returns what it printed as JSON."""
    monkeypatch.setattr("logging.root.handlers", [])  # each run adds one
    monkeypatch.setattr("logging.root.level", 0)

    def run(line, version="1.39", prints=True):
        options = ["--os-auth-type=admin_token", "--os-token=admin", f"--os-endpoint={url}"]
        if version:
            options.append(f"--os-placement-api-version={version}")
        # The class keeps the first client that it made, with its endpoint and version.
        vars(ClientManager.__base__)["placement"]._handle = None
        status = OpenStackShell().run([*options, *shlex.split(line), *["-f", "json"] * prints])
        output, error = capsys.readouterr()
        if status:
            raise Refused(error)
        return json.loads(output) if prints else None

    return run


def column(rows, name):
    return [row[name] for row in rows]


def test_osc_placement_describes_a_host_claims_from_it_and_clears_up(osc):
    osc(f"resource provider create host --uuid {HOST}", version="1.0")
    child = osc(f"resource provider create numa --uuid {NUMA} --parent-provider {HOST}", None)
    assert (child["root_provider_uuid"], child["generation"]) == (HOST, 0)
    osc("resource class create CUSTOM_GOLD", prints=False)
    osc("trait create CUSTOM_FAST", prints=False)
    osc(f"resource provider inventory set {NUMA} --resource VCPU=8 --resource CUSTOM_GOLD=1")
    osc(f"resource provider trait set {NUMA} --trait CUSTOM_FAST")
    osc(f"resource provider aggregate set {HOST} --aggregate {RACK} --generation 0")
    assert column(osc(f"resource provider list --member-of {RACK}"), "name") == ["host"]

    [found] = osc("allocation candidate list --resource VCPU=2 --required CUSTOM_FAST")
    assert (found["resource provider"], found["allocation"]) == (NUMA, "VCPU=2")

    claim = f"resource provider allocation set {GUEST} --project-id p --user-id u"
    claim += f" --consumer-type INSTANCE --allocation rp={NUMA},"
    osc(f"{claim}VCPU=2,CUSTOM_GOLD=1")
    with pytest.raises(Refused, match=r"VCPU.*\(HTTP 409\)"):
        osc(f"{claim}VCPU=9")
    left = osc(f"resource provider allocation unset {GUEST} --resource-class CUSTOM_GOLD")
    assert column(left, "resources") == [{"VCPU": 2}]
    assert osc("resource usage show p", "1.9") == [{"resource_class": "VCPU", "usage": 2}]

    with pytest.raises(Refused, match="HTTP 409"):
        osc(f"resource provider delete {NUMA}", prints=False)
    osc(f"resource provider allocation delete {GUEST}", prints=False)
    osc(f"resource provider delete {NUMA}", prints=False)
    assert column(osc("resource provider list"), "name") == ["host"]


@pytest.fixture
def sdk(url):
    with openstack.connect(
        auth_type="admin_token",
        auth={"endpoint": url, "token": "admin"},
        load_yaml_config=False,
        load_envvars=False,
    ) as connection:
        if not hasattr(connection.placement, "allocation_candidates"):
            pytest.skip("this openstacksdk is too old to have the calls that are tested")
        yield connection.placement


def test_openstacksdk_discovers_the_versions_and_manages_a_host(sdk):
    assert sdk.get_endpoint_data().max_microversion == (1, 39)
    host = sdk.create_resource_provider(name="host", id=HOST)
    sdk.create_resource_class(name="CUSTOM_GOLD")
    sdk.create_trait("CUSTOM_FAST")
    gold = sdk.create_resource_provider_inventory(host, "CUSTOM_GOLD", total=4)
    with pytest.raises(exceptions.ConflictException):
        sdk.update_resource_provider_inventory(gold, host, resource_provider_generation=0, total=5)
    sdk.set_resource_provider_trait(sdk.get_resource_provider_trait(host), traits=["CUSTOM_FAST"])
    sdk.set_resource_provider_aggregates(sdk.get_resource_provider(HOST), RACK)

    found = sdk.resource_providers(member_of=RACK, required="CUSTOM_FAST")
    assert [provider.name for provider in found] == ["host"]
    assert [each.total for each in sdk.resource_provider_inventories(host)] == [4]

    sdk.delete_resource_provider(host)
    with pytest.raises(exceptions.NotFoundException):
        sdk.get_resource_provider(HOST)


def test_openstacksdk_claims_a_candidate(sdk):
    host = sdk.create_resource_provider(name="host", id=HOST)
    sdk.create_resource_provider_inventory(host, "VCPU", total=4)

    [candidate] = sdk.allocation_candidates(resources="VCPU:3")
    sdk.update_allocation(
        GUEST,
        allocations=candidate.allocations,
        project_id="p",
        user_id="u",
        consumer_type="INSTANCE",
        consumer_generation=None,
    )

    assert sdk.get_allocation(GUEST).allocations[HOST]["resources"] == {"VCPU": 3}
    assert list(sdk.allocation_candidates(resources="VCPU:3")) == []
    sdk.delete_allocation(GUEST)
    assert sdk.fetch_resource_provider_usages(host).usages == {"VCPU": 0}
