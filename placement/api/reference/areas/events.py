"""The log of events."""

from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    MOMENT,
    array,
    choice,
    flag,
    nullable,
    record,
    text,
    uuid,
)
from placement.api.routes import events
from placement.model.errors import Gone
from placement.model.events.records import Kind

area = Area(
    "Events",
    "One log tells what has changed and who changed it. A reader that sends each answer's `cursor` "
    "as the next `after` misses nothing and sees nothing twice. A tenant gets only the events of "
    "its own consumers, reservations and quota, and only operators get those of tokens.",
    meanings={
        "events": "The oldest first.",
        "cursor": "The value of `after` that gives the events which follow.",
        "more": "Whether later events may be stored already, so that it is worth asking at once.",
        "time": "When it was recorded.",
        "kind": "What has happened.",
        "subject": "To what it has happened.",
        "name": "Its name, a quota's project, or the uuid of what has no name.",
        "uuid": "Its uuid, if it has one.",
        "caller": "The token's name or Keystone's user. Null if time has caused the event. A "
        "tenant also gets null for a caller of another project.",
        "request_id": "The `X-OpenStack-Request-ID` of that caller's request.",
        "before": "The part of the subject that the kind concerns, as it was. Null if it did not "
        "exist.",
        "after": "The same, as it is then. Null if it no longer exists.",
        "summary": "The event in a sentence, for people to read. Its words may change.",
    },
)

_STATE = nullable({"type": "object"})
_CURSOR = text("2a-19b7a0c5e10-0")
_EVENT = record(
    time=MOMENT,
    kind=choice(*map(str, Kind)),
    subject=record(
        name=text("compute-1"), uuid=nullable(uuid("4e8e5957-649f-477b-9e5b-f1f75b21c03c"))
    ),
    caller=nullable(text("alice")),
    request_id=nullable(text("req-0b6e9d1c-5f0a-4a43-8d52-7c1e2f9a6b34")),
    before=_STATE,
    after=_STATE,
    summary=text("The inventory of compute-1 was changed by alice: VCPU total 64 -> 32."),
    cursor=_CURSOR,
)

area.describe(
    events.list_events,
    Answer(200, "A page.", record(events=array(_EVENT), cursor=_CURSOR, more=flag(False))),
    errors={Gone: "Events that follow `after` are no longer kept, or a restore has lost it."},
    notes="A reader waits only under `placement serve` and the worker class "
    "`placement.wsgi.worker.Worker`. Any other server answers at once.",
)
