"""A fleet on which copies of the rules for free room and for states would disagree."""

import sqlalchemy as sa

from placement.db import tables
from placement.model.descriptions.applying import uuid_of
from placement.model.names import COMPUTE_STATUS_DISABLED

GPU = "gpu:0000:3b:00.0"
# By host: what befalls it, its NUMA node and the GPU beneath that. Then the effective states of
# those three, and the state under which the metrics count the GPU.
CASES = {
    "fine": (("", "", ""), "up up up", "in_service"),
    "lost": (("", "", "missing"), "up up missing", "missing"),
    "lost-off": (("", "", "missing disabled"), "up up disabled", "disabled"),
    "lost-silent": (("down", "", "missing"), "down down missing", "missing"),
    "marked": (("marked", "", "missing"), "disabled withheld withheld", "disabled"),
    "marked-gpu": (("", "", "marked"), "up up disabled", "disabled"),
    "marked-node": (("", "marked", ""), "up disabled withheld", "disabled"),
    "off-silent": (("disabled down", "", ""), "disabled withheld withheld", "disabled"),
    "silent-node": (("", "down", ""), "up down down", "down"),
}


def names_on(host):
    return host, f"{host}:numa0", f"{host}:{GPU}"


def effective_states():
    """By provider name."""
    return {
        name: state
        for host, (_, states, _) in CASES.items()
        for name, state in zip(names_on(host), states.split(), strict=True)
    }


def troubled_fleet(api, database):
    """Create the hosts of CASES, each in a pool of its own name."""
    silent = []
    for host, (troubles, _, _) in CASES.items():
        _, node, gpu = names = names_on(host)
        providers = [
            {"name": host},
            {"name": node, "parent": host, "traits": ["HW_NUMA_ROOT"]},
            {"name": gpu, "parent": node, "inventories": {"PGPU": {"total": 1}}},
        ]
        for found in [providers, providers[:2]][: 1 + ("missing" in troubles[2])]:
            api.post("/reports", {"reporter": "r", "ttl": 600, "providers": found}, expect=200)
        api.put(f"/pools/{host}", {"hosts": host}, expect=200)
        for name, own in zip(names, troubles, strict=True):
            path = f"/resource_providers/{uuid_of(name)}"
            if "disabled" in own:
                api.set_enabled(uuid_of(name), False)
            if "marked" in own:
                traits = api.get(f"{path}/traits").json["traits"]
                api.replace(uuid_of(name), "traits", [*traits, COMPUTE_STATUS_DISABLED])
            if "down" in own:
                api.post(f"{path}/heartbeat", {"reporter": "r", "ttl": 600}, expect=204)
                silent.append(name)
    ids = sa.select(tables.providers.c.id).where(tables.providers.c.name.in_(silent))
    expire = sa.update(tables.provider_states).where(tables.provider_states.c.provider_id.in_(ids))
    database.write(lambda connection: connection.execute(expire.values(alive_until=1)))


def whole_cores_host(api, name="cores"):
    """Create the host cores, or twin, in the pool `whole`. Of its 7 PCPU, 6 lie in whole cores."""
    uuid = api.provider(name, PCPU={"total": 8, "reserved": 1})
    cpus = {"cores": [[0, 4], [1, 5], [2, 6], [3, 7]], "reserved": [0]}
    api.put(f"/resource_providers/{uuid}/cpus", cpus, expect=200)
    api.put("/pools/whole", {"hosts": "cores,twin", "full_cores_only": True}, expect=200)
