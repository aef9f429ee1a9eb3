"""Status and heartbeat."""

from placement.api.reference.areas import maintenance
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    MOMENT,
    PROVIDER_UUID,
    array,
    choice,
    flag,
    nullable,
    record,
    text,
)
from placement.api.routes import states
from placement.model.errors import HeartbeatConflict
from placement.model.fleet.states import MISSING, WITHHELD, Liveness, Outage

area = Area(
    "Status and heartbeat",
    "What is happening to a provider, as opposed to what it can do. One that is disabled, in "
    "maintenance, down or missing is in no allocation candidate, and nor is any beneath it. Their "
    "allocations stay, and no generation changes.",
    meanings={
        "enabled": "The provider's own setting. One above it may still withhold it.",
        "reason": "Why, for people to read. In an answer it has all the provider's reasons.",
        "disabled_for": "Each reason for which the provider is disabled, oldest first. An empty "
        "one stands for a request that gave none.",
        "resolved": "With `enabled: true`, it removes only this reason, and the provider stays "
        "disabled if it has others. Without it, all are removed.",
        "state": "`down` if its heartbeat or one above it has run out, `unmonitored` if none is "
        "sent, and `missing` if the agent no longer finds its hardware.",
        "effective_state": "The one word to show. It is the first of `disabled` (also by "
        "`COMPUTE_STATUS_DISABLED`), `maintenance`, `missing` and `down` that holds for the "
        "provider or one above it, but `withheld` if that holds only above. If none does, "
        "`/schedule` may use the provider, and it is `up` or `unmonitored`.",
        "last_seen": "When the heartbeat that decides `state` last came.",
        "reporter": "Who sent that heartbeat.",
        "withheld_by": "The highest provider, from this one up, that is disabled, in maintenance, "
        "down or missing. Null if this one is offered.",
        "maintenance": "The open or else the next maintenance window of its host, or null.",
        "waiting": "Why the reporter cannot apply a change yet, or why an export is held back.",
        "ttl": "Seconds until the provider is down, by the database's clock.",
    },
)

STATUS = record(
    enabled=flag(False),
    reason=nullable(text("Replacing a fan")),
    disabled_for=array(text("Replacing a fan")),
    state=choice(*(each.value for each in Liveness), MISSING.value),
    effective_state=choice(*dict.fromkeys(each.value for each in (*Outage, *Liveness)), WITHHELD),
    last_seen=nullable(MOMENT),
    reporter=nullable(text("compute-1")),
    waiting=nullable(text("4 VCPU are still claimed")),
    withheld_by=nullable(PROVIDER_UUID),
    maintenance=nullable(maintenance.WINDOW),
)

area.describe(states.show_status, Answer(200, "The status.", STATUS))
area.describe(
    states.set_status,
    Answer(200, "The new status.", STATUS),
    example={"enabled": False, "reason": "Replacing a fan"},
)
area.describe(
    states.beat,
    Answer(204, "The provider is up."),
    errors={HeartbeatConflict: "Another reporter's heartbeat has not run out."},
    example={"ttl": 60, "reporter": "general-02"},
    meanings={
        "reporter": "Tells apart two machines with one name. The caller's user unless given."
    },
)
area.describe(states.stop_monitoring, Answer(204, "The provider has no heartbeat now."))
