"""The request bodies of the extensions."""

import re
from typing import Any

from marshmallow import Schema, fields, validate
from marshmallow.fields import Nested

from placement.api.schemas.core import InventoryFields
from placement.api.schemas.fields import (
    Amount,
    Flag,
    HostList,
    ListOf,
    MapOf,
    Moment,
    Names,
    Patterned,
    Symbol,
    Text,
    Uuid,
    WholeNumber,
    one_of,
)
from placement.api.schemas.topology import SliceFields, TopologyFields
from placement.model.descriptions.pools import (
    DYNAMIC,
    EXPORT_PREFIX,
    POOL_NAME,
    CpuManagerPolicy,
    MemoryManagerPolicy,
    TopologyScope,
)
from placement.model.descriptions.reports import MAX_ID_LENGTH
from placement.model.fleet.cpus import MAX_CPU_ID
from placement.model.fleet.states import MAX_HEARTBEAT_SECONDS, MAX_REASON_LENGTH
from placement.model.holdings.quotas import MAX_LIMIT
from placement.model.names import MAX_PROVIDER_NAME_LENGTH
from placement.model.requests.scheduling import (
    MAX_LEASE_SECONDS,
    Affinity,
    Strategy,
    TopologyPolicy,
)

_MAX_TRAIT_LIST_LENGTH = 4096
_MAX_AGGREGATE_LIST_LENGTH = 65_536
_MAX_ALTERNATIVES = 1000
_MAX_REPORTED_PROVIDERS = 1024
_MAX_NUMA_NODES = 1024
_GENERATION = "resource_provider_generation"
_NAME_RULE = "1 to 64 letters, digits, dots, dashes or underscores"
_GROUP_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
GROUP_NAME_FIELD = Patterned(_GROUP_NAME, _NAME_RULE)
POOL_NAME_FIELD = Patterned(POOL_NAME, _NAME_RULE)


# Providers: PUT .../status, POST .../heartbeat and PUT .../cpus


class StatusChange(Schema):
    enabled = Flag(required=True)
    reason = Text(0, MAX_REASON_LENGTH, allow_none=True)


class StatusUpdate(StatusChange):
    resolved = Text(0, MAX_REASON_LENGTH)


class Heartbeat(Schema):
    ttl = Amount(1, MAX_HEARTBEAT_SECONDS, required=True)
    reporter = Text()
    waiting = Text(0, MAX_REASON_LENGTH, allow_none=True)


class Cpus(Schema):
    cores = ListOf(ListOf(Amount(0, MAX_CPU_ID), least=1), required=True)
    reserved = ListOf(Amount(0, MAX_CPU_ID))
    resource_provider_generation = WholeNumber()


# PUT and PATCH /pools/{name}


class PoolFields(Schema):
    hosts = HostList(required=True)
    cpu_manager_policy = one_of(CpuManagerPolicy)
    kube_reserved_cpu = Text(allow_none=True)
    system_reserved_cpu = Text(allow_none=True)
    reserved_cpus = Text(0, allow_none=True)
    topology_policy = fields.String(validate=validate.OneOf([DYNAMIC, *map(str, TopologyPolicy)]))
    full_cores_only = Flag()
    memory_manager_policy = one_of(MemoryManagerPolicy)
    reserved_memory = ListOf(Text(), validate=validate.Length(max=_MAX_NUMA_NODES), allow_none=True)
    topology_scope = one_of(TopologyScope)


class PoolChanges(PoolFields):
    hosts = HostList()
    add_hosts = HostList()
    remove_hosts = HostList()


# POST /schedule, and the renewal of a lease that it made


class GroupFields(Schema):
    resources = MapOf(Symbol(), Amount(), least=1, required=True)
    required = ListOf(Text(most=_MAX_TRAIT_LIST_LENGTH))
    forbidden = ListOf(Symbol())
    preferred = ListOf(Symbol())
    unsplit = ListOf(Symbol())
    same_parent = ListOf(Symbol())


class ContainerFields(Schema):
    name = Patterned(_GROUP_NAME, _NAME_RULE, required=True)
    resources = MapOf(Symbol(), Amount(), least=1, required=True)
    init = Flag()
    sidecar = Flag()


class ConsumerFields(Schema):
    uuid = Uuid(required=True)
    project_id = Text(required=True)
    user_id = Text(required=True)
    consumer_type = Symbol()
    name = Text()


class WantedOfHost(Schema):
    """What one consumer asks of its host."""

    groups = MapOf(GROUP_NAME_FIELD, Nested(GroupFields), least=1)
    topology_policy = one_of(TopologyPolicy)
    strategy = one_of(Strategy)
    pool = Text()
    member_of = ListOf(Text(most=_MAX_AGGREGATE_LIST_LENGTH))
    root_required = ListOf(Text(most=_MAX_TRAIT_LIST_LENGTH))


class Wanted(WantedOfHost):
    """What a schedule request and a reservation have in common."""

    affinity = one_of(Affinity)
    in_tree = Uuid()
    hosts = Names()
    same_aggregate = ListOf(Uuid(), least=1)
    domain = Text()
    within = Text()
    apart = Text()
    slice = Nested(SliceFields)
    count = Flag()


class DryRun(Wanted):
    containers = ListOf(Nested(ContainerFields), least=1)
    gang = Uuid()
    project_id = Text()
    limit = Amount(1, _MAX_ALTERNATIVES)
    ttl = Amount(1, MAX_LEASE_SECONDS)
    duration = Amount()
    movable = Flag()


class Schedule(DryRun):
    preemptible = Flag()
    preempt = Flag()
    reservation = Uuid()
    consumers = ListOf(Nested(ConsumerFields), least=1)


class Renewal(Schema):
    ttl = Amount(1, MAX_LEASE_SECONDS)


# POST /reservations, and PUT /reservations/{uuid}


class ReservationFields(Wanted):
    groups = MapOf(GROUP_NAME_FIELD, Nested(GroupFields), least=1, required=True)
    uuid = Uuid()
    project_id = Text(required=True)
    user_id = Text(required=True)
    copies = Amount()
    start = Moment()
    end = Moment()
    duration = Amount()
    earliest = Flag()
    dry_run = Flag()


class NewEnd(Schema):
    end = Moment(required=True)


# POST /fleet/apply


class FleetStatus(StatusChange):
    disabled_for = ListOf(Text(0, MAX_REASON_LENGTH), least=1)


class ProviderFields(Schema):
    """What a root and a descendant have in common."""

    uuid = Uuid()
    inventories = MapOf(Symbol(), Nested(InventoryFields(exclude=[_GENERATION])))
    traits = ListOf(Text())
    aggregates = ListOf(Uuid(), unique=True)
    cpus = Nested(Cpus(exclude=[_GENERATION]))
    status = Nested(FleetStatus)


class Descendant(ProviderFields):
    # A template, which may hold $host. Its length is checked again once that is filled in.
    name = Text(most=3 * MAX_PROVIDER_NAME_LENGTH, required=True)
    parent = Amount(0)  # the index of an earlier descendant; without it, the parent is the root


class Tree(ProviderFields):
    """One tree with a `name`, or the same tree on each host of the host list `hosts`."""

    name = Text(1, MAX_PROVIDER_NAME_LENGTH)
    hosts = HostList()
    descendants = ListOf(Nested(Descendant))


class Fleet(Schema):
    pools = MapOf(POOL_NAME_FIELD, Nested(PoolFields))
    trees = ListOf(Nested(Tree))
    topology = Nested(TopologyFields)
    dry_run = Flag()
    prune = Flag()


# POST /reports


def _export_name(**options: Any) -> Patterned:
    most = MAX_PROVIDER_NAME_LENGTH - len(EXPORT_PREFIX)
    pattern = re.compile(rf"{EXPORT_PREFIX}[^\x00]{{1,{most}}}")
    return Patterned(pattern, f"{EXPORT_PREFIX} followed by up to {most} characters", **options)


class QuotaFields(Schema):
    limits = MapOf(Symbol(), Amount(0, MAX_LIMIT))
    borrow = MapOf(Symbol(), Amount(0, MAX_LIMIT))


class QuotaChanges(Schema):
    limits = MapOf(Symbol(), Amount(0, MAX_LIMIT, allow_none=True))
    borrow = MapOf(Symbol(), Amount(0, MAX_LIMIT, allow_none=True))


class ReportedAmount(Schema):
    total = Amount(required=True)
    reserved = Amount(0)


class ReportedCpus(Cpus):
    caches = ListOf(ListOf(Amount(0, MAX_CPU_ID), least=1))
    unusable = ListOf(Amount(0, MAX_CPU_ID))


class ReportedProviderFields(Schema):
    name = Text(1, MAX_PROVIDER_NAME_LENGTH, required=True)
    parent = Text(1, MAX_PROVIDER_NAME_LENGTH, allow_none=True)
    inventories = MapOf(Symbol(), Nested(ReportedAmount, allow_none=True))
    traits = ListOf(Symbol())
    cpus = Nested(ReportedCpus(exclude=[_GENERATION]))
    distances = MapOf(Patterned(re.compile("0|[1-9][0-9]{0,8}"), "a NUMA node's id"), Amount(0))
    gpu_ids = ListOf(Patterned(re.compile(r"[A-Za-z0-9-]{1,80}"), "letters, digits and dashes"))


class ReportedExportFields(Schema):
    name = _export_name(required=True)
    size = Amount(required=True, allow_none=True)
    aliases = ListOf(_export_name())
    file_system = Text(0)
    has_disk = Flag()
    protocol = Text(0, MAX_ID_LENGTH)
    fsids = MapOf(Text(1, MAX_ID_LENGTH), Text(1, MAX_ID_LENGTH))
    is_own = Flag()
    apart_from = ListOf(_export_name())


class ExportDecision(Schema):
    separate = Flag()
    same_as = Uuid(allow_none=True)


class HostReport(Schema):
    reporter = Text(required=True)
    ttl = Amount(1, MAX_HEARTBEAT_SECONDS, required=True)
    providers = ListOf(
        Nested(ReportedProviderFields),
        least=1,
        required=True,
        validate=validate.Length(
            max=_MAX_REPORTED_PROVIDERS, error="A host may report {max} providers at most."
        ),
    )
    exports = ListOf(Nested(ReportedExportFields), allow_none=True)
    policy_error = Text(1, MAX_REASON_LENGTH, allow_none=True)
