"""Pools: named sets of hosts, with a policy for their CPUs."""

import enum
import math
import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from placement.model.errors import Invalid
from placement.model.fleet import cpus
from placement.model.requests.scheduling import TopologyPolicy

POOL_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}")
DYNAMIC = "dynamic"  # the topology policy of a host that obeys each request
EXPORT_PREFIX = "export:"  # of the name of a provider that stands for a network export

_NAMESPACE = uuid.UUID("6f1d3c52-9b7e-4a08-8d64-2c5e0a97b1f3")
_STATIC_DEFAULTS = {"kube_reserved_cpu": "300m", "system_reserved_cpu": "1500m"}


class CpuManagerPolicy(enum.StrEnum):
    NONE = "none"
    STATIC = "static"


@dataclass(frozen=True, slots=True)
class CpuPolicy:
    """Whether a pool's CPUs are shared or dedicated, and which are reserved.

    A host in no pool has the default policy.
    """

    cpu_manager_policy: CpuManagerPolicy = CpuManagerPolicy.NONE
    kube_reserved_cpu: str | None = None
    system_reserved_cpu: str | None = None
    reserved_cpus: str | None = None  # overrides the two amounts

    @property
    def reserved_count(self) -> int:
        if self.reserved_cpus is not None:
            return len(cpus.parse_cpu_list(self.reserved_cpus))
        amounts = (self.kube_reserved_cpu, self.system_reserved_cpu)
        return math.ceil(sum(cpus.parse_quantity(amount or "0") for amount in amounts))

    @classmethod
    def checked(
        cls, cpu_manager_policy: str = CpuManagerPolicy.NONE, **given: str | None
    ) -> "CpuPolicy":
        """Return a valid policy with the defaults filled in, or raise Invalid.

        A value that is None counts as not given.
        """
        values = {key: text for key, text in given.items() if text is not None}
        for key, text in values.items():
            try:
                (cpus.parse_cpu_list if key == "reserved_cpus" else cpus.parse_quantity)(text)
            except Invalid as error:
                raise Invalid(f"{key}: {error}") from None
        if cpu_manager_policy != CpuManagerPolicy.STATIC:
            return cls(CpuManagerPolicy(cpu_manager_policy), **values)
        policy = cls(CpuManagerPolicy.STATIC, **_STATIC_DEFAULTS | values)
        if not policy.reserved_count:
            raise Invalid(
                "cpu_manager_policy static needs at least one reserved CPU, or exclusive claims "
                "could leave the system none to run on. Set kube_reserved_cpu or "
                "system_reserved_cpu above zero, or name some reserved_cpus."
            )
        return policy


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    hosts: str  # a host list
    cpu: CpuPolicy = CpuPolicy()
    topology_policy: TopologyPolicy | None = None  # None is `dynamic`
    full_cores_only: bool = False

    @classmethod
    def of_settings(cls, name: str, given: Mapping[str, Any]) -> "Pool":
        """Return the pool with these `settings` and the other defaults, or raise Invalid."""
        cpu = {each.name: given[each.name] for each in fields(CpuPolicy) if each.name in given}
        topology = given.get("topology_policy", DYNAMIC)
        policy = None if topology == DYNAMIC else TopologyPolicy(topology)
        full_cores_only = given.get("full_cores_only", False)
        return cls(name, given["hosts"], CpuPolicy.checked(**cpu), policy, full_cores_only)

    @property
    def settings(self) -> dict[str, Any]:
        """The hosts and the policies, by their names in the API."""
        return {
            "hosts": self.hosts,
            **asdict(self.cpu),
            "topology_policy": self.topology_policy or DYNAMIC,
            "full_cores_only": self.full_cores_only,
        }

    @property
    def aggregate(self) -> str:
        return aggregate_of(self.name)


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
    """The pool that names a host, if any, and the CPU policy that follows from that."""

    pool: str | None = None
    cpu: CpuPolicy = CpuPolicy()
    # If no pool names it: the listed names that are similar to its own, each with its pool.
    similar_hosts: dict[str, str] = field(default_factory=dict)


def aggregate_of(pool_name: str) -> str:
    """Return the uuid of the aggregate that holds the pool's hosts."""
    return str(uuid.uuid5(_NAMESPACE, pool_name))
