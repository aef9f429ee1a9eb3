"""A populated database of each schema revision, with answers that it gave, in tests/stored/.

`python -m tests.support.storage.stored_databases` writes that of the newest revision.
Never edit one.
"""

import contextlib
import json
import tempfile
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa
from alembic import command

from placement.cli.fleet_files.reading import FleetFile
from placement.db import schema, tables
from placement.db.connection.database import Database
from placement.model import names
from placement.model.descriptions.applying import uuid_of
from placement.model.holdings.holds import GRACE_MS
from placement.model.settings import DatabaseSettings
from placement.service import tokens
from tests.support.calls import apps
from tests.support.calls.api import Api, claim_body
from tests.support.calls.scheduling import new_consumers, schedule_body, set_topology
from tests.support.storage import databases

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "tests/stored"
_YEAR_2100_MS = 4_102_444_800_000


def load(connection, revision, rows_by_table):
    command.upgrade(schema.alembic_config(connection), revision)
    layout = sa.MetaData()
    layout.reflect(connection, only=list(rows_by_table))
    for table in layout.sorted_tables:
        moments = [column.name for column in table.c if isinstance(column.type, sa.DateTime)]
        rows = [
            row | {name: datetime.fromisoformat(row[name]) for name in moments if row[name]}
            for row in rows_by_table[table.name]
        ]
        connection.execute(sa.insert(table), rows)
        if connection.dialect.name == "postgresql" and "id" in table.c:
            sequence = sa.func.pg_get_serial_sequence(table.name, "id")
            connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))


def without_additions(now, then):
    """A later release may give more fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def _populate(api, database):
    fleet = FleetFile((ROOT / "etc/fleet.yaml").read_bytes().replace(b"[1-4]", b"[1-2]")).body
    api.post("/fleet/apply", fleet, expect=200)
    api.provider("hôte 🌲", CUSTOM_GOLD={"total": 9, "allocation_ratio": 0.7, "step_size": 2})
    api.claim("guest", {"hôte 🌲": {"CUSTOM_GOLD": 4}, uuid_of("shared-disk"): {"DISK_GB": 7}})
    api.replace(uuid_of("compute-2:fpga0"), "traits", [])
    for reason in "bad PSU", "":
        status = {"enabled": False, "reason": reason}
        api.put(f"/resource_providers/{uuid_of('general-02')}/status", status, expect=200)
    api.claim(uuid_of("moving"), {"hôte 🌲": {"CUSTOM_GOLD": 2}})
    emptied, stand_in = claim_body({}, generation=1), claim_body({"hôte 🌲": {"CUSTOM_GOLD": 2}})
    api.post("/allocations", {uuid_of("moving"): emptied, uuid_of("move"): stand_in}, expect=204)
    beat = {"ttl": 1, "reporter": "agent", "waiting": "for a drain"}
    api.post(f"/resource_providers/{uuid_of('general-01')}/heartbeat", beat, expect=204)
    _report(api)
    api.put("/pools/whole", {"hosts": "h", "full_cores_only": True}, expect=200)
    kubelets = {"memory_manager_policy": "static", "reserved_memory": ["1Gi", "0"]}
    api.put("/pools/kubelets", kubelets | {"hosts": "k", "topology_scope": "pod"}, expect=200)
    api.put("/quotas/project", {"limits": {"PCPU": 8, "DISK_GB": 0}}, expect=200)
    request = schedule_body({"PCPU": 2, "FPGA_CONTEXT": 1}, ["job"], ttl=60, strategy="tight")
    (placement,) = api.post("/schedule", request, expect=200).json["placements"]
    owner = {"uuid": uuid_of("booked"), "project_id": "project", "user_id": "user"}
    booking = schedule_body({"PCPU": 1}, copies=2, duration=60, **owner)
    api.post("/reservations", booking, expect=201)
    claim = {"reservation": uuid_of("booked"), "consumers": new_consumers(["in a window"])}
    api.post("/schedule", claim, expect=200)
    founding = schedule_body({"VCPU": 1}, ["rank 0"], affinity="same-host")
    founding["consumers"][0]["name"] = "training"
    gang = api.post("/schedule", founding, expect=200).json["placements"][0]["gang"]
    api.post("/schedule", schedule_body({"VCPU": 2}, ["rank 1"], gang=gang), expect=200)
    another = {"uuid": uuid_of("cancelled"), "duration": 60, "project_id": "other"}
    api.post("/reservations", booking | another, expect=201)
    leased = [each | {"project_id": "other"} for each in new_consumers(["under notice"])]
    claim = {"reservation": uuid_of("cancelled"), "consumers": leased, "ttl": 60}
    api.post("/schedule", claim, expect=200)
    api.delete(f"/reservations/{uuid_of('cancelled')}", expect=204)
    api.post("/schedule", schedule_body({"VCPU": 1}, ["firm"], duration=60), expect=200)
    window = {"hosts": "compute-[2-3]", "start": "2100-01-02T00:00:00Z", "reason": "new fans"}
    api.put("/maintenance/fans", window, expect=200)
    set_topology(api, ["block", "rack"], {"b1/r1": "general-[01-02]", "b1/räck 2": "compute-[1-9]"})
    rules = {"domain": "b1", "within": "block", "slice": {"size": 1, "within": "block"}}
    api.post(
        "/schedule", schedule_body({"VCPU": 1}, ["replica"], apart="rack", **rules), expect=200
    )
    window = {"domain": "b1/r1", "start": "2100-01-03T00:00:00Z"}
    api.put("/maintenance/power", window, expect=200)
    api.post("/schedule", schedule_body({"VCPU": 1}, ["pinned down"], movable=False), expect=200)
    leaving = api.post("/schedule", schedule_body({"PCPU": 1}, ["leaving"]), expect=200).json
    larger = {"groups": schedule_body({"PCPU": 2})["groups"]}
    api.post(f"/consumers/{leaving['placements'][0]['consumer']}/move", larger, expect=200)
    api.request("PATCH", "/quotas/project", {"borrow": {"VCPU": 200}}, expect=200)
    on_one = {"hosts": ["general-01"]}
    lent = schedule_body({"VCPU": 70}, ["victim"], preemptible=True, ttl=60, **on_one)
    api.post("/schedule", lent, expect=200)
    urgent = schedule_body({"VCPU": 80}, ["waiting"], preempt=True, **on_one)
    urgent["consumers"][0]["project_id"] = "production"
    api.post("/schedule", urgent, expect=202)
    times = {"ready_at": _YEAR_2100_MS, "expires_at": _YEAR_2100_MS + GRACE_MS}
    database.write(sa.Connection.execute, sa.update(tables.holds).values(times))
    own_ends = sa.update(tables.bookings).where(tables.bookings.c.ends_at.is_not(None))
    database.write(sa.Connection.execute, own_ends.values(ends_at=_YEAR_2100_MS))
    living = sa.update(tables.reservations).where(tables.reservations.c.ended == sa.false())
    lasting = living.values(ends_at=_YEAR_2100_MS)
    database.write(sa.Connection.execute, lasting)
    leases = sa.update(tables.consumers).where(tables.consumers.c.expires_at.is_not(None))
    database.write(sa.Connection.execute, leases.values(expires_at=_YEAR_2100_MS))
    database.write(
        sa.Connection.execute,
        sa.update(tables.provider_states).values(
            alive_until=tables.provider_states.c.last_seen - 1
        ),
    )
    database.write(tokens.create, ["agent"], hosts="compute-[1-2]")
    return {"request": request, "cpus": placement["cpus"]}


def _report(api):
    """Report a host with an export, and then again without a CPU and a GPU."""
    gpu = {"name": "h:gpu:0000:3b:00.0", "parent": "h:numa0", "gpu_ids": ["0"]}
    for cores, devices in (
        ([[0, 1]], [gpu | {"inventories": {"PGPU": {"total": 1}}}]),
        ([[0]], []),
    ):
        node = {"name": "h:numa0", "parent": "h", "traits": ["HW_NUMA_ROOT"]}
        node |= {"inventories": {"PCPU": {"total": len(cores[0])}}, "distances": {"0": 10}}
        node["cpus"] = {"cores": cores, "caches": cores}
        exports = [{"name": "export:a.fs:/", "size": 9, "file_system": "fs"}]
        body = {"reporter": "agent-h", "ttl": 1, "providers": [{"name": "h"}, node, *devices]}
        api.post("/reports", body | {"exports": exports}, expect=200)


def _rows(database):
    rows = {
        name: [row._asdict() for row in each]
        for name, each in database.read(databases.contents).items()
    }
    used = {row["trait"] for row in rows["provider_traits"]}
    unused = set(names.STANDARD_TRAITS) - used
    return rows | {"traits": [row for row in rows["traits"] if row["name"] not in unused]}


def _one_line_each(value, depth=3):
    if depth and isinstance(value, dict):
        return (
            "{\n"
            + ",\n".join(
                f"{json.dumps(k)}: {_one_line_each(v, depth - 1)}" for k, v in value.items()
            )
            + "}"
        )
    if depth and isinstance(value, list):
        return "[\n" + ",\n".join(_one_line_each(each, 0) for each in value) + "]"
    return json.dumps(value, default=str)


def store():
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/books.db"
        with contextlib.closing(Database(DatabaseSettings(url))) as database:
            database.write(schema.sync)
            api = Api(apps.build_app(apps.settings_for(url), database))
            scheduled = _populate(api, database)
            addresses = (
                *(
                    "/trees",
                    "/pools",
                    "/topology",
                    "/maintenance",
                    "/consumers",
                    "/holds",
                    "/quotas",
                    "/reservations",
                    "/history/claims",
                    "/events?kind=quota,reservation,consumer,traits,pool,host&limit=40",
                    "/usages?project_id=project",
                ),
                f"/resource_providers/{uuid_of('compute-2:fpga0')}/traits/history",
                "/allocation_candidates?resources=FPGA_CONTEXT:1,DISK_GB:1",
            )
            stored = {
                "token": database.write(tokens.create, ["admin"]),
                "scheduled": scheduled,
                "answers": {each: api.get(each, expect=200).json for each in addresses},
                "rows": _rows(database),
            }
    for each in stored["answers"]["/reservations"]["reservations"]:
        del each["now"]
    with (FOLDER / f"{schema.NEWEST_REVISION}.json").open("x") as file:
        print(_one_line_each(stored), file=file)


if __name__ == "__main__":
    store()
