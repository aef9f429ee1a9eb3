"""The body of PUT /maintenance/{name}."""

from marshmallow import Schema

from placement.api.schemas.extended import POOL_NAME_FIELD
from placement.api.schemas.fields import Flag, HostList, Moment, Text
from placement.model.fleet.states import MAX_REASON_LENGTH

NAME_FIELD = POOL_NAME_FIELD


class MaintenanceFields(Schema):
    hosts = HostList()
    domain = Text()
    start = Moment()
    end = Moment(allow_none=True)
    reason = Text(0, MAX_REASON_LENGTH, allow_none=True)
    replace = Flag()
    dry_run = Flag()
