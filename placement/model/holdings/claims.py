"""Consumers and what they hold."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from placement.model import clock
from placement.model.errors import Conflict
from placement.model.fleet.hardware import Locations
from placement.model.fleet.providers import Amounts
from placement.model.requests.scheduling import Placement

UNKNOWN_TYPE = "unknown"


@dataclass(frozen=True, slots=True)
class AllocatedAmounts:
    """The allocations of one consumer on one provider.

    `generation` is the provider's in a list by provider, and the consumer's in a list by consumer.
    """

    generation: int
    resources: Amounts


@dataclass(frozen=True, slots=True)
class ConsumerAllocations:
    project_id: str
    user_id: str
    consumer_type: str | None
    generation: int
    by_provider: dict[str, AllocatedAmounts]
    modified_at: datetime


@dataclass(frozen=True, slots=True)
class ProviderAllocations:
    generation: int
    by_consumer: dict[str, AllocatedAmounts]
    modified_at: datetime | None


@dataclass(frozen=True, slots=True)
class Usage:
    """What a set of consumers holds in all."""

    consumer_count: int
    resources: Amounts


class Arrival(NamedTuple):
    """The place that a consumer is moving to."""

    placement: Placement
    since: datetime


@dataclass(frozen=True, slots=True)
class Consumer:
    uuid: str
    project_id: str
    user_id: str
    consumer_type: str | None
    generation: int
    created_at: datetime
    updated_at: datetime | None
    ttl: int | None
    expires_at: datetime | None
    notice: str | None  # why its lease can no longer be renewed
    preemptible: bool | None
    reservation: str | None
    name: str | None
    gang: str | None
    request: str | None  # the fields of the schedule request that placed it, as JSON
    hosts: dict[str, str] = field(default_factory=dict)  # names by uuid, without sharing providers
    allocations: dict[str, Amounts] = field(default_factory=dict)  # by provider uuid
    cpus: dict[str, list[int]] = field(default_factory=dict)  # likewise
    locations: Locations = field(default_factory=lambda: Locations({}, {}))
    moving_to: Arrival | None = None  # the fields above then have only its old place


@dataclass(frozen=True, slots=True)
class ConsumerQuery:
    """The filters of a list of consumers. None does not filter."""

    host: str | None = None  # a provider's name or uuid
    project_id: str | None = None
    user_id: str | None = None
    consumer_type: str | None = None
    older_than: int | None = None  # seconds
    provider: str | None = None  # the name or uuid of one that they draw on itself
    gang: str | None = None
    name: str | None = None
    domain: str | None = None
    is_moving: bool | None = None
    is_preemptible: bool | None = None
    search: str | None = None  # part of their name or project, or the start of their uuid


class Ending(Conflict):
    """A lease that has been given notice would be renewed."""

    def __init__(self, uuid: str, reason: str, expires_at: int) -> None:
        self.reason, self.expires_at = reason, clock.from_ms(expires_at)
        super().__init__(
            f"{reason} The lease of consumer {uuid} cannot be renewed, and ends at "
            f"{clock.iso(self.expires_at)}."
        )
