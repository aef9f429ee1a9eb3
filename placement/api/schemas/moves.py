"""The bodies of POST /plans, and of moving and resizing a consumer."""

from marshmallow import Schema
from marshmallow.fields import Nested

from placement.api.schemas.extended import GROUP_NAME_FIELD, DryRun, GroupFields
from placement.api.schemas.fields import (
    Amount,
    ListOf,
    MapOf,
    Names,
    Symbol,
    Text,
    Uuid,
    WholeNumber,
)
from placement.model.plans import MOST_MOVES
from placement.model.requests.scheduling import MOST_COUNTED


class _Share(Schema):
    resources = MapOf(Symbol(), Amount(), least=1, required=True)


class MoveFields(Schema):
    allocations = MapOf(Uuid(), Nested(_Share), least=1)
    generation = WholeNumber()
    hosts = Names()
    groups = MapOf(GROUP_NAME_FIELD, Nested(GroupFields), least=1)
    attempt = Text()


class FinishFields(Schema):
    attempt = Text()


class ResizeFields(Schema):
    groups = MapOf(GROUP_NAME_FIELD, Nested(GroupFields), least=1, required=True)
    generation = WholeNumber()


class _Empty(Schema):
    hosts = Names()
    domain = Text()


class _Fixed(Schema):
    consumers = ListOf(Uuid())
    projects = ListOf(Text())
    consumer_types = ListOf(Text())


class PlanFields(Schema):
    room_for = Nested(DryRun)
    copies = Amount(1, MOST_COUNTED)
    empty = Nested(_Empty)
    max_moves = Amount(1, MOST_MOVES)
    fixed = Nested(_Fixed)
