"""The body of POST /schedule."""

import re
from typing import Any

from marshmallow import Schema
from marshmallow.fields import Nested

from placement.api import grammar, versions
from placement.api.endpoints import Json
from placement.api.fields import Amount, Items, Keyed, Patterned, Symbol, Text, Uuid, one_of
from placement.api.parameters import Query
from placement.model.errors import Invalid, LimitExceeded, listed
from placement.model.queries import Filter, Group
from placement.model.scheduling import (
    DEFAULT_ALTERNATIVES,
    MAX_LEASE_SECONDS,
    Affinity,
    NewConsumer,
    ScheduleRequest,
    Strategy,
    TopologyPolicy,
)
from placement.model.settings import Limits

_MOST_ALTERNATIVES = 1000
_GROUP_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


class GroupFields(Schema):
    resources = Keyed(Symbol(), Amount(), least=1, required=True)
    required = Items(Text(most=4096))
    forbidden = Items(Symbol())
    preferred = Items(Symbol())


class ConsumerFields(Schema):
    uuid = Uuid(required=True)
    project_id = Text(required=True)
    user_id = Text(required=True)
    consumer_type = Symbol()


class Schedule(Schema):
    groups = Keyed(
        Patterned(_GROUP_NAME, "1 to 64 letters, digits, dots, dashes or underscores"),
        Nested(GroupFields),
        least=1,
        required=True,
    )
    topology_policy = one_of(TopologyPolicy)
    strategy = one_of(Strategy)
    affinity = one_of(Affinity)
    pool = Text()
    member_of = Items(Text(most=65_536))
    root_required = Items(Text(most=4096))
    in_tree = Uuid()
    limit = Amount(1, _MOST_ALTERNATIVES)
    ttl = Amount(1, MAX_LEASE_SECONDS)
    consumers = Items(Nested(ConsumerFields), least=1)


def check_sizes(document: Any, limits: Limits) -> None:
    """Before the body is validated, so that a huge one is refused quickly."""
    for key, option in (("groups", "max_groups"), ("consumers", "max_consumers")):
        given, most = (
            document.get(key) if isinstance(document, dict) else None,
            getattr(limits, option),
        )
        if isinstance(given, dict | list) and len(given) > most:
            raise LimitExceeded(f"{key}: too many", option, most)


def parse(body: Json, limits: Limits) -> ScheduleRequest:
    consumers = tuple(NewConsumer(**each) for each in body.get("consumers", ()))
    if len({consumer.uuid for consumer in consumers}) < len(consumers):
        raise Invalid("consumers: the same uuid is given twice.")
    root = Group(
        (),
        _traits(body, "root_required"),
        grammar.aggregates(_as_query(body, "member_of"), "member_of"),
    )
    grammar.require_few_terms(root, limits)
    return ScheduleRequest(
        {name: _group(name, each, limits) for name, each in body["groups"].items()},
        TopologyPolicy(body.get("topology_policy", TopologyPolicy.NONE)),
        Strategy(body.get("strategy", Strategy.SPREAD)),
        Affinity(body.get("affinity", Affinity.ANY)),
        body.get("pool"),
        root.aggregates,
        root.traits,
        body.get("in_tree"),
        body.get("limit", DEFAULT_ALTERNATIVES),
        body.get("ttl"),
        consumers,
    )


def _group(name: str, body: Json, limits: Limits) -> Group:
    required = _traits(body, "required")
    traits = Filter(required.wanted, required.banned.union(body.get("forbidden", ())))
    if both := traits.contradictions:
        raise Invalid(f"groups.{name}: {listed(both)} is both required and forbidden.")
    preferred = frozenset(body.get("preferred", ()))
    group = Group(tuple(body["resources"].items()), traits, preferred=preferred)
    grammar.require_few_terms(group, limits)
    return group


def _traits(body: Json, key: str) -> Filter:
    return grammar.traits(_as_query(body, key), key)


def _as_query(body: Json, key: str) -> Query:
    """Each item of the list means what it would as a value of that key in a query string."""
    return Query.of(key, body.get(key, []), versions.LATEST)
