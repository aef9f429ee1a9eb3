"""The facts about the fleet that a search reads first, in one statement for every request."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.shape import Shape
from placement.db.sql import conditions
from placement.db.sql.availability import ANY_NON_ROOT_WITHHELD, ANY_STATE
from placement.db.sql.batches import KEYS
from placement.db.sql.dialects import as_text
from placement.db.tables import consumers, pools, providers, resource_classes, shards, traits
from placement.model.names import STANDARD_TRAITS
from placement.model.scheduling import TopologyPolicy


def _fact(kind: str, text: sa.ColumnElement[Any], number: sa.ColumnElement[Any]) -> Any:
    return sa.select(sa.literal_column(f"'{kind}'"), text, number)


def _count(condition: conditions.Condition) -> sa.ColumnElement[int]:
    return sa.case((condition, conditions.ONE), else_=conditions.ZERO)


_class, _trait = resource_classes.c.name, traits.c.name
_revisions = sa.func.aggregate_strings(as_text(*shards.c["id", "revision"], separator=" "), ",")
_policy = sa.func.coalesce(pools.c.topology_policy, sa.literal_column("''"), type_=sa.String)
# KEYS holds the request's classes, traits and uuids alike.
_OF_ANY_SEARCH = (
    _fact("class", _class, _count(conditions.is_shared(_class))).where(_class.in_(KEYS)),
    _fact("trait", _trait, conditions.ZERO).where(_trait.in_(KEYS)),
    _fact("root", *providers.c["uuid", "root_id"]).where(providers.c.uuid.in_(KEYS)),
    _fact(
        "fleet",
        sa.select(_revisions).where(shards.c.id >= conditions.ZERO).scalar_subquery(),
        _count(ANY_STATE) + _count(ANY_NON_ROOT_WITHHELD),
    ),
)
_OF_A_SCHEDULE = (
    _fact("consumer", consumers.c.uuid, conditions.ZERO).where(consumers.c.uuid.in_(KEYS)),
    _fact(
        "pool", as_text(pools.c.aggregate, _policy, pools.c.name, separator=" "), conditions.ZERO
    ),
)
_FACTS = {
    False: Prepared(sa.union_all(*_OF_ANY_SEARCH)),
    True: Prepared(sa.union_all(*_OF_ANY_SEARCH, *_OF_A_SCHEDULE)),
}

PoolPolicies = dict[str, tuple[str, TopologyPolicy | None]]  # with the aggregate, by pool name


@dataclass(frozen=True, slots=True)
class Stats:
    names_exist: bool  # every class and trait that the request names
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: dict[str, int]  # root ids, by each `in_tree` that names a provider
    has_states: bool  # some provider has a row in provider_states
    has_withheld_non_roots: bool
    shard_revisions: frozenset[str]  # as `HostIndex.table` takes them
    # These two are read only for a schedule request.
    has_consumers: bool  # one of its consumers exists
    pools: PoolPolicies


def read_stats(
    connection: sa.Connection, shape: Shape, consumer_uuids: Iterable[str] = ()
) -> Stats:
    groups, classes = (shape.root, *shape.groups), shape.classes
    custom = frozenset().union(*(group.trait_names for group in groups)).difference(STANDARD_TRAITS)
    keys = [*classes, *custom, *{group.in_tree for group in groups if group.in_tree}]
    facts: dict[str, dict[str, int]] = defaultdict(dict)
    for kind, text, number in _FACTS[shape.is_schedule].rows_for(
        connection, [*keys, *consumer_uuids]
    ):
        facts[kind][text] = number
    ((revisions, states),) = facts["fleet"].items()
    return Stats(
        classes <= facts["class"].keys() and custom <= facts["trait"].keys(),
        frozenset(name for name in classes if facts["class"].get(name)),
        facts["root"],
        has_states=states > 0,
        has_withheld_non_roots=states > 1,
        shard_revisions=frozenset(revisions.split(",") if revisions else ()),
        has_consumers=bool(facts["consumer"]),
        pools={
            name: (aggregate, TopologyPolicy(policy) if policy else None)
            for aggregate, policy, name in (text.split(" ", 2) for text in facts["pool"])
        },
    )
