"""Pools: named sets of hosts, with a policy for their CPUs and memory."""

import enum
import math
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from placement.model.errors import Invalid
from placement.model.fleet import cpus, memory
from placement.model.requests.scheduling import TopologyPolicy

POOL_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}")
DYNAMIC = "dynamic"  # the topology policy of a host that obeys each request
EXPORT_PREFIX = "export:"  # of the name of a provider that stands for a network export

_NAMESPACE = uuid.UUID("6f1d3c52-9b7e-4a08-8d64-2c5e0a97b1f3")
_STATIC_DEFAULTS = {"kube_reserved_cpu": "300m", "system_reserved_cpu": "1500m"}


class CpuManagerPolicy(enum.StrEnum):
    NONE = "none"
    STATIC = "static"


class MemoryManagerPolicy(enum.StrEnum):
    NONE = "none"
    STATIC = "static"


class TopologyScope(enum.StrEnum):
    """What a kubelet aligns at once: each container by itself, or the whole pod."""

    CONTAINER = "container"
    POD = "pod"


@dataclass(frozen=True, slots=True)
class CpuPolicy:
    """Whether a pool's CPUs are shared or dedicated, and which are reserved.

    A host in no pool has the default policy.
    """

    cpu_manager_policy: CpuManagerPolicy = CpuManagerPolicy.NONE
    # An amount is None unless somebody gave it, so that no default is added to one given later.
    kube_reserved_cpu: str | None = None
    system_reserved_cpu: str | None = None
    reserved_cpus: str | None = None  # overrides the two amounts

    @property
    def amounts(self) -> dict[str, str | None]:
        """The two amounts in force. Under `static`, the defaults hold only if neither is given."""
        given = {key: getattr(self, key) for key in _STATIC_DEFAULTS}
        if self.cpu_manager_policy != CpuManagerPolicy.STATIC:
            return given
        fallback = dict.fromkeys(given, "0") if any(given.values()) else _STATIC_DEFAULTS
        return {key: amount or fallback[key] for key, amount in given.items()}

    @property
    def reserved_count(self) -> int:
        if self.reserved_cpus is not None:
            return len(cpus.parse_cpu_list(self.reserved_cpus))
        amounts = self.amounts.values()
        return math.ceil(sum(cpus.parse_quantity(amount or "0") for amount in amounts))

    @classmethod
    def checked(
        cls, cpu_manager_policy: str = CpuManagerPolicy.NONE, **given: str | None
    ) -> "CpuPolicy":
        """Return a valid policy, or raise Invalid.

        A value that is None counts as not given.
        """
        values = {key: text for key, text in given.items() if text is not None}
        for key, text in values.items():
            try:
                (cpus.parse_cpu_list if key == "reserved_cpus" else cpus.parse_quantity)(text)
            except Invalid as error:
                raise Invalid(f"{key}: {error}") from None
        policy = cls(CpuManagerPolicy(cpu_manager_policy), **values)
        if cpu_manager_policy == CpuManagerPolicy.STATIC and not policy.reserved_count:
            raise Invalid(
                "cpu_manager_policy static needs at least one reserved CPU, or exclusive claims "
                "could leave the system none to run on. Set kube_reserved_cpu or "
                "system_reserved_cpu above zero, or name some reserved_cpus."
            )
        return policy


@dataclass(frozen=True, slots=True)
class MemoryPolicy:
    """Whether a pool's kubelets tie memory to NUMA nodes, and how much of each they keep."""

    memory_manager_policy: MemoryManagerPolicy = MemoryManagerPolicy.NONE
    reserved_memory: tuple[str, ...] = ()  # a quantity for each NUMA node, in the order of ids

    @property
    def is_static(self) -> bool:
        return self.memory_manager_policy == MemoryManagerPolicy.STATIC

    @property
    def reserved_bytes(self) -> list[int]:
        return [memory.parse_bytes(each) for each in self.reserved_memory]

    @classmethod
    def checked(
        cls,
        memory_manager_policy: str = MemoryManagerPolicy.NONE,
        reserved_memory: Sequence[str] | None = None,
    ) -> "MemoryPolicy":
        """Return a valid policy, or raise Invalid."""
        quantities = tuple(each.strip() for each in reserved_memory or ())
        policy = cls(MemoryManagerPolicy(memory_manager_policy), quantities)
        try:
            reserved = policy.reserved_bytes
        except Invalid as error:
            raise Invalid(f"reserved_memory: {error}") from None
        if policy.is_static and not any(reserved):
            raise Invalid(
                "memory_manager_policy static needs some reserved memory, as a kubelet does. Set "
                "reserved_memory to a quantity for each NUMA node, such as 1Gi and 1Gi."
            )
        return policy


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    hosts: str  # a host list
    cpu: CpuPolicy = CpuPolicy()
    topology_policy: TopologyPolicy | None = None  # None is `dynamic`
    full_cores_only: bool = False
    memory: MemoryPolicy = MemoryPolicy()
    topology_scope: TopologyScope = TopologyScope.CONTAINER

    @classmethod
    def of_settings(cls, name: str, given: Mapping[str, Any]) -> "Pool":
        """Return the pool with these `settings` and the other defaults, or raise Invalid."""

        def given_of(policy: type) -> dict[str, Any]:
            return {each.name: given[each.name] for each in fields(policy) if each.name in given}

        topology = given.get("topology_policy", DYNAMIC)
        return cls(
            name,
            given["hosts"],
            CpuPolicy.checked(**given_of(CpuPolicy)),
            None if topology == DYNAMIC else TopologyPolicy(topology),
            given.get("full_cores_only", False),
            MemoryPolicy.checked(**given_of(MemoryPolicy)),
            TopologyScope(given.get("topology_scope", TopologyScope.CONTAINER)),
        )

    @property
    def given_settings(self) -> dict[str, Any]:
        """The `settings` with None for each amount of CPU that nobody gave. Changes start here."""
        return {
            "hosts": self.hosts,
            **asdict(self.cpu),
            "topology_policy": self.topology_policy or DYNAMIC,
            "full_cores_only": self.full_cores_only,
            "memory_manager_policy": self.memory.memory_manager_policy,
            "reserved_memory": list(self.memory.reserved_memory),
            "topology_scope": self.topology_scope,
        }

    @property
    def settings(self) -> dict[str, Any]:
        """The hosts and the policies in force, by their names in the API."""
        return self.given_settings | self.cpu.amounts

    @property
    def aggregate(self) -> str:
        return aggregate_of(self.name)


class PoolTopology(NamedTuple):
    """What a search must know of a pool."""

    aggregate: str
    policy: TopologyPolicy | None
    is_pod_scope: bool

    @classmethod
    def of(cls, aggregate: str, policy: str | None, scope: str) -> "PoolTopology":
        """Return it from stored values. In pod scope, single-numa-node is its pod-level form."""
        is_pod_scope = scope == TopologyScope.POD
        if is_pod_scope and policy == TopologyPolicy.SINGLE_NUMA_NODE:
            policy = TopologyPolicy.POD_LEVEL
        return cls(aggregate, TopologyPolicy(policy) if policy else None, is_pod_scope)


def policies_of(pools: Mapping[str, PoolTopology]) -> dict[str, TopologyPolicy]:
    """Return the topology policies of the pools that have one, by aggregate."""
    return {each.aggregate: each.policy for each in pools.values() if each.policy}


def pod_scoped(pools: Mapping[str, PoolTopology]) -> set[str]:
    """Return the aggregates of the pools whose kubelets align whole pods."""
    return {each.aggregate for each in pools.values() if each.is_pod_scope}


NO_POOL = Pool("", "")  # it has the defaults


@dataclass(frozen=True, slots=True)
class PoolReport:
    """A pool, with how many of its hosts exist and which of them wait to apply a change."""

    pool: Pool
    host_count: int  # named in the list
    member_count: int  # of those, the ones that exist
    waiting: dict[str, str] = field(default_factory=dict)  # what each host waits for, by name
    # The hosts in no pool whose names are similar to a listed one, each with that listed name.
    similar_hosts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HostSettings:
    """The pool that names a host, without its host list. If none does, it is `NO_POOL`."""

    pool: Pool = NO_POOL
    # If no pool names it: the listed names that are similar to its own, each with its pool.
    similar_hosts: dict[str, str] = field(default_factory=dict)


def aggregate_of(pool_name: str) -> str:
    """Return the uuid of the aggregate that holds the pool's hosts."""
    return str(uuid.uuid5(_NAMESPACE, pool_name))
