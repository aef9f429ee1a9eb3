"""The request and the answer of POST /schedule."""

import enum
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import orjson

from placement.model.errors import AgainstTopology
from placement.model.fleet.cpus import PCPU, cache_by_cpu, cores_of, pick
from placement.model.fleet.hardware import Location, Locations
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.memo import Memo, memoized
from placement.model.requests.containers import Container
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.relocation import Relocation

MAX_LEASE_SECONDS = 366 * 86_400
DEFAULT_ALTERNATIVES = 5
MOST_COUNTED = 100_000
ALWAYS_COUNTED = 2000  # hosts, up to which every one is planned for a count or an explanation
# Rows of earlier releases have exactly these keys of a placement, so never rename one.
_STORED_FIELDS = (
    *("host_uuid", "host_name", "shares", "numa_nodes"),
    *("preferred_met", "score", "consumer_uuid"),
)


class TopologyPolicy(enum.StrEnum):
    """How groups must lie on NUMA nodes, from the weakest policy to the strictest.

    `engine.numa.policies` implements them.
    """

    NONE = "none"
    BEST_EFFORT = "best-effort"
    RESTRICTED = "restricted"
    SINGLE_NUMA_NODE = "single-numa-node"
    POD_LEVEL = "pod-level-single-numa-node"

    def is_weaker_than(self, other: "TopologyPolicy") -> bool:
        return _BY_STRICTNESS.index(self) < _BY_STRICTNESS.index(other)


_BY_STRICTNESS = list(TopologyPolicy)


class Strategy(enum.StrEnum):
    """Which of equally fit hosts, and NUMA nodes, comes first. See `engine.schedule.strategies`."""

    SPREAD = "spread"
    PACK = "pack"
    TIGHT = "tight"


class Affinity(enum.StrEnum):
    """Whether the consumers of a gang must be on the same host, on different hosts, or on any."""

    ANY = "any"
    SAME_HOST = "same-host"
    DIFFERENT_HOSTS = "different-hosts"


class Slice(NamedTuple):
    """Each run of `size` consumers lies in one domain of the level `within`."""

    size: int
    within: str

    def __str__(self) -> str:
        return f"each {self.size} in one {self.within}"

    def require_divides(self, count: int, advice: str = "") -> None:
        if count % self.size:
            raise AgainstTopology(
                f"slice: its size, {self.size}, does not divide the {count} that are asked for."
                + advice
            )


class GangRules(NamedTuple):
    """The fields of a request that bind its consumers together, and all that join them later."""

    affinity: Affinity = Affinity.ANY
    same_aggregate: frozenset[str] = frozenset()
    domain: str | None = None
    within: str | None = None
    apart: str | None = None
    slice: Slice | None = None

    @classmethod
    def of_fields(cls, fields: Mapping[str, Any]) -> "GangRules":
        return cls(
            Affinity(fields.get("affinity", Affinity.ANY)),
            frozenset(fields.get("same_aggregate", ())),
            fields.get("domain"),
            fields.get("within"),
            fields.get("apart"),
            Slice(**fields["slice"]) if "slice" in fields else None,
        )

    @classmethod
    def from_stored_form(cls, text: str) -> "GangRules":
        """Return the rules in JSON that has a request's fields."""
        return cls.of_fields(orjson.loads(text))

    def stored_form(self) -> str:
        fields = {"affinity": self.affinity, "same_aggregate": sorted(self.same_aggregate)}
        return orjson.dumps(fields | self.of_domains).decode()

    @property
    def of_domains(self) -> dict[str, Any]:
        """The fields that need a topology, as far as they are given."""
        sliced = self.slice and self.slice._asdict()
        fields = {
            "domain": self.domain,
            "within": self.within,
            "apart": self.apart,
            "slice": sliced,
        }
        return {key: value for key, value in fields.items() if value}


class Members(NamedTuple):
    """The root id of the host of each living member of a gang."""

    every: tuple[int, ...] = ()
    # For each new consumer, that of a member of the slice which it completes. With None they
    # complete any, if they are few enough.
    vacancies: tuple[int, ...] | None = None
    arrivals: tuple[int, ...] = ()  # those of `every` to which members are moving


_NO_MEMBERS = Members()


class Count(NamedTuple):
    """How many consumers fit, as far as a search has found out."""

    at_least: int
    at_most: int = sys.maxsize

    @property
    def is_exact(self) -> bool:
        return self.at_least >= self.at_most

    @classmethod
    def largest(cls, counts: Iterable["Count"]) -> "Count":
        """Return the count of the best of some alternatives."""
        return cls(*map(max, zip((0, 0), *counts, strict=True)))


@dataclass(frozen=True, slots=True)
class NewConsumer:
    uuid: str
    project_id: str
    user_id: str
    consumer_type: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class ScheduleRequest:
    """What each consumer needs. With no `consumers` it is a dry run, for `limit` alternatives.

    Only `resources`, `traits`, `preferred`, `unsplit` and `same_parent` of a group apply.
    """

    groups: dict[str, Group]
    policy: TopologyPolicy = TopologyPolicy.NONE
    strategy: Strategy | None = None  # None is the configured default
    affinity: Affinity = Affinity.ANY
    pool: str | None = None
    member_of: NameFilter = NameFilter()  # of the host's root
    root_traits: NameFilter = NameFilter()
    in_tree: str | None = None
    limit: int = DEFAULT_ALTERNATIVES
    ttl: int | None = None
    consumers: tuple[NewConsumer, ...] = ()
    hosts: frozenset[str] = frozenset()  # the names of the only roots to choose from, if any
    same_aggregate: frozenset[str] = frozenset()  # of which one must hold all the consumers
    domain: str | None = None  # which has all the hosts to choose from
    within: str | None = None  # a level, of which one domain must hold all the consumers
    apart: str | None = None  # a level, of which a domain may hold only one
    slice: Slice | None = None
    count: bool = False  # whether a dry run also counts the consumers that would fit
    project_id: str | None = None  # whose quota a dry run obeys
    reservation: str | None = None  # whose copies the consumers get, in place of `groups`
    # If there are any, they get the kubelet's layout, and `groups` is the least that they keep.
    containers: tuple[Container, ...] = ()
    # Set for a pod that names no policy, and so also goes to pools whose kubelets are `restricted`.
    policy_without_pool: TopologyPolicy | None = None
    gang: str | None = None  # which the consumers join
    duration: int | None = None  # in seconds, until the claims' firm end
    movable: bool | None = None  # None if it does not say
    preemptible: bool = False
    preempt: bool = False  # whether it may take the room of preemptible claims
    # The root ids to which that gang's members confine them, and those that they rule out.
    only_on: frozenset[int] = frozenset()
    not_on: frozenset[int] = frozenset()
    members: Members = _NO_MEMBERS
    relocation: Relocation | None = None  # if it is for a consumer that has a place already
    # As they were sent, without `consumers`. Each consumer keeps them.
    fields: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    # For what follows from the other fields alone, whoever the consumers are.
    memo: Memo = field(default_factory=dict, init=False, compare=False, repr=False)

    def for_consumers(self, consumers: tuple[NewConsumer, ...]) -> "ScheduleRequest":
        """Return the request for other consumers. The two share their `memo`."""
        other = object.__new__(ScheduleRequest)
        vars(other).update(vars(self), consumers=consumers)
        return other

    def in_new_slices(self) -> "ScheduleRequest | None":
        """Return the request if it can be for whole slices, whatever those of its gang lack."""
        if not self.slice or len(self.consumers) % self.slice.size or self.members.vacancies:
            return None
        return replace(self, members=self.members._replace(vacancies=()))

    @property
    @memoized
    def gang_rules(self) -> GangRules:
        return GangRules._make(getattr(self, key) for key in GangRules._fields)

    @property
    def projects(self) -> list[str]:
        """The project of each consumer. A dry run stands for one."""
        return [each.project_id for each in self.consumers] or [*filter(None, [self.project_id])]

    @property
    @memoized
    def totals(self) -> Amounts:
        """What one consumer needs of each class."""
        totals: Amounts = {}
        for group in self.groups.values():
            for name, amount in group.resources:
                totals[name] = totals.get(name, 0) + amount
        return totals

    @property
    @memoized
    def classes(self) -> frozenset[str]:
        return frozenset(self.totals)

    @property
    @memoized
    def traits(self) -> frozenset[str]:
        return self.root_traits.names.union(*(each.trait_names for each in self.groups.values()))


class Placement(NamedTuple):
    """Where one consumer goes: its host, and what each of its groups takes there."""

    host_uuid: str
    host_name: str
    shares: dict[str, dict[str, Amounts]]  # by group, then by provider uuid
    numa_nodes: dict[str, list[str]]  # by group
    preferred_met: list[str]
    score: float
    consumer_uuid: str | None = None
    cpus: Mapping[str, list[int]] = MappingProxyType({})  # by group
    locations: Locations = Locations({}, {})
    gang: str | None = None
    domain: str | None = None  # the lowest that its host is in now

    @classmethod
    def from_stored_form(cls, text: str) -> "Placement":
        stored = orjson.loads(text)
        return cls(**{key: stored[key] for key in _STORED_FIELDS})

    def stored_form(self) -> str:
        """Return the JSON that a consumer or a copy stores. CPU ids have a table of their own."""
        return orjson.dumps({key: getattr(self, key) for key in _STORED_FIELDS}).decode()

    def located(self, by_uuid: Mapping[str, Location]) -> "Placement":
        """Return a copy with `locations` filled in, given those of its providers."""
        return self._replace(locations=Locations.by_group(self.shares, by_uuid))

    def with_cpus(self, held: Mapping[str, Sequence[Any]]) -> "Placement":
        """Return a copy with `cpus` filled in, by dealing the consumer's CPU ids out to its groups.

        `held` gives the rows of the CPUs that its claim got, by provider uuid.
        """
        left = {uuid: {row.cpu for row in rows} for uuid, rows in held.items()}
        dealt: dict[str, list[int]] = {}
        for name in sorted(self.shares):
            for uuid, amounts in self.shares[name].items():
                if (rows := held.get(uuid)) and PCPU in amounts:
                    picked = pick(cores_of(rows), left[uuid], amounts[PCPU], cache_by_cpu(rows))
                    left[uuid].difference_update(picked)
                    dealt.setdefault(name, []).extend(picked)
        return self._replace(cpus=dealt)

    @property
    def totals(self) -> Counter[str]:
        return totals_of(self.allocations)

    @property
    def allocations(self) -> dict[str, Amounts]:
        """What the groups take together, by provider uuid."""
        summed: dict[str, Amounts] = {}
        for by_provider in self.shares.values():
            for uuid, amounts in by_provider.items():
                held = summed.setdefault(uuid, {})
                for name, amount in amounts.items():
                    held[name] = held.get(name, 0) + amount
        return summed
