"""Moving inventory between providers together with what is allocated from it."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from placement.db import locks
from placement.model.changes import ChangeSet, Claim
from placement.model.errors import InventoryInUse, ProviderNotFound, UnknownReshapedProvider
from placement.model.fleet.providers import Inventory
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.ledger.commit import commit_and_go_on
from placement.service.provider_side import generations, inventories
from placement.service.reads import reservations
from placement.service.reads.providers import get_provider

# A provider's expected generation, and all the inventories that it is to have.
NewInventories = tuple[int, Mapping[str, Inventory]]


def reshape(
    connection: sa.Connection,
    by_provider: Mapping[str, NewInventories],
    new_claims: Sequence[Claim],
) -> None:
    """Replace the providers' inventories (by uuid) and write the claims, as one change.

    It cannot move a booking, so it raises InventoryInUse if it would put one at risk.
    """
    changes = ChangeSet(claims=new_claims)
    locking.consumers(connection, (claim.consumer_uuid for claim in new_claims))
    try:
        roots = {get_provider(connection, uuid).root_id for uuid in by_provider}
        locks.lock_trees(connection, roots | locking.trees_of(connection, changes))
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
    commit_and_go_on(connection, changes)
    for provider in providers:
        wanted = by_provider[provider.uuid][1]
        inventories.keep_only(connection, provider, wanted)
        # Clients of OpenStack Placement see one step for each of its two inventory writes.
        steps = 2 if wanted else 1
        generations.advance(connection, get_provider(connection, provider.uuid), steps)
    for (uuid, place), risk in reservations.risks_on(connection, ids).items():
        if (uuid, place) not in old_risks:
            raise InventoryInUse(f"Reservation {uuid} cannot be kept, so cancel it first. {risk}")
