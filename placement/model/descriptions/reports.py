"""An agent's report of its host, and the record that the service keeps of the last one."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from placement.model.descriptions.applying import Change, Cpus, uuid_of
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import Inventory

REPORTER_PREFIX = "agent-"
# The uuids of all exports' aggregates start with this, which tells them from an operator's.
EXPORT_AGGREGATE_PREFIX = "e4b0f75d-"

SIZE_TOLERANCE = 0.01
MAX_ID_LENGTH = 64


@dataclass(frozen=True, slots=True)
class ReportedProvider:
    """One provider, as the agent finds it on the host."""

    name: str
    parent: str | None = None  # the parent's name
    # Only `total` and `reserved` count. None is an amount that could not be measured.
    inventories: Mapping[str, Inventory | None] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()
    cpus: Cpus = field(default_factory=Cpus)  # the online ones, under either CPU policy
    gpu_ids: tuple[str, ...] = ()  # for CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES
    distances: Mapping[int, int] = field(default_factory=dict)  # of a NUMA node, by node id
    unusable_cpus: frozenset[int] = frozenset()  # those reserved ones that a container may not use


class Protocol(enum.StrEnum):
    NFS = "nfs"
    SMB = "smb"
    CEPH = "ceph"
    LUSTRE = "lustre"
    GLUSTER = "glusterfs"


class IdKind(enum.StrEnum):
    """A kind of id that every client of a file system sees alike. Only ids of one kind compare."""

    NFS3 = "nfs3"  # the server's fsid, which it writes differently in each version
    NFS4 = "nfs4"
    CEPH = "ceph"  # of the cluster
    SMB = "smb"  # the volume's serial number and time of creation


@dataclass(frozen=True, slots=True)
class ReportedExport:
    """A network file system that the host can write to."""

    name: str  # for its provider, if it has none yet
    size: int | None  # in GiB, or None if it could not be measured
    aliases: tuple[str, ...] = ()  # other names, which other hosts may know it by
    file_system: str = ""  # where one server has several with the same path, which of them
    has_disk: bool = False  # the path that the host would count as its own disk is in it
    protocol: str = ""  # a value of Protocol, or empty if it is not known
    fsids: Mapping[str, str] = field(default_factory=dict)  # its ids, by values of IdKind
    is_own: bool = False  # the host serves it from a disk of its own
    apart_from: tuple[str, ...] = ()  # other exports that the host takes for other file systems

    @property
    def names(self) -> set[str]:
        return {self.name, *self.aliases}


@dataclass(frozen=True, slots=True)
class Report:
    providers: Sequence[ReportedProvider]  # parents first
    exports: Sequence[ReportedExport] | None = None  # None if they are not known
    policy_error: str | None = None  # why the CPU policy of the host's pool does not fit it

    @property
    def host(self) -> str:
        return self.providers[0].name


@dataclass(slots=True)
class ReportOutcome:
    """What a report changed, and what it left undone."""

    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    waiting: str | None = None  # as in the host's status
    is_settled: bool = True  # False if the same report can do more once consumers are released


class Stage(enum.StrEnum):
    """Where the agent stands with one class on one provider."""

    REPORTED = "reported"
    LEAVING = "leaving"  # no longer reported, and its inventory is deleted once it is not in use
    UNREPORTED = "unreported"  # an inventory of it is someone else's, and stands for no hardware


@dataclass(frozen=True, slots=True)
class ClassRecord:
    """What the agent last reported of a class, apart from what others have set on it."""

    stage: Stage = Stage.UNREPORTED
    total: int = 0
    reserved: int = 0
    # The ratio and the unit rules. Its `reserved` is what others reserve on top of the agent.
    settings: Inventory = field(default=Inventory(0))
    kept_back: int = 0  # the least that is reserved on top of `reserved`, whatever others set

    @property
    def inventory(self) -> Inventory:
        """The inventory that the agent's amounts and the others' settings make together."""
        reserved = min(self.total, self.reserved + max(self.settings.reserved, self.kept_back))
        return replace(self.settings, total=self.total, reserved=reserved)


@dataclass(frozen=True, slots=True)
class ExportRecord:
    """What is known of an export's identity, and what follows from that."""

    protocol: str = ""
    fsids: Mapping[str, str] = field(default_factory=dict)
    served_by: str = ""  # the host whose own disk it is
    apart_from: list[str] = field(default_factory=list)  # names, as hosts have reported them
    # Whether an operator has said that it is the same space as other exports, by their uuids.
    is_same_as: Mapping[str, bool] = field(default_factory=dict)
    held_back_by: list[str] = field(default_factory=list)  # the uuids of those offered instead
    is_joined: bool = False  # its hosts use the one that is offered instead
    borrowed: list[str] = field(default_factory=list)  # the aggregates of those joined to it

    def updated(self, export: ReportedExport, host: str) -> "ExportRecord":
        """Return the record with what a host reports. What this host cannot tell stays."""
        return replace(
            self,
            protocol=export.protocol or self.protocol,
            fsids={**self.fsids, **export.fsids},
            served_by=host if export.is_own else self.served_by,
            apart_from=sorted({*self.apart_from, *export.apart_from}),
        )


@dataclass(frozen=True, slots=True)
class Record:
    """What the agent last reported of one provider: the base of a three-way merge."""

    parent: str | None = None  # the nearest provider above it that is no PCIe switch
    classes: Mapping[str, ClassRecord] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()
    gpu_ids: tuple[str, ...] = ()
    export_sizes: Mapping[str, int] = field(default_factory=dict)  # as this host measured them
    # On an export: what consumers hold of its space under other providers, by their uuids.
    carried: Mapping[str, int] = field(default_factory=dict)
    export: ExportRecord | None = None

    def withdraws(self, resource_class: str) -> bool:
        """Return True if the class is the agent's to report, and it reports none."""
        entry = self.classes.get(resource_class)
        return entry is not None and entry.stage is not Stage.REPORTED


def allowed_settings(resource_class: str, settings: Inventory) -> Inventory:
    """Return others' settings of a reported class, less any overcommit of dedicated CPUs."""
    if resource_class != PCPU:
        return settings
    return replace(settings, allocation_ratio=min(settings.allocation_ratio, 1.0))


def export_aggregate(export: str) -> str:
    """Return the uuid of the aggregate that joins an export to the hosts that mount it."""
    return EXPORT_AGGREGATE_PREFIX + uuid_of(export)[len(EXPORT_AGGREGATE_PREFIX) :]


def is_export_aggregate(aggregate: str) -> bool:
    return aggregate.startswith(EXPORT_AGGREGATE_PREFIX)


def is_same_size(one: int, other: int) -> bool:
    """Return True if two sizes of a file system are within 1% of each other.

    The size that ZFS and others report drifts as they fill, which is not worth a write.
    """
    return math.isclose(one, other, rel_tol=SIZE_TOLERANCE)
