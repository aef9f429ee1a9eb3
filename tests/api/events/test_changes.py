"""The events of what operators, agents and fleet files change."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from placement.model.descriptions import applying
from placement.service import tokens
from tests.support.calls.api import uuid_of
from tests.support.calls.events import Reader
from tests.support.calls.scheduling import schedule, set_topology
from tests.support.oracles.effort import seeds

HOST = f"/resource_providers/{uuid_of('host')}"
AVX, SSE = "HW_CPU_X86_AVX", "HW_CPU_X86_SSE"


def vcpu(total, **fields):
    usual = {"reserved": 0, "min_unit": 1, "max_unit": 2**31 - 1, "step_size": 1}
    return {"VCPU": {"total": total, **usual, "allocation_ratio": 1.0, "capacity": total} | fields}


def test_an_event_says_who_changed_what_from_what_and_when(api, log):
    body = {"total": 4, "resource_provider_generation": 2}
    put = api.put(f"{HOST}/inventories/VCPU", body, token="alice:ops", expect=200)

    event = log.only()

    assert abs(datetime.now(UTC) - datetime.fromisoformat(event.pop("time"))) < timedelta(minutes=1)
    assert event == {
        "kind": "inventory.changed",
        "subject": {"name": "host", "uuid": uuid_of("host")},
        "caller": "alice",
        "request_id": put.headers["X-OpenStack-Request-ID"],
        "before": vcpu(8),
        "after": vcpu(4),
        "summary": "The inventory of host was changed by alice: VCPU total 8 -> 4.",
        "cursor": log.cursor,
    }


CHANGES = {
    "a new provider": (
        lambda api: api.provider("gpu", "host", PGPU={"total": 2, "reserved": 1}),
        "Provider gpu was created by admin: it is beneath host.",
        "The inventory of gpu was changed by admin: PGPU (none) -> 2; PGPU reserved 0 -> 1.",
    ),
    "a renaming": (
        lambda api: api.put(HOST, {"name": "renamed"}, expect=200),
        "Provider renamed was changed by admin: name host -> renamed.",
    ),
    "a move": (
        lambda api: api.put(
            f"/resource_providers/{uuid_of('slot')}",
            {"name": "slot", "parent_provider_uuid": None},
            expect=200,
        ),
        "Provider slot was changed by admin: parent host -> (none).",
    ),
    "a deletion": (
        lambda api: api.delete(f"/resource_providers/{uuid_of('slot')}", expect=204),
        "Provider slot was deleted by admin: it was beneath host; it had 1 FPGA_CONTEXT.",
    ),
    "a retirement": (
        lambda api: api.delete(f"/trees/{uuid_of('host')}", expect=200),
        "Provider slot was deleted by admin: it was beneath host; it had 1 FPGA_CONTEXT.",
        "Provider host was deleted by admin: it had 8 VCPU.",
    ),
    "no inventory": (
        lambda api: api.delete(f"{HOST}/inventories", expect=204),
        "The inventory of host was changed by admin: VCPU 8 -> (none).",
    ),
    "a reshape": (
        lambda api: api.post(
            "/reshaper",
            {
                "inventories": {
                    uuid_of("host"): {
                        "resource_provider_generation": 2,
                        "inventories": {"PCPU": {"total": 8}},
                    }
                },
                "allocations": {},
            },
            expect=204,
        ),
        "The inventory of host was changed by admin: PCPU (none) -> 8; VCPU 8 -> (none).",
    ),
    "traits": (
        lambda api: api.replace("host", "traits", [AVX]),
        f"The traits of host were changed by admin: +{AVX}; -COMPUTE_NODE.",
    ),
    "aggregates": (
        lambda api: api.replace("host", "aggregates", [uuid_of("rack")]),
        f"The aggregates of host were changed by admin: +{uuid_of('rack')}.",
    ),
    "CPUs": (
        lambda api: api.put(
            f"{HOST}/cpus",
            {"cores": [[0, 2], [1, 3]], "reserved": [0], "resource_provider_generation": 2},
            expect=200,
        ),
        "Provider host was changed by admin: cores (none) -> 0,2 1,3; reserved CPUs (none) -> 0.",
    ),
    "a status": (
        lambda api: api.put(f"{HOST}/status", {"enabled": False, "reason": "bad PSU"}, expect=200),
        "The status of host was changed by admin: disabled; reason: bad PSU.",
    ),
    "a pool": (
        lambda api: api.put("/pools/p", {"hosts": "host,n[1-2]"}, expect=200),
        "The aggregates of host were changed by admin: pool (none) -> p.",
        "Pool p was created by admin: hosts host,n[1-2].",
    ),
    "a quota": (
        lambda api: api.put("/quotas/ml", {"limits": {"VCPU": 4}, "borrow": {"VCPU": 2}}),
        "The quota of ml was created by admin: VCPU limit (none) -> 4; VCPU borrow (none) -> 2.",
    ),
    "a topology": (
        lambda api: set_topology(api, ["rack"], {"r1": "host"}),
        "The topology was created by admin: levels (none) -> rack; domains added: r1.",
    ),
    "maintenance": (
        lambda api: api.put("/maintenance/fans", {"hosts": "host", "start": "2100-01-02T00:00Z"}),
        "Maintenance fans was created by admin: hosts host; start 2100-01-02T00:00:00Z.",
    ),
}


@pytest.mark.parametrize("case", CHANGES.values(), ids=list(CHANGES))
def test_each_change_is_told_in_a_sentence(api, log, case):
    change, *expected = case

    change(api)

    assert log.sentences() == expected


REPEATS = "traits", "aggregates", "a status", "a pool", "a quota", "a topology", "maintenance"


@pytest.mark.parametrize("name", REPEATS)
def test_a_write_that_changes_nothing_makes_no_event(api, log, name):
    CHANGES[name][0](api)
    log.events()

    CHANGES[name][0](api)
    api.replace("host", "inventories", {"VCPU": {"total": 8}})
    api.put(HOST, {"name": "host"}, expect=200)

    assert log.events() == []


def test_a_refusal_and_a_dry_run_make_none(api, log):
    api.claim("guest", {"host": {"VCPU": 1}})

    api.replace("host", "inventories", {"PCPU": {"total": 1}}, expect=409)
    api.post("/fleet/apply", {"trees": [{"name": "new"}], "dry_run": True}, expect=200)
    api.put("/maintenance/fans", {"hosts": "host", "dry_run": True}, expect=200)

    assert log.events() == []


def test_claims_neither_write_nor_read_the_log(api, log, statements):
    statements.clear()

    api.claim("guest", {"host": {"VCPU": 1}})
    schedule(api, {"VCPU": 1}, ["leased"], ttl=60)
    schedule(api, {"VCPU": 1}, ["firm"], duration=60)
    api.post(f"/consumers/{uuid_of('leased')}/renew", {}, expect=200)
    for name in "guest", "leased", "firm":
        api.delete(f"/allocations/{uuid_of(name)}", expect=204)

    assert [each for each in statements if "event" in str(each)] == []
    assert log.events() == []


def test_a_deleted_provider_leaves_all_that_it_had(api, log):
    api.set_enabled("host", False)
    api.delete(f"/trees/{uuid_of('host')}", expect=200)

    *_, last = log.events()

    assert (last["after"], last["before"]) == (
        None,
        {
            "name": "host",
            "parent": None,
            "cpus": None,
            "inventories": vcpu(8),
            "traits": ["COMPUTE_NODE"],
            "aggregates": [],
            "pool": None,
            "status": {"enabled": False, "reasons": [], "missing": False},
        },
    )


def test_an_operators_change_has_both_sides_until_it_is_deleted(api, log):
    for path, first, second in (
        ("/quotas/ml", {"limits": {"VCPU": 8}}, {"limits": {"VCPU": 4}}),
        ("/pools/p", {"hosts": "a"}, {"hosts": "a", "full_cores_only": True}),
        ("/maintenance/m", *({"hosts": "host", "start": f"210{n}-01-01T00:00Z"} for n in (0, 1))),
    ):
        api.put(path, first, expect=200)
        api.put(path, second, expect=200)
        api.delete(path, expect=204)

        made, changed, deleted = log.events()

        assert (made["before"], deleted["after"]) == (None, None)
        assert made["after"] == changed["before"] != changed["after"] == deleted["before"]


def test_a_fleet_file_gives_only_its_net_change(api, log):
    def apply(hosts, total):
        tree = {"hosts": "n[1-3]", "traits": [AVX], "inventories": {"VCPU": {"total": total}}}
        pools = {"p": {"hosts": hosts}}
        api.post("/fleet/apply", {"trees": [tree], "pools": pools}, expect=200)
        return sorted(log.kinds())

    hosts = "n1", "n2", "n3"
    new = "inventory.changed", "provider.created", "traits.changed"
    assert apply("a", 4) == sorted([("pool.changed", "p"), *((k, n) for k in new for n in hosts)])
    assert apply("a", 4) == []
    # The pool is deleted and made anew, since it keeps none of its hosts.
    assert apply("b", 2) == [
        *(("inventory.changed", name) for name in hosts),
        ("pool.changed", "p"),
    ]
    history = api.get(f"/resource_providers/{applying.uuid_of('n2')}/traits/history").json[
        "history"
    ]
    assert [each["added"] for each in history] == [[AVX]]


def report(api, *devices, cpus=2, classes=("PCPU",)):
    root = {"name": "h", "inventories": {name: {"total": cpus} for name in classes}}
    root["cpus"] = {"cores": [[each] for each in range(cpus)]}
    gpus = [
        {"name": f"h:{e}", "parent": "h", "inventories": {"PGPU": {"total": 1}}} for e in devices
    ]
    body = {"reporter": "agent-h", "ttl": 60, "providers": [root, *gpus]}
    api.post("/reports", body, token="agent", expect=200)


def test_an_agents_reports_tell_of_hardware_that_goes_and_comes_back(api, log):
    report(api, "gpu")
    assert log.kinds() == [
        *(("provider.created", "h"), ("inventory.changed", "h")),
        *(("provider.created", "h:gpu"), ("inventory.changed", "h:gpu"), ("host.up", "h")),
    ]
    report(api, "gpu")
    assert log.events() == []

    report(api, cpus=1)
    assert log.sentences() == [
        "Provider h was changed by agent: offline CPUs (none) -> 1.",
        "The inventory of h was changed by agent: PCPU total 2 -> 1.",
        "The inventory of h:gpu was changed by agent: PGPU capacity 1 -> 0.",
        "The status of h:gpu was changed by agent: missing.",
    ]
    report(api, "gpu", cpus=1)
    assert log.kinds() == [("inventory.changed", "h:gpu"), ("status.changed", "h:gpu")]


def test_a_class_that_is_renamed_changes_its_inventories_and_quotas(api, log):
    api.provider("mine", CUSTOM_GOLD=2)
    api.put("/quotas/ml", {"limits": {"CUSTOM_GOLD": 1}}, expect=200)
    log.events()

    api.put("/resource_classes/CUSTOM_GOLD", {"name": "CUSTOM_TIN"}, version="1.6", expect=200)

    event, quota = log.events()
    assert (list(event["before"]), list(event["after"])) == (["CUSTOM_GOLD"], ["CUSTOM_TIN"])
    assert quota["after"] == {"limits": {"CUSTOM_TIN": 1}, "borrow": {}}


def test_a_change_to_a_long_host_list_names_those_that_join_and_leave(api, log):
    hosts = ",".join(f"node{number}" for number in range(40))
    for path, more in ("/pools/p", {}), ("/maintenance/m", {"start": "2100-01-01T00:00Z"}):
        api.put(path, more | {"hosts": f"host,{hosts},old"}, expect=200)
        api.put(path, more | {"hosts": f"host,{hosts},new[1-2]"}, expect=200)

        assert log.sentences()[-1].endswith("by admin: hosts +new1, +new2; hosts -old.")
        api.put(path, more | {"hosts": f"new[1-2],host,{hosts}"}, expect=200)
        assert log.sentences()[-1].endswith("by admin: the same hosts, listed anew.")


def test_a_token_is_in_no_event_and_only_operators_hear_of_it(api, database, log):
    others = [Reader(api, roles=role, token="x:ml") for role in ("scheduler", "agent", "tenant")]

    secret = database.write(tokens.create, ["tenant"], "ann", "ml")
    (token,) = database.read(tokens.list_all)
    for _ in range(2):
        database.write(tokens.revoke, token.id)

    found = log.events()
    assert [each["summary"] for each in found] == [
        f"Token ann was {verb}: id {token.id}; roles tenant; project_id ml."
        for verb in ("created", "revoked")
    ]
    assert secret not in json.dumps(found) and tokens._digest(secret) not in json.dumps(found)
    assert [each.events() for each in others] == [[], [], []]


def mirrored(events):
    """The providers as a reader of the whole log knows them, by name."""
    fleet = {}
    parts = {"provider.changed": "own", "inventory.changed": "inventories"}
    for event in events:
        kind, key = event["kind"], event["subject"]["uuid"]
        if kind == "provider.created":
            fleet[key] = {"own": event["after"], "inventories": {}, "traits": {"traits": []}}
            fleet[key]["aggregates"] = {"aggregates": [], "pool": None}
            fleet[key]["status"] = {"enabled": True, "reasons": [], "missing": False}
        elif kind == "provider.deleted":
            del fleet[key]
        elif (part := parts.get(kind, kind.partition(".")[0])) in fleet.get(key, ()):
            assert fleet[key][part] == event["before"]
            fleet[key][part] = event["after"]
    return {
        each["own"]["name"]: (
            each["own"]["parent"],
            {name: own["total"] for name, own in each["inventories"].items()},
            *(each[part][part] for part in ("traits", "aggregates")),
            each["status"]["enabled"],
        )
        for each in fleet.values()
    }


def stored(api):
    providers = api.get("/resource_providers").json["resource_providers"]
    names, found = {each["uuid"]: each["name"] for each in providers}, {}
    for each in providers:
        own = f"/resource_providers/{each['uuid']}"
        inventories, traits, aggregates = (
            api.get(f"{own}/{part}").json[part] for part in ("inventories", "traits", "aggregates")
        )
        found[each["name"]] = (
            names.get(each["parent_provider_uuid"]),
            {name: fields["total"] for name, fields in inventories.items()},
            sorted(traits),
            sorted(aggregates),
            api.get(f"{own}/status").json["enabled"],
        )
    return found


@pytest.mark.parametrize("seed", seeds(4))
def test_the_log_alone_rebuilds_the_fleet_after_any_writes(api, seed):
    chance, log = random.Random(seed), Reader(api)

    def some(*choices):
        return chance.sample(choices, chance.randrange(len(choices) + 1))

    def write():
        host = chance.choice("abc")
        name = chance.choice([host, f"{host}:x", "export:a.fs:/"])
        own = f"/resource_providers/{applying.uuid_of(name)}"
        seen = {"resource_provider_generation": api.get(own).json.get("generation", 0)}
        amounts = {each: {"total": chance.randint(1, 3)} for each in some("VCPU", "PGPU")}
        contents = {"inventories": amounts, "traits": some(AVX, SSE)}
        reported = [
            {"name": host, **contents},
            *some({"name": f"{host}:x", "parent": host, **contents}),
        ]
        exports = some(
            {"name": "export:a.fs:/", "size": chance.choice([9, 90]), "file_system": "fs"}
        )
        tree = {"hosts": chance.choice([host, "n[1-3]"]), **contents}
        method, path, body = chance.choice(
            [
                *[
                    (
                        "POST",
                        "/reports",
                        {"reporter": "r", "ttl": 60, "providers": reported, "exports": exports},
                    )
                ]
                * 3,
                ("POST", "/fleet/apply", {"trees": [tree], "prune": chance.random() < 0.5}),
                ("PUT", f"{own}/inventories", seen | {"inventories": amounts}),
                ("PUT", f"{own}/traits", seen | {"traits": contents["traits"]}),
                ("PUT", f"{own}/aggregates", seen | {"aggregates": some(uuid_of("rack"))}),
                ("PUT", f"{own}/status", {"enabled": chance.random() < 0.5}),
                ("PUT", f"/pools/{chance.choice('pq')}", {"hosts": f"{host},n2"}),
                ("DELETE", f"/pools/{chance.choice('pq')}", None),
                ("DELETE", chance.choice([own, f"/trees/{applying.uuid_of(host)}"]), None),
            ]
        )
        assert api.request(method, path, body).status_code < 500

    events = []
    for _ in range(3):
        for _ in range(20):
            write()
        events += log.events()
        assert mirrored(events) == stored(api)
