"""Moving inventory between providers together with what is allocated from it."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from placement.model.claims import Claim
from placement.model.errors import InventoryInUse, ProviderNotFound, UnknownReshapedProvider
from placement.model.providers import Inventory
from placement.service.consumer_side import claims, reservations
from placement.service.provider_side import generations, inventories
from placement.service.reads.providers import get_provider

# A provider's expected generation, and all the inventories that it is to have.
NewInventories = tuple[int, Mapping[str, Inventory]]


def reshape(
    connection: sa.Connection,
    by_provider: Mapping[str, NewInventories],
    new_claims: Sequence[Claim],
    caller: str | None = None,
) -> None:
    """Replace the providers' inventories (by uuid) and write the claims, as one change.

    It cannot move a booking, so it raises InventoryInUse if it would put one at risk.
    """
    claims.lock_consumers(connection, (claim.consumer_uuid for claim in new_claims))
    try:
        providers = generations.lock_all(connection, list(by_provider))
    except ProviderNotFound as error:
        raise UnknownReshapedProvider(f"inventories: {error}") from None
    for provider in providers:
        provider.require_generation(by_provider[provider.uuid][0])
    ids = [each.id for each in providers]
    old_risks = reservations.risks_on(connection, ids)
    # Old and new inventories stand side by side while the allocations move.
    for provider in providers:
        inventories.store(connection, provider, by_provider[provider.uuid][1])
    claims.write(connection, new_claims, caller)
    for provider in providers:
        wanted = by_provider[provider.uuid][1]
        inventories.keep_only(connection, provider, wanted)
        # Clients of OpenStack Placement see one step for each of its two inventory writes.
        steps = 2 if wanted else 1
        generations.advance(connection, get_provider(connection, provider.uuid), steps)
    for (uuid, place), risk in reservations.risks_on(connection, ids).items():
        if (uuid, place) not in old_risks:
            raise InventoryInUse(f"Reservation {uuid} cannot be kept, so cancel it first. {risk}")
