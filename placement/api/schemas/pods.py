"""The bodies of POST /schedule/verdicts, /schedule/victims, /schedule/adopt and /reports/pods."""

from marshmallow import Schema, validate
from marshmallow.fields import Nested

from placement.api.schemas.extended import ConsumerFields, ContainerFields, WantedOfHost
from placement.api.schemas.fields import Amount, Flag, ListOf, MapOf, Names, Symbol, Text, Uuid
from placement.model.fleet.cpus import MAX_CPU_ID
from placement.model.holdings.quotas import MAX_LIMIT
from placement.model.names import MAX_PROVIDER_NAME_LENGTH

_MAX_CPU_LIST_LENGTH = 65_536
_MAX_CANDIDATES = 1000  # on one host
_MAX_EARLIER = 256  # pods on one host, and containers of each
_MAX_NAME_LENGTH = 512  # of what Kubernetes names, such as a namespace with a disruption budget
_COUNTS = Text(1, _MAX_NAME_LENGTH), Amount(0, MAX_LIMIT)


class VerdictsWanted(WantedOfHost):
    containers = ListOf(Nested(ContainerFields), least=1)
    hosts = Names(required=True)
    project_id = Text()


class CandidateFields(Schema):
    uuid = Uuid(required=True)
    frees = MapOf(*_COUNTS)
    budgets = ListOf(Text(1, _MAX_NAME_LENGTH))
    required = Flag()


class EvictionFields(Schema):
    candidates = ListOf(
        Nested(CandidateFields), required=True, validate=validate.Length(max=_MAX_CANDIDATES)
    )
    short = MapOf(*_COUNTS)
    most_violations = Amount(0)
    earlier = ListOf(
        ListOf(Nested(ContainerFields), least=1, validate=validate.Length(max=_MAX_EARLIER)),
        validate=validate.Length(max=_MAX_EARLIER),
    )


class VictimsWanted(Schema):
    containers = ListOf(Nested(ContainerFields), least=1, required=True)
    project_id = Text()
    promised = MapOf(Symbol(), Amount(0, MAX_LIMIT))
    budgets = MapOf(*_COUNTS)
    hosts = MapOf(Text(1, MAX_PROVIDER_NAME_LENGTH), Nested(EvictionFields), least=1, required=True)


class Adoption(Schema):
    host = Text(1, MAX_PROVIDER_NAME_LENGTH, required=True)
    containers = ListOf(Nested(ContainerFields), least=1, required=True)
    consumer = Nested(ConsumerFields, required=True)


class MemoryFields(Schema):
    numa_nodes = ListOf(Amount(0, MAX_CPU_ID), least=1, required=True)
    resources = MapOf(Symbol(), Amount(0), required=True)


class PodsSeen(Schema):
    host = Text(1, MAX_PROVIDER_NAME_LENGTH, required=True)
    pods = MapOf(Uuid(), MapOf(Text(), Text(0, _MAX_CPU_LIST_LENGTH)), required=True)
    devices = MapOf(
        Uuid(),
        MapOf(Symbol(), MapOf(Text(1, _MAX_NAME_LENGTH), Amount(0, MAX_CPU_ID, allow_none=True))),
    )
    memory = MapOf(Uuid(), MapOf(Text(), Nested(MemoryFields)))
