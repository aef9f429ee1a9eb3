"""Reservations."""

from placement.api.reference import sample_fleet
from placement.api.reference.areas import scheduling
from placement.api.reference.descriptions import OVER_QUOTA, Answer, Area
from placement.api.reference.json_schema import (
    MOMENT,
    NEXT_PAGE,
    RESERVATION_UUID,
    array,
    choice,
    count,
    nullable,
    record,
    text,
)
from placement.api.routes import reservations
from placement.model.errors import Conflict, QuotaNeeded
from placement.model.requests.explanations import NoFit

area = Area(
    "Reservations",
    "A reservation books amounts on chosen providers for a window of time. Each of its copies is a "
    "placement that one consumer can claim in the window, with `POST /schedule`. What is booked is "
    "closed to all other claims from the moment of booking, and reservations whose windows do not "
    "overlap share it.",
    meanings={
        **scheduling.area.meanings,
        "reservation_uuid": "The reservation's uuid.",
        "uuid": "Its uuid. A dry run has only the one that it was given.",
        "reservations": "In the order of their starts.",
        "project_id": "The project that owns the reservation, and against whose quota it counts.",
        "user_id": "The user who owns the reservation.",
        "groups": "What one copy needs, by the name of each group, such as a container.",
        "hosts": scheduling.HOSTS_TO_CHOOSE,
        "copies": "How many placements to book. 1 unless given.",
        "start": "The start of the window, with a time zone. It is now unless given.",
        "end": "The first moment after the window, with a time zone.",
        "duration": "The window's length in seconds, in place of `end`.",
        "earliest": "Whether to move the window to the first time from `start` at which all fit.",
        "dry_run": "Whether to answer without booking.",
        "count": "Whether a dry run is also to get `how_many`.",
        "how_many": "How many such copies would fit in the window.",
        "now": "The time of this answer, by the clock that opens and closes the window.",
        "state": "`pending` before the window, and `active` in it. A list with `since` can also "
        "have `ended` and `cancelled`.",
        "healed": "How many copies have been booked anew.",
        "at_risk": "Why it could not serve for the rest of the window, or null.",
        "placements": "One for each copy.",
        "consumer": "The consumer that has claimed the copy.",
    },
)

_AT_RISK = nullable(text("compute-1 is down.")) | {"examples": [None]}
_MEMBERS = {
    "uuid": nullable(RESERVATION_UUID),
    "project_id": text("research"),
    "user_id": text("batch"),
    "start": text("2027-01-05T09:00:00Z", format="date-time"),
    "end": text("2027-01-05T17:00:00Z", format="date-time"),
    "now": MOMENT,
    "state": choice("pending", "active", "ended", "cancelled"),
    "at_risk": _AT_RISK,
    "placements": array(record(**scheduling.PLACEMENT, at_risk=_AT_RISK)),
}
_RESERVATION = record(**_MEMBERS)

area.describe(
    reservations.create_reservation,
    Answer(201, "The reservation.", record(**_MEMBERS, **scheduling.UNKNOWN_HOSTS), location=True),
    Answer(
        200,
        "What a dry run would book, or the reservation that this request has made before.",
        record(**_MEMBERS, **scheduling.COUNT, **scheduling.UNKNOWN_HOSTS),
    ),
    notes="With a `uuid`, sending the same request again books nothing more. `[limits] "
    "max_days_ahead` and `max_days_booked` bound the window.",
    errors={
        NoFit: "The copies do not all fit. `earliest_start` says when they would.",
        Conflict: "Another request has used the `uuid`, or that reservation has ended.",
        QuotaNeeded: "A tenant books a later start, and its quota does not limit every class.",
        **OVER_QUOTA,
    },
    example={
        "uuid": sample_fleet.RESERVATION,
        "project_id": "research",
        "user_id": "batch",
        "groups": {"app": {"resources": {"PCPU": 4, "FPGA_CONTEXT": 1}}},
        "topology_policy": "single-numa-node",
        "duration": 28_800,
        "earliest": True,
    },
)
area.describe(
    reservations.list_reservations,
    Answer(200, "A page.", record(reservations=array(_RESERVATION), next=NEXT_PAGE)),
)
area.describe(
    reservations.show_reservation,
    Answer(200, "The reservation. One that has ended gives a 404 instead.", _RESERVATION),
)
area.describe(
    reservations.move_reservation_end,
    Answer(200, "The reservation.", _RESERVATION),
    notes="The providers stay the same. An earlier end must still be in the future. A claim "
    "whose own lease runs past it is given notice.",
    errors={
        NoFit: "Until the later end, its providers are booked, too small or out of service.",
        **OVER_QUOTA,
    },
    example={"end": "2027-01-07T09:00:00Z"},
)
area.describe(
    reservations.heal_reservation,
    Answer(200, "The reservation.", record(**_MEMBERS, healed=count(0))),
    notes="The window and the request stay the same. A copy for which there is no room stays as it "
    "is, and so does one that is claimed. A quota may be passed by what the copies leave.",
)
area.describe(reservations.cancel_reservation, Answer(204, "Cancelled."))
