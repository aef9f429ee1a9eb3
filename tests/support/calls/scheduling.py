"""Requests to /schedule, and the hosts that they are tried on."""

import sqlalchemy as sa

from placement.db.tables import consumers
from tests.support.calls.api import error_of, uuid_of

NUMA, SHARES = "HW_NUMA_ROOT", "MISC_SHARES_VIA_AGGREGATE"
SSL, ZIP = "CUSTOM_FUNCTION_SSL", "CUSTOM_FUNCTION_ZIP"
NO_FIT = "placement.schedule.no_fit"


def new_consumers(names):
    return [{"uuid": uuid_of(name), "project_id": "project", "user_id": "user"} for name in names]


def schedule_body(resources, consumers=(), **fields):
    """A request of one group. Each of `fields` goes where it belongs."""
    of_group = ("required", "forbidden", "preferred", "unsplit", "same_parent")
    traits = {key: fields.pop(key) for key in of_group if key in fields}
    claiming = {"consumers": new_consumers(consumers)} if consumers else {}
    return {"groups": {"app": {"resources": resources} | traits}} | claiming | fields


def schedule(api, resources, consumers=(), **fields):
    body = schedule_body(resources, consumers, **fields)
    return api.post("/schedule", body, expect=200).json["placements"]


def no_fit(api, resources, consumers, **fields):
    """The explanation of a claim that is refused."""
    body = schedule_body(resources, consumers, **fields)
    error = error_of(api.post("/schedule", body, expect=409))
    assert error["code"] == NO_FIT
    return error["explanation"]


def explain(api, query):
    return api.get(f"/allocation_candidates/explain?{query}", expect=200).json


def hosts_of(placements):
    return [placement["host"]["name"] for placement in placements]


def numa_host(api, name, free, total=4):
    """A host with a NUMA node for each number in `free`, which has that many PCPU left."""
    api.provider(name)
    for number, left in enumerate(free):
        node = f"{name}:numa{number}"
        api.provider(node, name, [NUMA], PCPU=total)
        if left < total:
            api.claim(f"on {node}", {node: {"PCPU": total - left}})


def topology_body(levels, hosts_by_domain):
    domains = [{"path": name.split("/"), "hosts": own} for name, own in hosts_by_domain.items()]
    return {"levels": levels, "domains": domains}


def set_topology(api, levels, hosts_by_domain, expect=200):
    return api.put("/topology", topology_body(levels, hosts_by_domain), expect=expect)


def domains_of(placements):
    return [placement["domain"] for placement in placements]


def age_leases(database, seconds):
    earlier = sa.update(consumers).values(expires_at=consumers.c.expires_at - seconds * 1000)
    database.write(lambda connection: connection.execute(earlier))
