"""No field of a schedule request can be left out of the digest that makes a repeat harmless."""

import dataclasses

from placement.model.requests.containers import Container
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import (
    Affinity,
    NewConsumer,
    ScheduleRequest,
    Slice,
    Strategy,
    TopologyPolicy,
)
from placement.service.consumer_side.placing.replay import digest

GROUP = Group((("PCPU", 1),))
CONSUMER = NewConsumer("uuid", "project", "user")
NAMES = NameFilter(forbidden=frozenset(["A"]))
# Another value for each field, or None where the field plays no part in a claim.
OF_REQUEST = {
    "groups": {"other": GROUP},
    "policy": TopologyPolicy.RESTRICTED,
    "strategy": Strategy.PACK,
    "affinity": Affinity.SAME_HOST,
    "pool": "pinned",
    "member_of": NAMES,
    "root_traits": NAMES,
    "in_tree": "uuid",
    "ttl": 1,
    "hosts": frozenset(["host"]),
    "same_aggregate": frozenset(["uuid"]),
    "domain": "b1",
    "within": "rack",
    "apart": "rack",
    "slice": Slice(2, "rack"),
    "members": None,
    "reservation": "uuid",
    "containers": (Container("app", (("PCPU", 1),)),),
    "policy_without_pool": None,  # it follows from the others
    "limit": None,
    "count": None,
    "project_id": None,
    "consumers": None,
    "gang": "g",
    "duration": 1,
    "movable": False,
    "preemptible": True,
    "preempt": True,
    "relocation": None,
    "only_on": None,
    "not_on": None,
    "fields": None,
}
OF_GROUP = {
    "resources": (("PCPU", 2),),
    "traits": NAMES,
    "preferred": frozenset(["A"]),
    "unsplit": frozenset(["PCPU"]),
    "same_parent": frozenset(["PCPU"]),
    "aggregates": None,
    "in_tree": None,
}


def test_each_field_changes_the_digest():
    request = ScheduleRequest({"app": GROUP})
    requests = [
        request,
        *(dataclasses.replace(request, **{k: v}) for k, v in OF_REQUEST.items() if v is not None),
        *(ScheduleRequest({"app": GROUP._replace(**{k: v})}) for k, v in OF_GROUP.items() if v),
    ]
    consumers = [
        dataclasses.replace(CONSUMER, **{key: "x"}) for key in dataclasses.asdict(CONSUMER)
    ]

    digests = [digest(each, CONSUMER) for each in requests]
    digests += [digest(request, each) for each in consumers]

    assert len(set(digests)) == len(digests)
    assert OF_REQUEST.keys() == {e.name for e in dataclasses.fields(ScheduleRequest) if e.init}
    assert OF_GROUP.keys() == set(Group._fields)
