"""What keeps a trait a capability: who is using it, its name, and its rate of change."""

import functools

import pytest
import sqlalchemy as sa

from placement.db.tables import events
from placement.model.settings import PlacementSettings
from placement.service.moving.importing.importer import import_database
from tests.support.calls.api import error_of, uuid_of
from tests.support.processes import hosts
from tests.support.storage import databases, openstack_database
from tests.support.storage.racing import overtake, race

SSL, ZIP, DISABLED = "CUSTOM_FUNCTION_SSL", "CUSTOM_FUNCTION_ZIP", "COMPUTE_STATUS_DISABLED"
IN_USE, FLAPPING = "placement.trait.in_use", "placement.trait.flapping"
NOT_A_CAPABILITY = "placement.trait.not_a_capability"
CONTEXT = {"FPGA_CONTEXT": 1}


def path(provider):
    return f"/resource_providers/{uuid_of(provider)}/traits"


def traits_of(api, provider):
    return api.get(path(provider), expect=200).json["traits"]


@pytest.fixture
def slot(api):
    api.provider("host", VCPU=8)
    api.provider("slot", "host", traits=[SSL], FPGA_CONTEXT=1, MEMORY_MB=64)
    api.put(f"/traits/{ZIP}", expect=201)


@pytest.fixture
def claimed(api, slot):
    api.claim("guest", {"slot": CONTEXT, "host": {"VCPU": 1}})


@pytest.mark.usefixtures("claimed")
def test_the_traits_of_an_allocated_slot_are_frozen(api, database):
    before = database.read(databases.contents)

    changes = ([ZIP], [SSL, ZIP], [], [SSL, "HW_NUMA_ROOT"], [ZIP, DISABLED])
    refusals = [api.replace("slot", "traits", each, expect=409) for each in changes]
    refusals.append(api.delete(path("slot"), expect=409))

    assert {error_of(each)["code"] for each in refusals} == {IN_USE}
    assert "FPGA_CONTEXT" in error_of(refusals[0])["detail"]
    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("claimed")
def test_the_same_set_may_be_written_again(api):
    generation = api.generation("slot")

    answer = api.replace("slot", "traits", [SSL]).json

    assert answer == {"traits": [SSL], "resource_provider_generation": generation}


@pytest.mark.usefixtures("claimed")
def test_a_frozen_provider_can_still_be_disabled_by_nova(api):
    api.replace("slot", "traits", [SSL, DISABLED])
    api.delete(path("slot"), expect=409)

    assert api.replace("slot", "traits", [SSL]).json["traits"] == [SSL]


@pytest.mark.usefixtures("claimed")
def test_only_the_slot_is_frozen_and_only_while_its_context_is_held(api):
    api.replace("host", "traits", [ZIP])
    api.claim("guest", {"slot": {"MEMORY_MB": 8}}, generation=1)

    api.replace("slot", "traits", [ZIP])
    api.delete(path("slot"), expect=204)

    assert (traits_of(api, "host"), traits_of(api, "slot")) == ([ZIP], [])


@pytest.mark.usefixtures("claimed")
@pytest.mark.parametrize(
    ("classes", "on_host", "on_slot"), [((), 200, 200), (("PGPU", "VCPU"), 409, 200)]
)
def test_frozen_while_allocated_names_the_classes(make_api, classes, on_host, on_slot):
    api = make_api(frozen_while_allocated=classes)

    api.replace("host", "traits", [ZIP], expect=on_host)
    api.replace("slot", "traits", [ZIP], expect=on_slot)


def claiming(api):
    return functools.partial(api.claim, "guest", {"slot": CONTEXT})


def wiping(api):
    """Unlike PUT, it sends no generation that would give the race away."""
    return functools.partial(api.delete, path("slot"))


@pytest.mark.usefixtures("slot")
@pytest.mark.usefixtures("verified")
def test_a_wipe_that_starts_during_a_claim_is_refused(api, database):
    _, wipe = overtake(database, claiming(api), wiping(api))

    assert (error_of(wipe)["code"], traits_of(api, "slot")) == (IN_USE, [SSL])


@pytest.mark.usefixtures("slot")
@pytest.mark.usefixtures("verified")
def test_a_claim_that_starts_during_a_wipe_comes_after_it(api, database):
    generation = api.generation("slot")

    wipe, _ = overtake(database, wiping(api), claiming(api))

    assert (wipe.status_code, traits_of(api, "slot")) == (204, [])
    assert (api.generation("slot"), api.held_by("guest")) == (generation + 2, {"slot": CONTEXT})


@pytest.mark.usefixtures("slot")
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
@pytest.mark.usefixtures("verified")
def test_a_claim_racing_a_change_ends_in_one_order(api, method):
    for _ in range(6):
        start = api.replace("slot", "traits", [SSL]).json["resource_provider_generation"]
        body = {"traits": [], "resource_provider_generation": start} if method == "PUT" else None

        _, change = race(claiming(api), functools.partial(api.request, method, path("slot"), body))

        last = api.get(f"{path('slot')}/history").json["history"][0]["resource_provider_generation"]
        found = (traits_of(api, "slot"), api.generation("slot"))
        if change.status_code == 409:
            assert found == ([SSL], start + 1)
        else:
            assert (found, last) == (([], start + 2), start + 1)
        api.delete(f"/allocations/{uuid_of('guest')}", expect=204)


STATES = [
    "CUSTOM_STATUS_DRAINING",
    "CUSTOM_FPGA_IS_BUSY",
    "CUSTOM_IN_USE",
    "CUSTOM_HOST_HAS_INSTANCES",
    "CUSTOM_OFFLINE",
]
# What Nova, Neutron, Cyborg and Zun write, and capabilities that only contain such a word.
CAPABILITIES = [
    "COMPUTE_NODE",
    "COMPUTE_MANAGED_PCI_DEVICE",
    DISABLED,
    "OWNER_NOVA",
    "OWNER_CYBORG",
    "CUSTOM_ZUN_COMPUTE_STATUS_DISABLED",
    "CUSTOM_NETWORK_TUNNEL_PROVIDER",
    "CUSTOM_PHYSNET_PUBLIC",
    "CUSTOM_PHYSNET_OFFLINE",
    "CUSTOM_VNIC_TYPE_DIRECT",
    "CUSTOM_FPGA_INTEL_ARRIA10",
    "CUSTOM_FPGA_FUNCTION_ID_INTEL_D8424DC4",
    "CUSTOM_FPGA_FUNCTION_ID_BACKUP_OFFLINE",
    "CUSTOM_HAS_SSL",
    "CUSTOM_OFFLINE_TRANSCODING",
    "CUSTOM_HAS_STATUS_LED",
    "CUSTOM_BUILTIN_USE",
]


def test_a_new_trait_named_as_a_state_is_refused(api):
    for name in STATES:
        error = error_of(api.put(f"/traits/{name}", expect=400))

        assert error["code"] == NOT_A_CAPABILITY
        assert name in error["detail"]
        assert "PUT /resource_providers/{uuid}/status" in error["detail"]
    assert api.get("/traits?name=startswith:CUSTOM_").json["traits"] == []


def test_the_names_of_clients_and_of_capabilities_are_accepted(api):
    api.provider("host", traits=CAPABILITIES)

    assert traits_of(api, "host") == sorted(CAPABILITIES)


def test_an_imported_state_stays_usable(api, database, tmp_path):
    source = openstack_database.OpenStackDatabase(f"sqlite:///{tmp_path}/old.db").fill()
    source.add(traits=[(9, "CUSTOM_OFFLINE")])
    import_database(database, source.url, PlacementSettings(), lambda *_: None)

    api.put("/traits/CUSTOM_OFFLINE", expect=204)
    api.provider("new", traits=["CUSTOM_OFFLINE"], VCPU=1)

    assert api.offers("resources=VCPU:1&required=CUSTOM_OFFLINE") == [{"new": {"VCPU": 1}}]


@pytest.mark.parametrize(
    ("option", "name", "status"),
    [
        ("state_patterns =", "CUSTOM_OFFLINE", 201),
        ("state_patterns = *_HOT, *_COLD", "CUSTOM_OFFLINE", 201),
        ("state_patterns = *_HOT, *_COLD", "CUSTOM_RACK_COLD", 400),
        ("exempt_patterns = CUSTOM_BACKUP_*", "CUSTOM_BACKUP_OFFLINE", 201),
        ("exempt_patterns =", "CUSTOM_PHYSNET_OFFLINE", 400),
    ],
)
def test_the_patterns_are_options(database_url, tmp_path, option, name, status):
    text = f"[api]\nauth_strategy = noauth2\n[traits]\n{option}"

    hosts.configured_api(tmp_path, database_url, text).put(f"/traits/{name}", expect=status)


def test_an_option_refuses_compute_status_disabled_but_not_its_removal(api, make_api):
    api.provider("host", traits=[DISABLED])
    strict = make_api(allow_compute_status_disabled=False)

    strict.replace("host", "traits", [DISABLED, "COMPUTE_NODE"])
    strict.replace("host", "traits", [])
    refusal = strict.replace("host", "traits", [DISABLED], expect=400)

    assert error_of(refusal)["code"] == NOT_A_CAPABILITY


def flip(api, name, times):
    for number in range(times):
        api.replace("host", "traits", [] if number % 2 else [name])


@pytest.mark.usefixtures("slot")
def test_the_twenty_first_flip_in_an_hour_is_refused(api):
    flip(api, ZIP, 20)

    error = error_of(api.replace("host", "traits", [ZIP], expect=409))

    assert error["code"] == FLAPPING
    assert all(words in error["detail"] for words in (ZIP, "max_flips_per_hour", "/status"))
    assert traits_of(api, "host") == []
    api.replace("host", "traits", [SSL])
    api.replace("slot", "traits", [ZIP])


@pytest.mark.usefixtures("slot")
@pytest.mark.parametrize("history_length", [100, 0])
def test_removal_is_always_allowed_and_flips_count_for_an_hour(make_api, database, history_length):
    api = make_api(max_flips_per_hour=3, history_length=history_length)

    def wait(minutes):
        earlier = events.c.happened_at - minutes * 60_000
        database.write(lambda c: c.execute(sa.update(events).values(happened_at=earlier)))

    flip(api, ZIP, 3)
    api.replace("host", "traits", [ZIP, SSL])
    api.delete(path("host"), expect=204)
    wait(59)
    api.replace("host", "traits", [ZIP], expect=409)
    wait(2)
    api.replace("host", "traits", [ZIP])


@pytest.mark.usefixtures("slot")
@pytest.mark.parametrize(("most", "name"), [(1, DISABLED), (1, "HW_NUMA_ROOT"), (0, ZIP)])
def test_standard_traits_may_flip_and_so_may_all_with_the_rule_off(make_api, most, name):
    api = make_api(max_flips_per_hour=most)

    flip(api, name, 5)

    assert traits_of(api, "host") == [name]


@pytest.mark.usefixtures("slot")
def test_cyborg_may_reprogram_a_slot_at_any_rate(api):
    functions = [f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{name}" for name in "AB"]
    for name in functions:
        api.put(f"/traits/{name}", expect=201)

    for name in functions * 11:  # as Cyborg does it: remove the old function, then add the new
        api.replace("slot", "traits", [])
        api.replace("slot", "traits", [name])

    assert traits_of(api, "slot") == functions[1:]


@pytest.mark.usefixtures("slot")
def test_an_exempt_trait_does_not_excuse_one_that_flips_with_it(make_api):
    api = make_api(max_flips_per_hour=2, exempt_patterns=(ZIP,))
    api.replace("host", "traits", [ZIP, SSL])
    api.replace("host", "traits", [])

    detail = error_of(api.replace("host", "traits", [ZIP, SSL], expect=409))["detail"]

    assert (SSL in detail, ZIP in detail) == (True, False)
    api.replace("host", "traits", [ZIP])
