"""The recorded state: what the service currently holds for a host's tree."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import cast

from placement.agent.describe.tree import ProviderState
from placement.client import Client, Conflict, shapes
from placement.model.applying import uuid_of
from placement.model.cpus import parse_cpu_list
from placement.model.errors import SetupError
from placement.model.providers import Inventory


@dataclass(frozen=True, slots=True)
class RecordedProvider:
    """One of the agent's providers, including whatever others have set on it."""

    state: ProviderState
    generation: int = 0
    used: Mapping[str, int] = field(default_factory=dict)
    assigned_cpus: frozenset[int] = frozenset()  # the CPU ids that consumers hold


@dataclass(frozen=True, slots=True)
class RecordedTree:
    """The agent's providers in one tree. They are those whose uuid derives from their name."""

    providers: Mapping[str, RecordedProvider]  # by name
    # The names of the providers that have a child which is not the agent's.
    parents_of_others: frozenset[str] = frozenset()


def read_tree(client: Client, hostname: str) -> RecordedTree:
    tree = client.list_providers(in_tree=uuid_of(hostname))
    names = {each["uuid"]: each["name"] for each in tree}
    providers, parents_of_others = {}, set()
    for each in tree:
        parent = names.get(each["parent_provider_uuid"] or "")
        if each["uuid"] == uuid_of(each["name"]):
            providers[each["name"]] = _read_provider(client, each, parent)
        elif parent:
            parents_of_others.add(parent)
    return RecordedTree(providers, frozenset(parents_of_others))


def ensure_root(client: Client, name: str) -> None:
    """Create the root provider with this name, unless an agent already has."""
    uuid = uuid_of(name)
    if client.list_providers(uuid=uuid):
        return
    try:
        client.create_provider(name, uuid=uuid)
    except Conflict as error:
        if not client.list_providers(uuid=uuid):  # if it exists now, another agent won the race
            raise SetupError(
                f"A provider named {name} exists, and no agent made it. Rename or delete it, or "
                "report under another name."
            ) from error


def inventories_from_json(inventories: Mapping[str, shapes.Inventory]) -> dict[str, Inventory]:
    return {name: Inventory(**fields) for name, fields in inventories.items()}


def inventories_to_json(inventories: Mapping[str, Inventory]) -> dict[str, shapes.Inventory]:
    return {name: cast(shapes.Inventory, asdict(each)) for name, each in inventories.items()}


def _read_provider(
    client: Client, provider: shapes.Provider, parent: str | None
) -> RecordedProvider:
    """Return a provider's recorded state, which takes several requests.

    The generation is from the listing that came before them, so a later write fails if any part has
    changed meanwhile.
    """
    uuid = provider["uuid"]
    inventories = inventories_from_json(client.get_inventories(uuid)["inventories"])
    cpus = client.get_cpus(uuid)
    state = ProviderState(
        provider["name"],
        parent,
        inventories,
        frozenset(client.get_provider_traits(uuid)["traits"]),
        tuple(map(tuple, cpus["cores"])),
        frozenset(cpus["reserved"]),
    )
    return RecordedProvider(
        state,
        provider["generation"],
        client.get_provider_usages(uuid)["usages"] if inventories else {},
        parse_cpu_list(",".join(cpus["assigned"].values())),
    )
