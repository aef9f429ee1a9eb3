"""A fleet as a file describes it, and what applying one changes."""

import enum
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from placement.model.descriptions.pools import Pool
from placement.model.errors import Conflict, Invalid
from placement.model.fleet.cpus import cache_by_cpu, cores_of, format_cpu_list
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import Switch

HOST = "host"  # the variable, written $host, that stands for the root's name in a child's

Inventories = frozenset[tuple[str, Inventory]]  # each with its class
Stated = frozenset[tuple[str, str]]  # the inventory fields that a file gives, each after its class

_NAMESPACE = uuid.UUID("b4a7c0de-52e1-4f39-9c6b-7d08e3a1f5c2")


@dataclass(frozen=True, slots=True)
class Cpus:
    """A provider's CPU ids, by core, and those of them that no claim may have."""

    cores: tuple[tuple[int, ...], ...] = ()  # sorted, and each core too
    reserved: frozenset[int] = frozenset()
    missing: frozenset[int] = frozenset()  # those that have gone offline
    caches: tuple[tuple[int, ...], ...] = ()  # the ids that share each L3, if there are several

    @classmethod
    def of_cores(
        cls, cores: Iterable[Iterable[int]], reserved: Iterable[int], missing: Iterable[int] = ()
    ) -> "Cpus":
        ordered = sorted(filter(None, (tuple(sorted(core)) for core in cores)))
        return cls(tuple(ordered), frozenset(reserved), frozenset(missing))

    @classmethod
    def of_rows(cls, rows: Sequence[Any]) -> "Cpus":
        """Return the CPUs in rows of the table `cpus`."""
        reserved, missing = (r.cpu for r in rows if r.reserved), (r.cpu for r in rows if r.missing)
        return cls.of_cores(cores_of(rows), reserved, missing).with_caches(cache_by_cpu(rows))

    @classmethod
    def checked(cls, cores: Iterable[Iterable[int]], reserved: Iterable[int]) -> "Cpus":
        """Return the CPUs, or raise Invalid if one is listed twice, or reserved and not listed."""
        cpus = cls.of_cores(cores, reserved)
        if len(cpus.ids) < sum(map(len, cpus.cores)):
            raise Invalid("cores: a CPU is listed twice.")
        if unknown := cpus.reserved - cpus.ids:
            raise Invalid(f"reserved: CPUs {format_cpu_list(unknown)} are in no core.")
        return cpus

    def with_caches(self, cache_of: Mapping[int, int]) -> "Cpus":
        """Return a copy with the caches that `cache_of` gives by CPU.

        A core lies in one cache. The cores of which nothing is known count as one more.
        """
        shared = defaultdict[int | None, list[int]](list)
        for core in self.cores:
            shared[next((cache_of[cpu] for cpu in core if cpu in cache_of), None)] += core
        caches = sorted(tuple(sorted(ids)) for ids in shared.values())
        return replace(self, caches=tuple(caches) if len(caches) > 1 else ())

    @property
    def cache_of(self) -> dict[int, int]:
        """The cache of each CPU, named by its lowest id."""
        return {cpu: cache[0] for cache in self.caches for cpu in cache}

    @property
    def ids(self) -> frozenset[int]:
        return frozenset(cpu for core in self.cores for cpu in core)

    @property
    def claimable(self) -> int:
        return len(self.ids - self.reserved - self.missing)


@dataclass(frozen=True, slots=True)
class Contents:
    """What a provider has. A field that is None is left as it is."""

    inventories: Inventories | None = None
    traits: frozenset[str] | None = None
    aggregates: frozenset[str] | None = None
    cpus: Cpus | None = None
    status: Switch | None = None


@dataclass(frozen=True, slots=True)
class ProviderSpec:
    """One provider, as the file describes it."""

    place: str  # where in the request it is described, for error messages
    name: str
    host: str
    parent: str | None
    depth: int
    uuid: str | None
    contents: Contents
    stated: Stated
    pool: str | None = None  # the aggregate of the pool that names it, once that is looked up


@dataclass(frozen=True, slots=True)
class PoolSpec:
    """One pool, as the file describes it."""

    pool: Pool
    stated: frozenset[str]  # the fields that the file gives; the others have their defaults


class Action(enum.StrEnum):
    CREATE = "create"
    UPDATE = "update"


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between the file and the fleet, which applying the file removes."""

    action: Action
    kind: str  # pool, provider, topology, trait or resource class
    name: str
    host: str | None = None
    details: tuple[str, ...] = ()


def uuid_of(name: str) -> str:
    """Return the uuid that the agent gives a provider of this name."""
    return str(uuid.uuid5(_NAMESPACE, name))


@contextmanager
def error_context(place: str, name: str | None = None) -> Iterator[None]:
    """Make a refusal a problem of the place in the request that caused it."""
    try:
        yield
    except (Invalid, Conflict) as error:
        error.at(place, name)
        raise
