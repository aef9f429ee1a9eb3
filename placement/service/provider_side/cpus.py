"""Writing which CPUs a provider has."""

from collections.abc import Sequence, Set

import sqlalchemy as sa

from placement.db.tables import allocations, cpus, inventories, providers
from placement.model.cpus import PCPU, Core, CpuTopology, format_cpu_list
from placement.model.errors import Conflict, CpusInUse, Invalid
from placement.model.providers import Provider
from placement.service import cpu_ids, scope
from placement.service.provider_side import generations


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
    core_of = {cpu: min(core) for core in cores for cpu in core}
    if len(core_of) < sum(map(len, cores)):
        raise Invalid("cores: a CPU is listed twice.")
    if unknown := reserved - core_of.keys():
        raise Invalid(f"reserved: CPUs {format_cpu_list(unknown)} are in no core.")
    provider = generations.lock(connection, uuid, expected_generation)
    scope.require_provider(connection, uuid)
    own = cpus.c.provider_id == provider.id
    rows = connection.execute(sa.select(cpus).where(own)).all()
    wanted = {(cpu, core, cpu in reserved) for cpu, core in core_of.items()}
    if wanted != {(row.cpu, row.core, row.reserved) for row in rows}:
        holders = {row.cpu: row.consumer_id for row in rows if row.consumer_id}
        if lost := holders.keys() - (core_of.keys() - reserved):
            raise CpusInUse(
                f"CPUs {format_cpu_list(lost)} of provider {uuid} are claimed, so they cannot go "
                "or become reserved. Release their consumers first."
            )
        connection.execute(sa.delete(cpus).where(own))
        new = [
            {"cpu": cpu, "core": core, "reserved": is_reserved, "consumer_id": holders.get(cpu)}
            for cpu, core, is_reserved in sorted(wanted)
        ]
        if new:
            connection.execute(sa.insert(cpus).values(provider_id=provider.id), new)
        require_distinct(connection, provider.root_id)
        require_enough(connection, provider)
        _assign_to_existing_claims(connection, provider)
        generations.advance(connection, provider)
    return cpu_ids.topology(connection, uuid)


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
    reserved = connection.scalars(
        sa.select(cpus.c.reserved).where(cpus.c.provider_id == provider.id)
    )
    flags = list(reserved)
    own = inventories.c.provider_id == provider.id, inventories.c.resource_class == PCPU
    capacity = connection.scalar(sa.select(inventories.c.capacity).where(*own)) if flags else None
    if capacity and capacity > flags.count(False):
        raise Conflict(
            f"Provider {provider.uuid} would have a {PCPU} capacity of {capacity}, but only "
            f"{flags.count(False)} CPU ids that are not reserved."
        )


def _assign_to_existing_claims(connection: sa.Connection, provider: Provider) -> None:
    claimed = sa.select(allocations.c.consumer_id, allocations.c.amount).where(
        allocations.c.provider_id == provider.id, allocations.c.resource_class == PCPU
    )
    cpu_ids.assign(connection, {provider.id: dict(map(tuple, connection.execute(claimed)))})
