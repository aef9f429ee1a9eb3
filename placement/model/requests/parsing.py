"""Making a ScheduleRequest of its fields, as they are sent and stored."""

import dataclasses
import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from placement.model.errors import Invalid, listed
from placement.model.requests import terms
from placement.model.requests.containers import Container, kept_groups
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import (
    GangRules,
    NewConsumer,
    ScheduleRequest,
    Strategy,
    TopologyPolicy,
)

Fields = Mapping[str, Any]

_WITH_RESERVATION = frozenset(
    ("reservation", "consumers", "ttl", "in_tree", "hosts", "movable", "preemptible", "preempt")
)
_AS_GIVEN = (
    *("pool", "in_tree", "limit", "ttl", "duration"),
    *("count", "project_id", "reservation", "gang", "movable"),
    *("preemptible", "preempt"),
)


def parse(body: Fields, max_group_terms: int) -> ScheduleRequest:
    """Return the request in fields that have passed the schema of POST /schedule."""
    if body.keys().isdisjoint(("reservation", "groups", "containers")):
        raise Invalid("groups: Missing data for required field.")
    _check_preemption(body)
    if "reservation" in body and (others := body.keys() - _WITH_RESERVATION):
        raise Invalid(f"{min(others)}: it cannot go with reservation, whose copies are chosen.")
    if "reservation" in body and "consumers" not in body:
        raise Invalid("consumers: it is required with reservation.")
    consumers = consumers_of(body.get("consumers", ()))
    if consumers and body.get("count"):
        raise Invalid("count: it is for a dry run. Leave out either it or consumers.")
    if consumers and "project_id" in body:
        raise Invalid("project_id: it is for a dry run. Each of the consumers has its own.")
    if "duration" in body and "containers" in body:
        raise Invalid("duration: it cannot go with containers, as a kubelet knows of no bookings.")
    root = Group(
        (),
        _traits(body, "root_required"),
        terms.all_of(terms.aggregates("member_of", text) for text in body.get("member_of", ())),
    )
    terms.check_limit(root, max_group_terms)
    containers, groups = containers_of(body), body.get("groups", {})
    usual_policy = TopologyPolicy.SINGLE_NUMA_NODE if containers else TopologyPolicy.NONE
    policy = TopologyPolicy(body.get("topology_policy", usual_policy))
    if containers and policy.is_weaker_than(TopologyPolicy.RESTRICTED):
        raise Invalid(f"topology_policy: the kubelet's layout is not known for {policy}.")
    return ScheduleRequest(
        kept_groups(containers) or groups_of(groups, max_group_terms),
        policy,
        strategy=Strategy(body["strategy"]) if "strategy" in body else None,
        member_of=root.aggregates,
        root_traits=root.traits,
        consumers=consumers,
        containers=containers,
        policy_without_pool=policy if containers and "topology_policy" not in body else None,
        hosts=frozenset(body.get("hosts", ())),
        fields={key: value for key, value in body.items() if key != "consumers"},
        **GangRules.of_fields(body)._asdict(),
        **{key: body[key] for key in _AS_GIVEN if key in body},
    )


def parse_booking(body: Fields, max_group_terms: int) -> ScheduleRequest:
    """Return what each copy of a reservation needs. The `duration` there is that of its window."""
    return dataclasses.replace(parse(body, max_group_terms), duration=None)


def stored_booking(text: str) -> ScheduleRequest:
    """Return what `parse_booking` does for stored JSON, whatever the limits are now."""
    return parse_booking(orjson.loads(text), sys.maxsize)


def consumers_of(given: Iterable[Fields]) -> tuple[NewConsumer, ...]:
    consumers = [NewConsumer(**each) for each in given]
    if len({each.uuid for each in consumers}) < len(consumers):
        raise Invalid("consumers: the same uuid is given twice.")
    return tuple(consumers)


def containers_of(body: Fields) -> tuple[Container, ...]:
    containers = tuple(
        Container(
            each["name"],
            tuple(each["resources"].items()),
            each.get("init", False),
            each.get("sidecar", False),
        )
        for each in body.get("containers", ())
    )
    if containers and "groups" in body:
        raise Invalid("containers: they take the place of groups. Give one or the other.")
    if len({each.name for each in containers}) < len(containers):
        raise Invalid("containers: the same name is given twice.")
    if both := [each.name for each in containers if each.is_init and each.is_sidecar]:
        raise Invalid(f"containers: {both[0]} is a sidecar, which runs on, so leave out init.")
    return containers


def groups_of(given: Fields, max_group_terms: int) -> dict[str, Group]:
    return {name: _group(name, each, max_group_terms) for name, each in given.items()}


def _check_preemption(body: Fields) -> None:
    if body.get("preemptible") and body.get("preempt"):
        raise Invalid(
            "preempt: it cannot go with preemptible, as such a claim takes no one's room."
        )
    for key, other in itertools.product(("preemptible", "preempt"), ("duration", "reservation")):
        if body.get(key) and other in body:
            raise Invalid(f"{key}: it cannot go with {other}, whose room is booked.")
    if body.get("preemptible") and "ttl" not in body:
        raise Invalid("ttl: it is required with preemptible, as the notice that the claim gets.")
    if body.get("preempt") and body.get("count"):
        raise Invalid("count: it cannot go with preempt, as it counts only the room that is free.")


def _group(name: str, body: Fields, max_group_terms: int) -> Group:
    parsed = _traits(body, "required")
    traits = NameFilter(parsed.required, parsed.forbidden.union(body.get("forbidden", ())))
    if both := traits.contradictions:
        raise Invalid(f"groups.{name}: {listed(both)} is both required and forbidden.")
    preferred, unsplit, same_parent = (
        frozenset(body.get(key, ())) for key in ("preferred", "unsplit", "same_parent")
    )
    for key, classes in ("unsplit", unsplit), ("same_parent", same_parent):
        if others := classes - body["resources"].keys():
            raise Invalid(
                f"groups.{name}.{key}: {listed(others)} is not among the group's resources."
            )
    resources = tuple(body["resources"].items())
    group = Group(resources, traits, preferred=preferred, unsplit=unsplit, same_parent=same_parent)
    terms.check_limit(group, max_group_terms)
    return group


def _traits(body: Fields, key: str) -> NameFilter:
    return terms.all_of(terms.traits(key, text) for text in body.get(key, ()))
