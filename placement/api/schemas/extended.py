"""The request bodies of the extensions."""

import re

from marshmallow import Schema, fields, validate
from marshmallow.fields import Nested

from placement.api.schemas.core import InventoryFields
from placement.api.schemas.fields import (
    Amount,
    Flag,
    Items,
    Keyed,
    Patterned,
    Symbol,
    Text,
    Uuid,
    Whole,
    one_of,
)
from placement.model.cpus import MAX_CPU_ID
from placement.model.names import MAX_PROVIDER_NAME_LENGTH
from placement.model.pools import DYNAMIC, POOL_NAME, CpuManagerPolicy
from placement.model.scheduling import MAX_LEASE_SECONDS, Affinity, Strategy, TopologyPolicy
from placement.model.states import MAX_HEARTBEAT_SECONDS, MAX_REASON_LENGTH

_LONGEST_HOST_LIST = 4 * 2**20
POOL_NAME_FIELD = Patterned(POOL_NAME, "1 to 64 letters, digits, dots, dashes or underscores")
_MOST_ALTERNATIVES = 1000
_GROUP_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_GENERATION = "resource_provider_generation"


class Renewal(Schema):
    ttl = Amount(1, MAX_LEASE_SECONDS)


class Cpus(Schema):
    cores = Items(Items(Amount(0, MAX_CPU_ID), least=1), required=True)
    reserved = Items(Amount(0, MAX_CPU_ID))
    resource_provider_generation = Whole()


class StatusChange(Schema):
    enabled = Flag(required=True)
    reason = Text(0, MAX_REASON_LENGTH, allow_none=True)


class Heartbeat(Schema):
    ttl = Amount(1, MAX_HEARTBEAT_SECONDS, required=True)
    reporter = Text()
    waiting = Text(0, MAX_REASON_LENGTH, allow_none=True)


class PoolFields(Schema):
    hosts = Text(most=_LONGEST_HOST_LIST, required=True)
    cpu_manager_policy = one_of(CpuManagerPolicy)
    kube_reserved_cpu = Text(allow_none=True)
    system_reserved_cpu = Text(allow_none=True)
    reserved_cpus = Text(0, allow_none=True)
    topology_policy = fields.String(validate=validate.OneOf([DYNAMIC, *map(str, TopologyPolicy)]))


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


class ProviderFields(Schema):
    uuid = Uuid()
    inventories = Keyed(Symbol(), Nested(InventoryFields(exclude=[_GENERATION])))
    traits = Items(Text())
    aggregates = Items(Uuid(), unique=True)
    cpus = Nested(Cpus(exclude=[_GENERATION]))
    status = Nested(StatusChange)


class Descendant(ProviderFields):
    name = Text(most=3 * MAX_PROVIDER_NAME_LENGTH, required=True)
    parent = Amount(0)


class Tree(ProviderFields):
    name = Text(1, MAX_PROVIDER_NAME_LENGTH)
    hosts = Text(most=2**22)
    descendants = Items(Nested(Descendant))


class Fleet(Schema):
    pools = Keyed(POOL_NAME_FIELD, Nested(PoolFields))
    trees = Items(Nested(Tree))
    dry_run = Flag()
