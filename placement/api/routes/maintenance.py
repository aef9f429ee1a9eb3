"""Maintenance windows."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.schemas import bodies
from placement.api.schemas.maintenance import NAME_FIELD, MaintenanceFields
from placement.model import clock
from placement.model.errors import Invalid
from placement.model.fleet.states import MaintenanceStatus
from placement.model.maintenance import (
    MOST_SHOWN,
    Affected,
    MaintenanceReport,
    MaintenanceRequest,
)
from placement.service.provider_side import maintenance
from placement.service.reads import maintenance as reads

route = Routes(extension=extensions.MAINTENANCE)

_RULE = "placement:maintenance"


@route("GET /maintenance", f"{_RULE}:list", allow=READERS_AND_TENANTS)
def list_maintenance(call: Call) -> Reply:
    """List the maintenance windows."""
    return Reply({"maintenance": [*map(_report_view, call.db.read(reads.find_all))]})


@route("GET /maintenance/{name}", f"{_RULE}:show", allow=READERS_AND_TENANTS)
def show_maintenance(call: Call, name: str) -> Reply:
    """Show a maintenance window, with the consumers and reservations on its hosts."""
    return Reply(_whole_view(*call.db.read(reads.get, name, call.owner())))


@route("PUT /maintenance/{name}", f"{_RULE}:update", body=Nested(MaintenanceFields))
def replace_maintenance(call: Call, name: str) -> Reply:
    """Create or replace a maintenance window, in which some hosts are withheld."""
    name, body = bodies.check(NAME_FIELD, name, "name"), call.body()
    if ("hosts" in body) == ("domain" in body):
        raise Invalid("hosts: give either it or domain.")
    write = maintenance.rehearse if body.pop("dry_run", False) else maintenance.replace
    request = MaintenanceRequest(name, **body | {"reason": body.get("reason") or None})
    try:
        answer = call.write(write, request, call.settings.limits, call.owner())
    except maintenance.Rehearsed as dry_run:
        answer = dry_run.answer
    return Reply(_whole_view(*answer))


@route("DELETE /maintenance/{name}", f"{_RULE}:delete")
def delete_maintenance(call: Call, name: str) -> Reply:
    """Delete a maintenance window, which ends it at once."""
    call.write(maintenance.delete, name)
    return NO_CONTENT


def view(status: MaintenanceStatus) -> Json:
    """Return a window as a host's status shows it."""
    name, start, end, reason, stage = status
    return {
        "name": name,
        "start": clock.short_iso(start),
        "end": end and clock.short_iso(end),
        "reason": reason,
        "state": stage,
    }


def _report_view(report: MaintenanceReport) -> Json:
    return view(report.seen.status) | {
        "hosts": report.hosts,
        "domain": report.domain,
        "host_count": report.host_count,
        "unknown_hosts": report.unknown_hosts[:MOST_SHOWN],
    }


def _whole_view(report: MaintenanceReport, affected: Affected) -> Json:
    consumers = [
        each._asdict() | {"firm_end": each.firm_end and clock.short_iso(each.firm_end)}
        for each in affected.consumers
    ]
    reservations = [
        {"uuid": uuid, "project_id": project_id, "user_id": user_id, "copies": copies}
        | {"start": clock.short_iso(start), "end": clock.short_iso(end)}
        for uuid, project_id, user_id, (start, end), copies in affected.reservations
    ]
    lists = {"consumers": consumers, "reservations": reservations}
    return _report_view(report) | affected._asdict() | lists
