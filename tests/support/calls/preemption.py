"""Preemptible claims, and the requests that preempt them."""

import sqlalchemy as sa

from placement.db.tables import holds
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import age_leases, schedule, schedule_body

TTL = 600


def lend(api, resources, names, host=None, **fields):
    """Claim as preemptible: one consumer for a name, and a gang for a list of them."""
    fields |= {"hosts": [host]} if host else {}
    names = [names] if isinstance(names, str) else names
    return schedule(api, resources, names, **{"preemptible": True, "ttl": TTL} | fields)


def preempt(api, resources, names=("urgent",), *, expect=202, caller=None, **fields):
    body = schedule_body(resources, names, preempt=True, **fields)
    return api.post("/schedule", body, expect=expect, **(caller or {})).json


def release(api, *names):
    for name in names:
        api.delete(f"/allocations/{uuid_of(name)}", expect=204)


def uuids(*names):
    return sorted(map(uuid_of, names))


def under_notice(api):
    consumers = api.get("/consumers", expect=200).json["consumers"]
    return [each["uuid"] for each in consumers if each["notice"]]


def let_time_pass(database, seconds):
    """Age every lease and hold."""
    age_leases(database, seconds)
    earlier = {key: holds.c[key] - seconds * 1000 for key in ("ready_at", "expires_at")}
    database.write(sa.Connection.execute, sa.update(holds).values(earlier))
