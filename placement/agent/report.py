"""A provider as the agent would have it, and which names are the agent's to change."""

from collections.abc import Mapping
from dataclasses import dataclass

from placement.agent import vocabulary
from placement.model.providers import Inventory


@dataclass(frozen=True)
class Reported:
    name: str
    parent: str | None  # a name
    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    cores: tuple[tuple[int, ...], ...] = ()  # only where PCPU is reported
    reserved_cpus: frozenset[int] = frozenset()


def owns_trait(name: str) -> bool:
    """Hardware discovery may add it, and so may remove it. Any other was set by someone else."""
    return vocabulary.is_hardware_trait(name)


def owns_class(name: str) -> bool:
    """As `owns_trait`, for a resource class."""
    return vocabulary.is_hardware_class(name)
