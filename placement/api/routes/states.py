"""A provider's status and heartbeat."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, REPORTERS, Json, Reply, Routes
from placement.api.routes import maintenance
from placement.api.schemas.extended import Heartbeat, StatusUpdate
from placement.model import clock
from placement.model.errors import Invalid
from placement.model.fleet.states import Status
from placement.service.provider_side import states
from placement.service.provider_side.reporting import first_release
from placement.service.reads.providers import status_of

route = Routes()

_STATUS = "/resource_providers/{uuid}/status"
_HEARTBEAT = "/resource_providers/{uuid}/heartbeat"
_RULE = "placement:resource_providers"


@route(f"GET {_STATUS}", f"{_RULE}:status:show", extension=extensions.STATUS)
def show_status(call: Call, uuid: str) -> Reply:
    """Show whether a provider is enabled, and whether it is reporting."""
    return Reply(view(call.db.read(status_of, uuid)))


@route(
    f"PUT {_STATUS}",
    f"{_RULE}:status:update",
    allow=REPORTERS,
    extension=extensions.STATUS,
    body=Nested(StatusUpdate),
)
def set_status(call: Call, uuid: str) -> Reply:
    """Enable or disable a provider, and with it all that lies beneath."""
    body = call.body_for_provider(uuid)
    enabled, reason, resolved = body["enabled"], body.get("reason"), body.get("resolved")
    if resolved is None:
        return Reply(view(call.write(states.set_status, uuid, enabled, reason)))
    if reason or not enabled:
        raise Invalid("resolved: it goes with enabled: true, and without a reason.")
    return Reply(view(call.write(states.change_switch, uuid, lambda old: old.without(resolved))))


@route(
    f"POST {_HEARTBEAT}",
    f"{_RULE}:heartbeat:update",
    allow=REPORTERS,
    extension=extensions.HEARTBEAT,
    body=Nested(Heartbeat),
)
def beat(call: Call, uuid: str) -> Reply:
    """Say that a provider is alive, for `ttl` seconds from now."""
    body = call.body_for_provider(uuid)
    assert call.identity is not None
    reporter = body.get("reporter") or call.identity.caller
    call.write(states.record_heartbeat, uuid, reporter, body["ttl"], body.get("waiting") or None)
    return NO_CONTENT


@route(
    f"DELETE {_HEARTBEAT}",
    f"{_RULE}:heartbeat:delete",
    allow=REPORTERS,
    extension=extensions.HEARTBEAT,
)
def stop_monitoring(call: Call, uuid: str) -> Reply:
    """Forget a provider's heartbeat, so that it is unmonitored again."""
    call.write(first_release.stop_monitoring, uuid)
    return NO_CONTENT


def view(status: Status) -> Json:
    return {
        "enabled": status.enabled,
        "reason": status.switch.text,
        "disabled_for": status.switch.causes,
        "state": status.shown_state,
        "effective_state": status.effective_state,
        "last_seen": status.last_seen and clock.iso(status.last_seen),
        "reporter": status.reporter,
        "waiting": status.waiting,
        "withheld_by": status.withheld_by,
        "maintenance": status.maintenance and maintenance.view(status.maintenance),
    }
