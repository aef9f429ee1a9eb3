"""The body of PUT /topology, and the fields of other requests that name its parts."""

from marshmallow import Schema
from marshmallow.fields import Nested

from placement.api.schemas.fields import Amount, HostList, ListOf, Text


class DomainFields(Schema):
    path = ListOf(Text(), required=True)
    hosts = HostList(required=True)


class TopologyFields(Schema):
    levels = ListOf(Text(), required=True)
    domains = ListOf(Nested(DomainFields), required=True)


class SliceFields(Schema):
    size = Amount(required=True)
    within = Text(required=True)
