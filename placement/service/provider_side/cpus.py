"""Writing which CPUs a provider has."""

import dataclasses
from collections.abc import Sequence, Set

import sqlalchemy as sa

from placement.db.tables import allocations, cpus, inventories, providers
from placement.model.descriptions.applying import Cpus
from placement.model.errors import Conflict, CpusInUse
from placement.model.fleet.cpus import PCPU, Core, CpuTopology, format_cpu_list
from placement.model.fleet.providers import Provider
from placement.service import scope
from placement.service.consumer_side.ledger import cpu_ids
from placement.service.provider_side import generations
from placement.service.reads.cpus import topology


def replace(
    connection: sa.Connection,
    uuid: str,
    cores: Sequence[Core],
    reserved: Set[int],
    expected_generation: int | None,
) -> CpuTopology:
    """Replace the provider's cores and reserved CPUs, and return its topology.

    Claims keep their ids, and those that had none get some. With no cores it records no ids.
    """
    wanted = Cpus.checked(cores, reserved)
    provider = generations.lock(connection, uuid, expected_generation)
    scope.require_provider(connection, uuid)
    rows = connection.execute(sa.select(cpus).where(cpus.c.provider_id == provider.id)).all()
    present = Cpus.of_rows(rows)
    # Only the agent's report brings an offline CPU back, or tells of caches.
    wanted = dataclasses.replace(wanted, missing=present.missing & wanted.ids)
    wanted = wanted.with_caches(present.cache_of)
    if wanted != present:
        store(connection, provider, wanted)
        require_distinct(connection, provider.root_id)
        require_enough(connection, provider)
        assign_to_existing_claims(connection, provider)
        generations.advance(connection, provider)
    return topology(connection, uuid)


def store(connection: sa.Connection, provider: Provider, wanted: Cpus) -> None:
    """Replace a locked provider's CPUs, each of which keeps its holder, or raise CpusInUse."""
    own = cpus.c.provider_id == provider.id
    held = set(
        connection.scalars(sa.select(cpus.c.cpu).where(own, cpus.c.consumer_id.is_not(None)))
    )
    if lost := held - (wanted.ids - wanted.reserved):
        raise CpusInUse(
            f"CPUs {format_cpu_list(lost)} of provider {provider.uuid} are claimed, so they cannot "
            "go or become reserved. Release their consumers first."
        )
    cache_of = wanted.cache_of
    rows = {
        cpu: {
            "core": core[0],
            "cache": cache_of.get(cpu),
            "reserved": cpu in wanted.reserved,
            "missing": cpu in wanted.missing,
        }
        for core in wanted.cores
        for cpu in core
    }
    connection.execute(sa.delete(cpus).where(own, cpus.c.consumer_id.is_(None)))
    if free := [row | {"cpu": cpu} for cpu, row in rows.items() if cpu not in held]:
        connection.execute(sa.insert(cpus).values(provider_id=provider.id), free)
    # A held CPU is not inserted anew. Its foreign key would lock its consumer after the tree,
    # which is against the lock order.
    if held:
        update = sa.update(cpus).where(own, cpus.c.cpu == sa.bindparam("number"))
        connection.execute(update, [rows[cpu] | {"number": cpu} for cpu in sorted(held)])


def require_distinct(connection: sa.Connection, root_id: int) -> None:
    """Raise Conflict if two providers of the tree have the same CPU id."""
    repeated = (
        sa.select(cpus.c.cpu)
        .join_from(providers, cpus)
        .where(providers.c.root_id == root_id)
        .group_by(cpus.c.cpu)
        .having(sa.func.count() > 1)
    )
    if twice := connection.scalars(repeated).all():
        raise Conflict(f"CPUs {format_cpu_list(twice)} would belong to two providers of one host.")


def require_enough(connection: sa.Connection, provider: Provider) -> None:
    """Raise Conflict if the provider records CPU ids, but too few for its PCPU capacity."""
    rows = sa.select(cpus.c.reserved, cpus.c.missing).where(cpus.c.provider_id == provider.id)
    flags = [any(row) for row in connection.execute(rows)]
    own = inventories.c.provider_id == provider.id, inventories.c.resource_class == PCPU
    capacity = connection.scalar(sa.select(inventories.c.capacity).where(*own)) if flags else None
    if capacity and capacity > flags.count(False):
        raise Conflict(
            f"Provider {provider.uuid} would have a {PCPU} capacity of {capacity}, but only "
            f"{flags.count(False)} CPU ids that are online and not reserved."
        )


def assign_to_existing_claims(connection: sa.Connection, provider: Provider) -> None:
    """Give CPU ids to those of the provider's PCPU allocations that have none."""
    claimed = sa.select(allocations.c.consumer_id, allocations.c.amount).where(
        allocations.c.provider_id == provider.id, allocations.c.resource_class == PCPU
    )
    cpu_ids.assign(connection, {provider.id: dict(map(tuple, connection.execute(claimed)))})
