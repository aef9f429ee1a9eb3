"""Quotas and history."""

from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    CLASS,
    CONSUMER_UUID,
    MOMENT,
    NEXT_PAGE,
    RESOURCES,
    array,
    choice,
    count,
    flag,
    keyed,
    nullable,
    number,
    optional,
    record,
    text,
)
from placement.api.routes import history, quotas
from placement.model.holdings.history import MOST_DAILY_ROWS, MOST_DAYS, EndedBy

area = Area(
    "Quotas and history",
    "A quota limits what a project's consumers hold together, by every route. The history keeps "
    "each claim that has ended, for `[history] days`.",
    meanings={
        "project_id": "The project.",
        "quotas": "In the order of their projects.",
        "limits": "The most that the project may hold, by resource class.",
        "used": "What the project holds or has booked of each class that has a limit, but for what "
        "it has `borrowed`.",
        "borrow": "The most that the project may hold by preemptible claims, by resource class. "
        "Of a class that is not named here, such claims count against `limits`.",
        "borrowed": "What preemptible claims hold of each class that has a `borrow`.",
        "claims": "Each is a time during which a consumer held the same allocations on one host.",
        "consumer": "The consumer's uuid.",
        "host": "The name that the host had at the end.",
        "start": "When the consumer got these allocations.",
        "end": "When it gave them up, or when its lease ran out.",
        "ended_by": "A release, a change of its allocations or owner, its lease running out, its "
        "leaving after another claim has preempted it, or the retiring of a host.",
        "preemptible": "Whether its room could be taken back.",
        "claimed_by": "The caller who claimed. Null if that is not known, as for an import.",
        "caller": "The caller who ended it. Null for an expiry.",
        "usages": "In the order of their projects, users, pools, days and classes. Of the first "
        "four, a row has those that `by` names.",
        "unit_hours": "Each amount, times the hours for which it was held within the period.",
        "booked_hours": "Each amount, times the hours for which it was booked and not claimed, "
        "within the period and until now.",
        "preemptible_hours": "The part of `unit_hours` that preemptible claims held.",
        "pool": "The pool whose host list now names the host. Null if none does.",
        "day": "A calendar day in `time_zone`.",
    },
)

_PROJECT = text("research")
_QUOTA = record(
    project_id=_PROJECT,
    limits=keyed(CLASS, count(16)),
    used=keyed(CLASS, count(12)),
    borrow=keyed(CLASS, count(32)),
    borrowed=keyed(CLASS, count(8)),
)
_CLAIM = record(
    consumer=CONSUMER_UUID,
    project_id=_PROJECT,
    user_id=text("batch"),
    consumer_type=text("JOB"),
    host=text("compute-1"),
    resources=RESOURCES,
    start=MOMENT,
    end=MOMENT,
    ended_by=choice(*map(str, EndedBy)),
    claimed_by=nullable(text("scheduler")),
    caller=nullable(text("admin")),
    preemptible=flag(False),
)
_USAGE = record(
    project_id=optional(_PROJECT),
    user_id=optional(text("batch")),
    pool=optional(nullable(text("pinned"))),
    day=optional(text("2026-03-03", format="date")),
    resource_class=CLASS,
    unit_hours=number(37.5),
    booked_hours=number(4.5),
    preemptible_hours=number(12.0),
)

area.describe(quotas.list_quotas, Answer(200, "The quotas.", record(quotas=array(_QUOTA))))
area.describe(quotas.show_quota, Answer(200, "The quota.", _QUOTA))
area.describe(
    quotas.replace_quota,
    Answer(200, "The quota.", _QUOTA),
    notes="The body has `limits`, `borrow` or both, and one that is left out becomes empty. A "
    "project may be over a new limit or borrow. It can then lower its use, but not raise it.",
    example={"limits": {"PCPU": 16, "VCPU": 64}, "borrow": {"PCPU": 32}},
)
area.describe(
    quotas.update_quota,
    Answer(200, "The quota.", _QUOTA),
    notes="The body has `limits`, `borrow` or both.",
    example={"limits": {"FPGA_CONTEXT": 2, "VCPU": None}, "borrow": {"FPGA_CONTEXT": 0}},
)
area.describe(quotas.delete_quota, Answer(204, "Deleted."))
area.describe(
    history.list_past_claims, Answer(200, "A page.", record(claims=array(_CLAIM), next=NEXT_PAGE))
)
area.describe(
    history.show_past_usage,
    Answer(200, "The usage.", record(usages=array(_USAGE), incomplete_until=nullable(MOMENT))),
    notes=f"By day, the period has at most {MOST_DAYS:,} days, and the answer at most "
    f"{MOST_DAILY_ROWS:,} rows.",
    meanings={
        "incomplete_until": "Null if the history covers the whole period. Otherwise the claims "
        "that ended before this time are gone, and the sums are lower bounds."
    },
)
