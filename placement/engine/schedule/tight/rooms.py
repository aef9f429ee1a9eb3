"""The free room of many hosts as arrays, and the shape of a request as needs of that room."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.engine.numa.host import Host
from placement.model.requests.queries import NameFilter
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import Floats, Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import ProviderNode
from placement.model.search.workload import RequestShape

Amounts = NDArray[np.float32]
_MOST = 1e18  # of an inventory, so that no sum overflows
T = TypeVar("T", bound=Hashable)


class Source(NamedTuple):
    """The inventories that an amount can come from, and the size of its pieces."""

    resource_class: str
    traits: NameFilter = NameFilter()
    piece: int = 1  # the whole amount, if that is unsplit


class Need(NamedTuple):
    """Numbers of pieces that are needed together, so many times over."""

    pieces: tuple[tuple[Source, int], ...]
    on_one_node: bool
    times: int = 1


def needs_of(shape: RequestShape, capacities: Mapping[str, Room]) -> list[Need]:
    """Return what a shape needs under its topology policy.

    The policies that allow several nodes are taken to want one, if any node is large enough.
    """
    needs, merged = [], Counter[Source]()
    for group, count in sorted(shape.groups, key=lambda each: (each[0].resources, each[1])):
        pieces = {}
        for name, amount in group.resources:
            piece = amount if name in group.unsplit else 1
            pieces[Source(name, group.traits, piece)] = amount // piece
        nodes = ((capacities.get(name, Room(0, 0)), amount) for name, amount in group.resources)
        if shape.policy in (TopologyPolicy.NONE, TopologyPolicy.POD_LEVEL) or (
            shape.policy is not TopologyPolicy.SINGLE_NUMA_NODE
            and any(largest.on_one_numa_node < amount for largest, amount in nodes)
        ):
            merged.update({source: count * number for source, number in pieces.items()})
        else:
            needs.append(Need(tuple(pieces.items()), True, count))
    if merged:
        needs.append(Need(tuple(merged.items()), shape.policy is TopologyPolicy.POD_LEVEL))
    return needs


class ProviderLabels(NamedTuple):
    traits: frozenset[str]  # with those of the providers above it
    traits_of_class: frozenset[str]  # of all the host's providers of the same class

    def pass_(self, wanted: NameFilter) -> bool:
        """Return whether it may serve. A trait that its class lacks is left to another class.

        This is the rule of `numa.group_traits`, as far as one inventory can tell.
        """
        return wanted.forbidden.isdisjoint(self.traits) and all(
            any_of & self.traits or not any_of & self.traits_of_class for any_of in wanted.required
        )


class HostLabels(NamedTuple):
    root_traits: frozenset[str]
    aggregates: frozenset[str]
    traits: frozenset[str]  # of all its providers that have an inventory

    def pass_(self, shape: RequestShape) -> bool:
        return (
            shape.root_traits.passes(self.root_traits)
            and shape.member_of.passes(self.aggregates)
            and all(group.traits.is_met_by(self.traits) for group, _ in shape.groups)
        )


class Numbering(Generic[T]):
    """Gives each distinct value a number, so that an array can hold it. Threads may share it."""

    def __init__(self) -> None:
        self.values: list[T] = []
        self._numbers: dict[T, int] = {}
        self._lock = threading.Lock()

    def of(self, value: T) -> int:
        with self._lock:
            if (number := self._numbers.setdefault(value, len(self.values))) == len(self.values):
                self.values.append(value)
        return number


class Profile(NamedTuple):
    """The free room of one host, and of all equal hosts."""

    # A row for each inventory: its class, node, slot, labels, free amount, and the position of its
    # provider in the tree. Node 0 is for what lies on no node. Nodes, and the slots that number a
    # node's inventories of one class, run from the fullest to the emptiest.
    cells: Floats
    labels: int
    size: int  # nodes times slots


class Profiles:
    """A worker's profiles by fingerprint, with the numberings that they use."""

    def __init__(self) -> None:
        self.by_fingerprint: dict[int, Profile] = {}
        self.classes = Numbering[str]()
        self.provider_labels = Numbering[ProviderLabels]()
        self.host_labels = Numbering[HostLabels]()

    def of(self, host: Host, providers: Sequence[ProviderNode]) -> Profile:
        """Return the profile of a host whose nodes are in order, the fullest first."""
        nodes = {each: at for at, each in enumerate((None, *host.numa_nodes))}
        positions = {each: at for at, each in enumerate(providers)}
        cells, traits = [], frozenset[str]()
        for name, inventories in host.inventories.items():
            of_class = host.traits_of_class(name)
            number, slots, traits = self.classes.of(name), Counter[int](), traits | of_class
            for each in sorted(inventories, key=lambda each: each.free):
                if each.sizes:
                    node = nodes[each.numa_node]
                    own = ProviderLabels(each.provider.all_traits, of_class)
                    labels = self.provider_labels.of(own)
                    place = number, node, slots[node]
                    cells.append((*place, labels, each.free, positions[each.provider]))
                    slots[node] += 1
        labels = self.host_labels.of(HostLabels(host.root.traits, host.root.aggregates, traits))
        size = len(nodes) * (1 + max((cell[2] for cell in cells), default=0))
        return Profile(np.array(cells, np.float64).reshape(-1, 6), labels, size)


@dataclass(frozen=True, slots=True)
class Rooms:
    """The free room of some hosts. Each class has arrays by node, slot and host."""

    profiles: Profiles
    free: dict[str, Amounts]
    provider_labels: dict[str, Ints]
    host_labels: Ints

    @classmethod
    def of(cls, profiles: Profiles, hosts: Sequence[Profile], classes: Iterable[str]) -> "Rooms":
        cells = np.concatenate([each.cells for each in hosts])
        owners = np.repeat(np.arange(len(hosts)), [len(each.cells) for each in hosts])
        numbers, nodes, slots, labels = cells[:, :4].T.astype(np.int64)
        rooms = cls(profiles, {}, {}, np.array([each.labels for each in hosts]))
        node_count = nodes.max(initial=0) + 1
        for name in classes:
            (own,) = (numbers == profiles.classes.of(name)).nonzero()
            places = nodes[own], slots[own], owners[own]
            size = node_count, places[1].max(initial=0) + 1, len(hosts)
            rooms.free[name] = np.zeros(size, np.float32)
            rooms.free[name][places] = np.minimum(cells[own, 4], _MOST)
            rooms.provider_labels[name] = np.zeros(size, np.int64)
            rooms.provider_labels[name][places] = labels[own]
        return rooms

    def copies(self, hosts: Ints) -> "Rooms":
        """Return the rooms of the hosts at these positions, which may repeat."""
        return Rooms(
            self.profiles,
            {name: each.take(hosts, -1) for name, each in self.free.items()},
            {name: each.take(hosts, -1) for name, each in self.provider_labels.items()},
            self.host_labels[hosts],
        )

    def usable(self, name: str, filters: Sequence[NameFilter]) -> Amounts:
        """Return a class's free room under each trait filter, by filter, node, slot and host."""
        free, known = self.free[name], self.profiles.provider_labels.values
        if not any(filters) or not known:
            return free[None]
        distinct = list(dict.fromkeys(filters))
        passes = by_number(self.provider_labels[name], lambda n: [*map(known[n].pass_, distinct)])
        return free * passes[[distinct.index(each) for each in filters]]


def by_number(numbers: Ints, verdicts: Callable[[int], Collection[bool]]) -> Mask:
    """Return the verdicts on each of the numbers along a new first axis, asking once for each."""
    (present,) = np.bincount(numbers.ravel()).nonzero()
    table = np.array([verdicts(each) for each in present.tolist()], np.bool_)
    return table.T.take(present.searchsorted(numbers), 1)


def with_off_node(room: Amounts) -> Amounts:
    """Return room by node and host, with what lies on no node added to each node."""
    near = room + room[..., :1, :]
    near[..., 0, :] = room[..., 0, :]
    return near
