"""The fleet as operators read it: whole trees, their sums, and the sums of pools and domains."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.model.fleet.hardware import Location
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import Outage, Status


@dataclass(frozen=True, slots=True)
class TreeQuery:
    """The filters of a list of trees."""

    names: Sequence[str] = ()  # of roots
    in_tree: str | None = None
    pool: str | None = None
    search: str | None = None  # part of any provider's name
    domain: str | None = None


class Root(NamedTuple):
    id: int
    uuid: str
    name: str
    pool: str | None
    domain: str | None


class InventoryUsage(NamedTuple):
    inventory: Inventory
    capacity: int  # 0 while it is withdrawn
    used: int
    booked: int  # for reservations, beyond what their claims have in `used`
    free: int


class Cpus(NamedTuple):
    cores: list[list[int]]
    reserved: list[int]
    offline: list[int]
    assigned: dict[str, list[int]]  # by consumer uuid


class Member(NamedTuple):
    """One provider of a tree, with all that it has."""

    uuid: str
    name: str
    parent_uuid: str | None
    generation: int
    inventories: Mapping[str, InventoryUsage]  # by resource class
    traits: Sequence[str]
    aggregates: Sequence[str]
    status: Status
    cpus: Cpus | None
    location: Location
    gpu_ids: Sequence[str]


class WholeTree(NamedTuple):
    root: Root
    members: list[Member]  # parents first


@dataclass(slots=True)
class Sum:
    """The capacity and use of one class, summed over a tree."""

    capacity: int = 0
    used: int = 0
    booked: int = 0
    free: int = 0


class TreeSummary(NamedTuple):
    root: Root
    is_sharing: bool
    status: Status
    sums: dict[str, Sum]  # by resource class
    parts_out_of_service: Counter[Outage | None]  # the providers beneath the root, by their own


@dataclass(slots=True)
class PoolUsage:
    """The totals of one class over the hosts of one pool, or over those in no pool."""

    pool: str | None
    resource_class: str
    capacity: int = 0
    used: int = 0
    booked: int = 0
    free: int = 0
    hosts: int = 0
    largest_on_one_node: int = 0
    available: int = 0  # what is free on providers that /schedule may use


@dataclass(slots=True)
class DomainUsage:
    domain: str
    level: str
    hosts: int = 0  # that exist
    unknown_hosts: int = 0  # names in its host lists that no root has
    # The amounts of PoolUsage, by class
    resources: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


class TopologyUsage(NamedTuple):
    levels: Sequence[str]
    domains: list[DomainUsage]  # of every level, parents first
    hosts_in_no_domain: int


class Retirement(NamedTuple):
    """How many providers retiring a tree removed, and who lost something there."""

    provider_count: int
    consumer_uuids: list[str]
    reservation_uuids: list[str]
