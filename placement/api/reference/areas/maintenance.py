"""Maintenance windows."""

from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    CONSUMER_UUID,
    MOMENT,
    RESERVATION_UUID,
    array,
    choice,
    count,
    flag,
    nullable,
    record,
    text,
)
from placement.api.routes import maintenance
from placement.model.errors import Conflict
from placement.model.fleet.states import Stage
from placement.model.maintenance import DAYS_KEPT, MOST_SHOWN

_OF_WINDOW = {
    "name": "The name of the window.",
    "start": "The start of the window, with a time zone. It is now unless given, and may be past.",
    "end": "The first moment after the window, with a time zone. Null if it lasts until deleted.",
    "reason": "Why, for people to read.",
    "state": "`pending` before the window, `active` in it, and `ended` after it.",
}

area = Area(
    "Maintenance",
    "In a maintenance window its hosts are withheld, whatever `enabled` says, and it changes no "
    "one's `enabled`. Before it, they take no booking that overlaps it, those that they have are "
    "at risk, and they rank last for a claim that does not end first.",
    meanings={
        **_OF_WINDOW,
        "maintenance": f"In the order of their starts. Each stays {DAYS_KEPT} days after its end.",
        "hosts": "A host list as pdsh and Slurm write it. At least one of the hosts must exist.",
        "domain": "In place of `hosts`: a domain of any level. The window follows the topology, "
        "and keeps the hosts that it has if the domain goes.",
        "replace": "Whether it may take the place of another window of its name. It is true unless "
        "given. A repeat of the same window is accepted either way.",
        "dry_run": "Whether to answer without storing the window.",
        "host_count": "How many hosts the list names.",
        "unknown_hosts": f"Up to {MOST_SHOWN} names in the list that no root has. A host that gets "
        "one of them is in the window from then on.",
        "consumers": f"Up to {MOST_SHOWN} consumers with allocations on the hosts now, first those "
        "that may still be there at the start. A tenant gets only its own, and the counts too are "
        "of those. An ended window has none.",
        "consumer_count": "How many such consumers there are.",
        "ending_first_count": "How many of them have `ends_first`.",
        "host": "The host that it is on, or the first by name of several in the window.",
        "firm_end": "The end of the reservation that it has claimed. Null for any other claim, "
        "since a lease can be renewed.",
        "ends_first": "Whether its `firm_end` is no later than the window's start.",
        "reservations": f"Up to {MOST_SHOWN} reservations that the window puts at risk, in the "
        "order of their starts. A tenant gets only its own.",
        "reservation_count": "How many such reservations there are.",
        "copies": "How many of its copies are on the hosts, or book some of them.",
        "project_id": "The project that owns it.",
        "user_id": "The user who owns it.",
    },
)

_MEMBERS = {
    "name": text("firmware"),
    "start": text("2027-01-12T09:00:00Z", format="date-time"),
    "end": nullable(text("2027-01-12T17:00:00Z", format="date-time")),
    "reason": nullable(text("New firmware")),
    "state": choice(*map(str, Stage)),
}
# It has its own meanings, since a status has fields of the same names.
WINDOW = record(**{key: _MEMBERS[key] | {"description": _OF_WINDOW[key]} for key in _MEMBERS})
_REPORT = _MEMBERS | {
    "hosts": text("compute-[1-2]"),
    "domain": nullable(text("b1/r1")),
    "host_count": count(2, least=1),
    "unknown_hosts": array(text("compute-9")),
}
_OWNER = {"project_id": text("research"), "user_id": text("batch")}
_CONSUMER = record(
    uuid=CONSUMER_UUID | {"description": "The consumer's uuid."},
    name=nullable(text("training")) | {"description": "The consumer's name, if it has one."},
    **_OWNER,
    host=text("compute-1"),
    firm_end=nullable(MOMENT),
    ends_first=flag(False),
)
_RESERVATION = record(
    uuid=RESERVATION_UUID | {"description": "The reservation's uuid."},
    **_OWNER,
    copies=count(1, least=1),
    start=MOMENT | {"description": "The reservation's start."},
    end=MOMENT | {"description": "The reservation's end."},
)
_WHOLE = record(
    **_REPORT,
    consumers=array(_CONSUMER),
    consumer_count=count(1),
    ending_first_count=count(0),
    reservations=array(_RESERVATION),
    reservation_count=count(1),
)

area.describe(
    maintenance.list_maintenance,
    Answer(200, "The windows.", record(maintenance=array(record(**_REPORT)))),
)
area.describe(maintenance.show_maintenance, Answer(200, "The window.", _WHOLE))
area.describe(
    maintenance.replace_maintenance,
    Answer(200, "The window.", _WHOLE),
    errors={Conflict: "`replace` is false, and another window has the name."},
    notes="An end must be after the start, and in the future. No claim is released.",
    example={
        "hosts": "compute-[1-2]",
        "start": "2027-01-12T09:00:00Z",
        "end": "2027-01-12T17:00:00Z",
        "reason": "New firmware",
    },
)
area.describe(maintenance.delete_maintenance, Answer(204, "Deleted."))
