"""Consumers and what they hold."""

import enum
from dataclasses import dataclass
from datetime import datetime

Amounts = dict[str, int]  # by resource class
UNKNOWN_TYPE = "unknown"


class Unchecked(enum.Enum):
    """In place of a generation: write whatever the present one is."""

    GENERATION = enum.auto()


@dataclass(frozen=True, slots=True)
class Claim:
    """Everything that one consumer is to hold. No allocations means that it lets go."""

    consumer_uuid: str
    allocations: dict[str, Amounts]  # by provider uuid
    project_id: str
    user_id: str
    consumer_type: str | None = None  # None keeps the present type
    generation: int | Unchecked | None = None  # None expects a new consumer


@dataclass(frozen=True, slots=True)
class Share:
    """What lies between one consumer and one provider, and the generation of the far side."""

    generation: int
    resources: Amounts


@dataclass(frozen=True, slots=True)
class ConsumerAllocations:
    project_id: str
    user_id: str
    consumer_type: str | None
    generation: int
    by_provider: dict[str, Share]
    modified_at: datetime


@dataclass(frozen=True, slots=True)
class ProviderAllocations:
    generation: int
    by_consumer: dict[str, Share]
    modified_at: datetime | None


@dataclass(frozen=True, slots=True)
class Usage:
    """What a set of consumers holds in all."""

    consumer_count: int
    resources: Amounts
